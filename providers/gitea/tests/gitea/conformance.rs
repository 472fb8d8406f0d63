use forgegate_gitea::Gitea;
use forgegate_testkit::gitea::GiteaFixture;

forgegate_testkit::conformance_suite! {
    #[tokio::test]
    #[ignore = "needs gitea"]
    plugin: Gitea,
    fixture: GiteaFixture::start().await.unwrap(),
}
