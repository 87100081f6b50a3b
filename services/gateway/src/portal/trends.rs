//! The tenant's performance by commit.

use soapstone_host::blocking;
use soapstone_protocol::Outcome;
use soapstone_report::html::Html;
use soapstone_report::markup;
use soapstone_trend::{Options, html, trends};

use super::{Page, Visit};
use crate::results::kept;

impl Visit<'_> {
    pub(super) async fn trends(&self) -> Outcome<Page> {
        let options = Options { branch: self.field("branch"), ..Options::default() };
        let (store, _in_turn) = (self.tenant.store.clone(), self.gateway.reading.acquire().await);
        blocking(move || {
            let recordings = kept(&store)?;
            let trends = trends(&recordings, &options);
            if trends.is_empty() {
                let help = markup!(
                    "<p>There are no results here. <code>soapstone trend --server URL</code> sends them.</p>"
                );
                return Ok(Page::sheet("Trends", Html::default(), help));
            }
            let content = markup!("<main class='sheet'>{}</main>", html(&trends, None));
            Ok(Page { title: "Trends".into(), content })
        })
        .await
    }
}
