use async_trait::async_trait;
use rusqlite::OptionalExtension;

use super::Sqlite;
use crate::{Result, SnapshotStore};

#[async_trait]
impl SnapshotStore for Sqlite {
    async fn save_snapshot(&self, name: &str, text: String) -> Result<()> {
        let name = name.to_owned();
        self.write(move |db, _| db.execute("REPLACE INTO snapshots (name, text) VALUES (?, ?)", (name, text)).map(drop))
            .await
    }

    async fn snapshot(&self, name: &str) -> Result<Option<String>> {
        let name = name.to_owned();
        self.read(move |db, _| {
            db.query_row("SELECT text FROM snapshots WHERE name = ?", [name], |row| row.get(0)).optional()
        })
        .await
    }
}
