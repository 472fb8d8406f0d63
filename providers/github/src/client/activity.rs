//! Comments and reviews, as events. They are read over REST, where asking again is free while nothing changes.

use forgegate_core::provider::headers;
use forgegate_core::{Context, Event, Fetched, Result};

use super::Client;
use crate::wire::{Remark, RemarkKind};

impl Client {
    /// The remarks of one `kind` on the item `number`, oldest first, each made from an event `about` that item.
    pub(crate) async fn remarks(
        &self,
        context: &Context,
        number: u64,
        kind: RemarkKind,
        about: &Event,
    ) -> Result<Fetched<Vec<Event>>> {
        let (collection, list) = match kind {
            RemarkKind::Comment => ("issues", "comments"),
            RemarkKind::ReviewComment => ("pulls", "comments"),
            RemarkKind::Review => ("pulls", "reviews"),
        };
        let mut url = self.url(&[collection, &number.to_string(), list])?;
        url.set_query(Some("per_page=100"));
        let read =
            self.connection.pages(context, url, |page| Ok((page.json::<Vec<Remark>>()?, headers::next_link(page))));
        Ok(read.await?.map(|remarks| remarks.filter_map(|remark| remark.event(kind, about.clone())).items))
    }
}
