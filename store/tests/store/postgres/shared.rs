use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use forgegate_cache::{Reviser, SharedState};
use forgegate_store::Postgres;
use futures_util::StreamExt;
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{new_database, server};

async fn pair() -> [Postgres; 2] {
    let url = new_database();
    [Postgres::open(&url).await.unwrap(), Postgres::open(&url).await.unwrap()]
}

fn append(byte: u8) -> Reviser<'static> {
    Box::new(move |stored, _| [stored.unwrap_or_default(), &[byte]].concat())
}

async fn document(state: &Postgres, name: &str) -> Vec<u8> {
    let mut seen = Vec::new();
    let look: Reviser<'_> = Box::new(|stored, _| {
        seen = stored.unwrap_or_default().to_vec();
        seen.clone()
    });
    state.revise(name, look).await.unwrap();
    seen
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn revisions_of_one_document_take_turns() {
    let states = pair().await;
    let revisions = join_all((0..30).map(|n| states[usize::from(n % 2)].revise("books", append(n)))).await;
    assert!(revisions.iter().all(Result::is_ok), "{revisions:?}");
    let mut books = document(&states[0], "books").await;
    books.sort_unstable();
    assert_eq!(books, Vec::from_iter(0..30));
    assert!(document(&states[0], "other").await.is_empty());
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_revision_that_is_dropped_is_undone_and_holds_no_lock() {
    let ([a, b], (entered, has_entered)) = (pair().await, oneshot::channel());
    let cut_off: Reviser<'_> = Box::new(|_, _| entered.send(()).map(|()| vec![1]).unwrap());
    tokio::select! {
        biased;
        _ = has_entered => {}
        revised = a.revise("books", cut_off) => panic!("it ended: {revised:?}"),
    }
    b.revise("books", append(2)).await.unwrap();
    assert_eq!(document(&a, "books").await, [2]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn notices_reach_every_subscriber_in_order() {
    let [a, b] = pair().await;
    a.publish("too early").await.unwrap();
    let subscriptions = [a.subscribe().await.unwrap(), b.subscribe().await.unwrap()];
    let sent = ["'one'".to_owned(), "é".repeat(3500), "'one'".to_owned()];
    for notice in &sent {
        a.publish(notice).await.unwrap();
    }
    for notices in subscriptions {
        assert_eq!(notices.take(3).collect::<Vec<_>>().await, sent);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn an_older_answer_never_replaces_a_newer_one() {
    let ([a, b], key) = (pair().await, &[7; 32]);
    let (now, second) = (a.now().await.unwrap(), TimeDelta::seconds(1));
    a.keep_answer(key, now - second, b"first").await.unwrap();
    a.keep_answer(key, now, b"newest").await.unwrap();
    b.keep_answer(key, now - second, b"late").await.unwrap();
    assert_eq!(b.answer(key, now - second).await.unwrap().unwrap(), b"newest");
    assert_eq!(b.answer(key, now).await.unwrap(), None);
    b.drop_answer(key).await.unwrap();
    assert_eq!(a.answer(key, DateTime::UNIX_EPOCH).await.unwrap(), None);
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn answers_past_the_age_or_the_bytes_are_dropped_oldest_first() {
    let url = new_database();
    let state = Postgres::open(&url).await.unwrap().with_answer_bytes(350_000);
    let now = state.now().await.unwrap();
    for (ages, kept) in [(&[1u8, 25][..], "1"), (&[5, 4, 3, 2][..], "1\n2\n3")] {
        for &hours in ages {
            state.keep_answer(&[hours; 32], now - TimeDelta::hours(hours.into()), &vec![0; 100_000]).await.unwrap();
        }
        let swept = async {
            while server().query(&url, "SELECT get_byte(key, 0) FROM forgegate.answers ORDER BY 1").unwrap() != kept {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), swept).await.unwrap();
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_member_is_listed_until_its_term_ends() {
    let [a, b] = pair().await;
    for (name, seconds) in [("a", 3600), ("b", 3600), ("gone", 3600), ("gone", 0)] {
        a.report_member(name, &format!("from {name}"), Duration::from_secs(seconds)).await.unwrap();
    }
    assert_eq!(b.other_members("b").await.unwrap(), ["from a"]);
}
