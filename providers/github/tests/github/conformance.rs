forgegate_testkit::conformance_suite! {
    #[tokio::test(start_paused = true)]
    plugin: forgegate_github::GitHub,
    fixture: forgegate_testkit::github::GitHub::fixture(),
}
