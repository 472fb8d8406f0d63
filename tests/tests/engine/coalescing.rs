use forgegate_core::{Context, Priority, Source};
use forgegate_testkit::github::Resource;
use forgegate_tests::gh;
use tokio::task::yield_now;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn five_hundred_identical_reads_make_one_call() {
    for request in [pull(1), gh::view(1)] {
        let rig = Rig::new();
        let replies = rig.ask_all((0..500).map(|_| request.try_clone().unwrap())).await;
        assert!(replies.iter().all(|reply| title(reply) == "Change 1"));
        assert_eq!(replies.iter().filter(|reply| source(reply) == Source::Coalesced).count(), 499);
        assert_eq!(rig.calls(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn identical_writes_are_each_sent() {
    let rig = Rig::new();
    rig.ask_all([new_issue(), new_issue()]).await;
    assert_eq!(rig.calls(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_caller_that_started_a_flight_may_leave() {
    let (rig, context) = (Rig::new(), Context::default());
    let gate = rig.github.hold(|_| true);
    let (first, second) = (rig.spawn(&context, pull(1)), rig.spawn(&context, pull(1)));
    gate.reached().await;
    first.abort();
    assert!(first.await.is_err());
    gate.release();
    assert_eq!(title(&second.await.unwrap().unwrap()), "Change 1");
    assert_eq!(rig.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_flight_takes_the_highest_priority_of_its_waiters() {
    let rig = Rig::new();
    rig.leave(Resource::Core, 400, 30).await;
    let patient =
        rig.spawn(&Context::default().with_priority(Priority::Background).with_max_wait(seconds(60)), pull(1));
    yield_now().await;
    let began = tokio::time::Instant::now();
    rig.send(&impatient().with_priority(Priority::Job), pull(1)).await.unwrap();
    patient.await.unwrap().unwrap();
    assert!(began.elapsed() < seconds(1) && rig.calls() == 1);
}

#[tokio::test(start_paused = true)]
async fn each_waiter_keeps_its_own_deadline() {
    let rig = Rig::new();
    rig.leave(Resource::Core, 0, 30).await;
    let patient = rig.spawn(&Context::default().with_max_wait(seconds(60)), pull(1));
    yield_now().await;
    rig.refusal(&Context::default(), pull(1)).await;
    assert_eq!(title(&patient.await.unwrap().unwrap()), "Change 1");
}

#[tokio::test(start_paused = true)]
async fn a_caller_that_wants_the_latest_does_not_join_a_read_that_has_left() {
    let rig = Rig::new();
    let gate = rig.github.hold(|_| true);
    let early = rig.spawn(&Context::default(), pull(1));
    gate.reached().await;
    rig.retitle(1, "Newer");
    assert_eq!(title(&rig.send(&latest(), pull(1)).await.unwrap()), "Newer");
    gate.release();
    early.await.unwrap().unwrap();
    assert_eq!(title(&rig.ask(pull(1)).await), "Newer", "the older answer replaced the newer");
}
