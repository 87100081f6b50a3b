//! What a tenant has used, beside its quotas.

use std::time::SystemTime;

use soapstone_protocol::Outcome;
use soapstone_report::html::Html;
use soapstone_report::markup;
use soapstone_source::{counted, number};

use super::words::{duration, size};
use super::{Page, Visit};
use crate::usage::month;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// The twelve months up to one such as `2025-01`, latest first: each as it is stored and as it is said.
fn year_to(latest: &str) -> impl Iterator<Item = (String, String)> + use<> {
    let count =
        latest.split('-').fold(0, |count, part| count * 12 + part.parse().unwrap_or(0usize));
    (count.saturating_sub(12)..count).rev().map(|at| {
        (format!("{}-{:02}", at / 12, at % 12 + 1), format!("{} {}", MONTHS[at % 12], at / 12))
    })
}

fn tile(label: &str, used: u64, quota: Option<u64>, say: fn(u64) -> String) -> Html {
    let quota = match quota {
        Some(most) => markup!(
            r#"<meter aria-label="{}" value="{}" max="{}" high="{}" optimum="0"></meter><p class="soft">of {}</p>"#,
            label,
            used,
            most,
            most - most / 10,
            say(most)
        ),
        None => markup!(r#"<p class="soft">No quota</p>"#),
    };
    markup!(
        r#"<div class="card"><h2>{}</h2><p class="figure">{}</p>{}</div>"#,
        label,
        say(used),
        quota
    )
}

impl Visit<'_> {
    pub(super) async fn usage(&self) -> Outcome<Page> {
        let (now, quota) = (month(SystemTime::now()), self.caller.quota);
        let bytes = self.gateway.station.stored_bytes(&self.tenant.name).await?;
        let mut rows = Vec::new();
        for (month, name) in year_to(&now) {
            // A month that has not been added up yet takes a while.
            tokio::task::yield_now().await;
            let used = self.tenant.used(&month)?;
            rows.extend((used.tasks > 0 || month == now).then(|| {
                markup!(
                    r#"<tr><td>{}</td><td class="number">{}</td><td class="number">{}</td><td class="number">{}</td></tr>"#,
                    name, number(used.tasks), number(used.samples), duration(used.seconds)
                )
            }));
        }
        let open = self.tenant.open.borrow().len() as u64;
        let keep = self.gateway.station.host.settings.keep;
        let content = markup!(
            r#"<div class="tiles">{}{}{}</div><h2>The last twelve months</h2><div class="card scroll"><table><thead><tr><th>Month</th>
<th class="number">Tasks</th><th class="number">Samples</th><th class="number">Running time</th></tr></thead><tbody>{}</tbody></table></div>
<p class="soft">A task counts once it has ended, for the month (UTC) in which it began. Sessions and files are kept for {} after their last use.</p>"#,
            tile("Samples this month", self.tenant.used(&now)?.samples, quota.samples, number),
            tile("Tasks queued or running", open, quota.tasks, number),
            tile("Stored files", bytes, quota.bytes, size),
            rows.into_iter().collect::<Html>(),
            match keep.as_secs() / 86_400 {
                0 => duration(keep.as_secs_f64()),
                days => counted(days, "day"),
            }
        );
        Ok(Page::sheet("Usage", Html::default(), content))
    }
}
