use std::time::Duration;

use forgegate_core::{Event, EventKind};
use forgegate_store::{EventSource, NewEvent, NewJob, Report, Retention, Store};
use futures_util::future::join_all;

use crate::Database;

on_every_store!(
    events_keep_their_order_and_a_redelivery_adds_nothing_after_a_restart,
    an_event_is_added_once_per_upstream_whatever_reports_it,
    a_delivery_to_several_gateways_gives_one_event_and_one_job,
    a_reader_misses_nothing_while_others_write,
    a_reader_that_fell_behind_is_told_and_forgotten_events_do_not_return,
    old_events_go_and_ids_are_not_reused,
);

/// A report that the pull requests `numbers` were opened, each with a job of the trigger `fix`.
pub(crate) fn opened(delivery: Option<&str>, numbers: impl IntoIterator<Item = u64>) -> Report {
    let events = numbers.into_iter().map(|number| {
        let event = Event::builder().kind(EventKind::PrOpened).repository("octo/app").pull(number).title("a\0'b");
        NewEvent::new(event.build(), vec!["app".into()], vec![NewJob::new("fix", "app", 1)])
    });
    Report::new("forge", delivery.map(Into::into), events.collect())
}

/// The ids of the events that `report` added.
pub(crate) async fn record(store: &dyn Store, report: Report) -> Option<Vec<u64>> {
    let added = store.record(report, Retention::default()).await.unwrap()?;
    Some(added.iter().map(|event| event.id).collect())
}

async fn read(store: &dyn Store, after: u64, limit: usize) -> (Vec<u64>, u64, bool) {
    let page = store.events_after(after, limit).await.unwrap();
    (page.events.iter().map(|event| event.id).collect(), page.next, page.has_gap)
}

async fn events_keep_their_order_and_a_redelivery_adds_nothing_after_a_restart(database: Database) {
    let store = database.open().await;
    assert_eq!(read(&*store, 0, 10).await, (vec![], 0, false));
    let added = store.record(opened(Some("d1"), [7, 8, 9]), Retention::default()).await.unwrap().unwrap();
    drop(store);

    let store = database.open().await;
    assert!(store.has_delivery("forge", "d1").await.unwrap() && !store.has_delivery("other", "d1").await.unwrap());
    assert_eq!(record(&*store, opened(Some("d1"), [10])).await, None);
    assert_eq!(store.events_after(0, 10).await.unwrap().events, added);
    assert_eq!(read(&*store, 1, 1).await, (vec![2], 2, false));
    assert_eq!(read(&*store, 3, 10).await, (vec![], 3, false));
}

async fn an_event_is_added_once_per_upstream_whatever_reports_it(database: Database) {
    let store = database.open().await;
    assert_eq!(record(&*store, opened(None, [7, 7])).await, Some(vec![1]));
    assert_eq!(record(&*store, opened(Some("d1"), [7, 8])).await, Some(vec![2]));
    let mut elsewhere = opened(Some("d1"), [7]);
    elsewhere.upstream = "other".into();
    assert_eq!(record(&*store, elsewhere).await, Some(vec![3]));
    let sources: Vec<_> = store.events_after(0, 2).await.unwrap().events.iter().map(|event| event.source).collect();
    assert_eq!(sources, [EventSource::Poll, EventSource::Webhook]);
}

async fn a_delivery_to_several_gateways_gives_one_event_and_one_job(database: Database) {
    let stores = join_all((0..4).map(|_| database.open())).await;
    let outcomes = join_all(stores.iter().map(|store| record(&**store, opened(Some("d1"), [7])))).await;
    assert_eq!(outcomes.into_iter().flatten().collect::<Vec<_>>(), [[1]]);
    assert_eq!(stores[0].jobs(10).await.unwrap().len(), 1);
}

async fn a_reader_misses_nothing_while_others_write(database: Database) {
    let stores = join_all((0..4).map(|_| database.open())).await;
    let writes = join_all((0..60).map(|n| record(&*stores[n % 3], opened(None, [n as u64]))));
    let reader = async {
        let (mut pulls, mut after) = (Vec::new(), 0);
        while pulls.len() < 60 {
            let page = stores[3].events_after(after, 7).await.unwrap();
            assert!(!page.has_gap);
            pulls.extend(page.events.iter().map(|recorded| recorded.event.pull.unwrap()));
            after = page.next;
        }
        pulls
    };
    let (_, pulls) = tokio::join!(writes, tokio::time::timeout(Duration::from_secs(60), reader));
    let mut pulls = pulls.unwrap();
    pulls.sort_unstable();
    assert_eq!(pulls, Vec::from_iter(0..60));
}

async fn a_reader_that_fell_behind_is_told_and_forgotten_events_do_not_return(database: Database) {
    let (store, mut retention) = (database.open().await, Retention::default());
    retention.events = 2;
    store.record(opened(None, 1..=5), retention).await.unwrap();
    assert_eq!(read(&*store, 2, 10).await, (vec![4, 5], 5, true));
    assert_eq!(read(&*store, 3, 10).await, (vec![4, 5], 5, false));
    assert_eq!(read(&*store, u64::MAX, 10).await, (vec![], 5, true));
    assert_eq!(record(&*store, opened(None, [1])).await, Some(vec![]));
}

async fn old_events_go_and_ids_are_not_reused(database: Database) {
    let (store, mut retention) = (database.open().await, Retention::default());
    record(&*store, opened(None, [1, 2])).await;
    retention.age = Duration::ZERO;
    tokio::time::sleep(Duration::from_millis(5)).await;
    store.record(opened(Some("ping"), []), retention).await.unwrap();
    assert_eq!(read(&*store, 1, 10).await, (vec![], 2, true));
    assert_eq!(record(&*store, opened(None, [3])).await, Some(vec![3]));
    assert_eq!(store.last_event_id().await.unwrap(), 3);
}
