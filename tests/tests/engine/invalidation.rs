use forgegate_core::transport::Method;
use forgegate_core::{Context, ErrorKind, Source};
use forgegate_testkit::github::OTHER_TOKEN;
use forgegate_tests::gh;

use crate::rig::*;

#[tokio::test(start_paused = true)]
async fn a_write_outdates_its_item_and_listings_for_every_credential_and_nothing_else() {
    let rig = Rig::new();
    let reads = || {
        let list = gh::get("/repos/octo/app/pulls?per_page=2");
        [
            pull(1),
            gh::signed(pull(1), OTHER_TOKEN),
            gh::view(1),
            list,
            pull(2),
            gh::view(2),
            gh::get("/repos/octo/secret/pulls/1"),
        ]
    };
    rig.ask_all(reads()).await;
    rig.ask(rename(1, "Renamed")).await;
    let replies = rig.ask_all(reads()).await;
    let hits: Vec<_> = replies.iter().map(|reply| source(reply) == Source::Cache).collect();
    assert_eq!(hits, [false, false, false, false, true, true, true]);
    assert!(replies[..3].iter().all(|reply| title(reply) == "Renamed"));
}

#[tokio::test(start_paused = true)]
async fn a_mutation_by_id_is_exact_once_a_reply_has_shown_the_id() {
    let rig = Rig::new();
    let id = |number| rig.github.state().world.item(REPO, number).unwrap().node_id();
    rig.ask_all([gh::view(1), gh::view(2)]).await;
    rig.ask(gh::comment(&id(1), "Known")).await;
    assert_ne!(source(&rig.ask(gh::view(1)).await), Source::Cache);
    assert_eq!(source(&rig.ask(gh::view(2)).await), Source::Cache);

    rig.ask(gh::comment(&id(3), "Unknown")).await;
    assert_ne!(source(&rig.ask(gh::view(2)).await), Source::Cache);
}

#[tokio::test(start_paused = true)]
async fn a_read_that_a_write_overtook_is_neither_joined_nor_stored() {
    for request in [pull(1), gh::view(1)] {
        let (rig, read) = (Rig::new(), || request.try_clone().unwrap());
        let gate = rig.github.hold(|_| true);
        let early = rig.spawn(&Context::default(), read());
        gate.reached().await;
        rig.ask(rename(1, "Renamed")).await;
        assert_eq!(title(&rig.ask(read()).await), "Renamed");
        gate.release();
        assert_eq!(title(&early.await.unwrap().unwrap()), "Change 1");
        assert_eq!(title(&rig.ask(read()).await), "Renamed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_during_a_write_is_not_kept() {
    let rig = Rig::new();
    let gate = rig.github.hold(|call| call.method == Method::PATCH);
    let write = rig.spawn(&Context::default(), rename(1, "Renamed"));
    gate.reached().await;
    rig.ask(pull(1)).await;
    gate.release();
    write.await.unwrap().unwrap();
    assert_ne!(source(&rig.ask(pull(1)).await), Source::Cache);
}

#[tokio::test(start_paused = true)]
async fn a_write_whose_reply_is_lost_still_outdates_and_is_not_sent_again() {
    let rig = Rig::new();
    rig.ask(pull(1)).await;
    rig.github.drop_replies(1, |call| call.method == Method::PATCH);
    let error = rig.send(&Context::default(), rename(1, "Renamed")).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Interrupted && error.may_have_landed());
    assert_eq!(rig.calls(), 2);
    assert_eq!(title(&rig.ask(pull(1)).await), "Renamed");
}

#[tokio::test(start_paused = true)]
async fn the_lookup_before_a_write_is_never_answered_from_the_cache() {
    let rig = Rig::new();
    rig.ask(gh::find_for_comment(1)).await;
    rig.ask(gh::find_for_comment(1)).await;
    assert_eq!(rig.calls(), 2);
}
