use forgegate_bitbucket::Bitbucket;
use forgegate_core::Clock;
use forgegate_testkit::bitbucket::BitbucketService;

forgegate_testkit::conformance_suite! {
    #[tokio::test(start_paused = true)]
    plugin: Bitbucket,
    fixture: BitbucketService::simulator(Clock::simulated("2026-03-02T10:20:00Z".parse().unwrap()))
}
