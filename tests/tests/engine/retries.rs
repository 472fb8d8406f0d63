use forgegate_core::transport::StatusCode;
use forgegate_core::{Context, ErrorKind};
use forgegate_testkit::Answer;
use forgegate_testkit::github::ACCOUNT;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_read_is_tried_three_times_and_then_the_providers_answer_passes_through() {
    let rig = Rig::new();
    rig.github.replace(5, |_| Some(Answer::text(503, "Busy")));
    assert_eq!((rig.ask(pull(1)).await.status, rig.calls()), (StatusCode::SERVICE_UNAVAILABLE, 3));
    assert_eq!((rig.ask(pull(1)).await.status, rig.calls()), (StatusCode::OK, 6));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_may_have_landed_is_not_repeated() {
    let rig = Rig::new();
    rig.github.replace(1, |_| Some(Answer::text(502, "Bad gateway")));
    assert_eq!((rig.ask(new_issue()).await.status, rig.calls()), (StatusCode::BAD_GATEWAY, 1));
}

#[tokio::test(start_paused = true)]
async fn a_write_that_a_limit_refused_is_sent_again_after_the_wait() {
    let rig = Rig::new();
    rig.github.state().block(ACCOUNT, seconds(5), true);
    rig.ask(new_issue()).await;
    assert_eq!(rig.github.received().iter().map(|call| call.is_refusal).collect::<Vec<_>>(), [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_caller_was_refused_is_never_sent_later() {
    let rig = Rig::new();
    rig.github.state().block(ACCOUNT, seconds(30), true);
    rig.refusal(&Context::default(), new_issue()).await;
    tokio::time::sleep(seconds(120)).await;
    assert_eq!(rig.calls(), 1);
}

#[tokio::test(start_paused = true)]
async fn old_data_stands_in_for_an_outage_only_on_request() {
    let rig = Rig::new();
    rig.ask(pull(1)).await;
    tokio::time::sleep(seconds(90)).await;
    rig.github.set_unreachable(true);
    assert_eq!(rig.send(&Context::default(), pull(1)).await.unwrap_err().kind(), ErrorKind::Unreachable);
    let old = rig.send(&Context::default().with_stale_if_error(seconds(600)), pull(1)).await.unwrap();
    assert!(old.freshness.unwrap().expired);
}

#[tokio::test(start_paused = true)]
async fn an_upstream_that_hangs_is_given_up_on() {
    let rig = Rig::with(|settings| settings.timeout = seconds(20));
    let _never = rig.github.hold(|_| true);
    let error = rig.send(&Context::default(), new_issue()).await.unwrap_err();
    assert!(error.may_have_landed() && error.to_string().contains("20s"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn draining_finishes_what_was_sent_and_refuses_the_rest() {
    let rig = Rig::with(|settings| settings.limits = [("in_flight".into(), 1)].into());
    let gate = rig.github.hold(|_| true);
    let (sent, waiting) = (rig.spawn(&Context::default(), new_issue()), rig.spawn(&Context::default(), new_issue()));
    gate.reached().await;
    tokio::join!(rig.engine.drain(), async {
        assert_eq!(waiting.await.unwrap().unwrap_err().kind(), ErrorKind::Overloaded);
        gate.release();
    });
    assert_eq!((sent.await.unwrap().unwrap().status, rig.calls()), (StatusCode::CREATED, 1));
}
