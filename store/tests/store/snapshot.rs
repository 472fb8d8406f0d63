use crate::Database;

on_every_store!(the_last_snapshot_of_each_name_survives_a_restart, processes_that_start_at_once_share_one_database);

async fn the_last_snapshot_of_each_name_survives_a_restart(database: Database) {
    let store = database.open().await;
    for (name, text) in [("a", "old"), ("b", "other"), ("a", "new")] {
        store.save_snapshot(name, text.into()).await.unwrap();
    }
    drop(store);
    let store = database.open().await;
    assert_eq!(store.snapshot("a").await.unwrap().unwrap(), "new");
    assert_eq!(store.snapshot("b").await.unwrap().unwrap(), "other");
    assert_eq!(store.snapshot("c").await.unwrap(), None);
}

async fn processes_that_start_at_once_share_one_database(database: Database) {
    let stores = futures_util::future::join_all((0..6).map(|_| database.open())).await;
    stores[0].save_snapshot("a", "shared".into()).await.unwrap();
    assert_eq!(stores[5].snapshot("a").await.unwrap().unwrap(), "shared");
}
