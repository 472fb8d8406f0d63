forgegate_testkit::conformance_suite! {
    #[tokio::test(start_paused = true)]
    plugin: forgegate_gitlab::GitLab,
    fixture: crate::rig::simulator(),
}
