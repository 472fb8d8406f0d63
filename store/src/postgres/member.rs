//! Who is in the cluster, and what each says about itself.

use std::time::Duration;

use super::Postgres;
use super::param::params;
use crate::Result;
use crate::columns::Columns;

impl Postgres {
    /// Lists the member `name`, with its `report`, for `term` from now. A term of zero withdraws it.
    #[doc(hidden)]
    pub async fn report_member(&self, name: &str, report: &str, term: Duration) -> Result<()> {
        let sql = "INSERT INTO members VALUES ($1, now_ms() + $2, $3)
                   ON CONFLICT (name) DO UPDATE SET present_until = excluded.present_until, report = excluded.report";
        let term = u32::try_from(term.as_millis()).unwrap_or(u32::MAX);
        self.0.records.session().await?.execute(sql, params![name, term, report]).await.map(drop)
    }

    /// The reports of up to 1,000 listed members other than `name`.
    #[doc(hidden)]
    pub async fn other_members(&self, name: &str) -> Result<Vec<String>> {
        let sql = "SELECT report FROM members WHERE name != $1 AND present_until > now_ms() ORDER BY name LIMIT 1000";
        let rows = self.0.records.session().await?.rows(sql, params![name]).await?;
        rows.iter().map(|row| row.value("report")).collect()
    }
}
