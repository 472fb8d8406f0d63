use forgegate_core::Clock;
use forgegate_jira::Jira;
use forgegate_testkit::jira::JiraService;

forgegate_testkit::conformance_suite! {
    #[tokio::test(start_paused = true)]
    plugin: Jira,
    fixture: JiraService::simulator(Clock::simulated("2026-03-02T10:20:00Z".parse().unwrap()))
}
