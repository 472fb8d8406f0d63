use async_trait::async_trait;

use super::Postgres;
use super::param::params;
use crate::columns::Columns;
use crate::{Result, SnapshotStore};

#[async_trait]
impl SnapshotStore for Postgres {
    async fn save_snapshot(&self, name: &str, text: String) -> Result<()> {
        let sql = "INSERT INTO snapshots VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET text = excluded.text";
        self.0.records.session().await?.execute(sql, params![name, text]).await.map(drop)
    }

    async fn snapshot(&self, name: &str) -> Result<Option<String>> {
        let mut db = self.0.records.session().await?;
        let row = db.optional_row("SELECT text FROM snapshots WHERE name = $1", params![name]).await?;
        row.map(|row| row.value("text")).transpose()
    }
}
