//! The list of a tenant's sessions.

use soapstone_protocol::{Counts, Outcome};
use soapstone_report::html::{Html, counts_list, counts_meter};
use soapstone_report::markup;
use soapstone_source::counted;

use super::words::{duration, time};
use super::{Page, Visit};
use crate::tasks::Record;

const PAGE: usize = 50;
const STANDINGS: [&str; 7] =
    ["Running", "Queued", "Passed", "Failed", "Undecided", "Aborted", "Broken"];

impl Visit<'_> {
    pub(super) async fn sessions(&self) -> Outcome<Page> {
        let root = self.root;
        let option = |standing: &str| {
            let is_chosen = self.field("state").is_some_and(|state| state == standing);
            markup!("<option{}>{}</option>", is_chosen.then_some(" selected"), standing)
        };
        let content = markup!(
            r#"<div class="tools"><form role="search" action="{}sessions">
<input type="search" name="find" value="{}" aria-label="Project, environment or suspect" placeholder="Project or suspect">
<select name="state" aria-label="State"><option value="">Any state</option>{}</select><button>Filter</button></form>
<form id="compare" action="{}sessions/compare"><button>Compare the two ticked</button></form></div>
<div data-live="?{}&amp;part=live" data-every="2000">{}</div>"#,
            root,
            self.field("find"),
            STANDINGS.into_iter().map(option).collect::<Html>(),
            root,
            self.query(self.page()),
            self.rows().await?
        );
        Ok(Page::sheet(
            "Sessions",
            markup!(r#"<a class="button primary" href="{}new">New task</a>"#, root),
            content,
        ))
    }

    fn page(&self) -> usize {
        self.field("page").and_then(|page| page.parse::<u32>().ok()).unwrap_or(1).max(1) as usize
    }

    /// The query of another page of the same list.
    fn query(&self, page: usize) -> String {
        let filters =
            ["find", "state"].into_iter().filter_map(|name| Some((name, self.field(name)?)));
        url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(filters.chain([("page", page.to_string())]))
            .finish()
    }

    pub(super) async fn rows(&self) -> Outcome<Html> {
        let (list, page, state) = (self.tenant.list().await?, self.page(), self.field("state"));
        let (find, root) = (self.field("find").map(|find| find.trim().to_lowercase()), self.root);
        let is_wanted = |record: &&Record| {
            let suspects = record.outcome.iter().flat_map(|outcome| &outcome.suspect);
            let mut names = [&record.name]
                .into_iter()
                .chain(&record.environment)
                .chain(suspects.map(|one| &one.component));
            state.as_ref().is_none_or(|state| state == record.standing().0)
                && find
                    .as_ref()
                    .is_none_or(|find| names.any(|name| name.to_lowercase().contains(find)))
        };
        let wanted: Vec<&Record> = list.iter().filter(is_wanted).collect();
        let Some(shown) = wanted.chunks(PAGE).nth(page - 1) else {
            return Ok(match list.is_empty() {
                true => markup!(
                    r#"<div class="card empty"><h2>No sessions yet</h2><p><a href="{}new">Upload a project</a> to run it here.</p>
<p class="soft">Runs of <code>soapstone run --server</code> are listed here too.</p></div>"#,
                    root
                ),
                false => markup!(
                    r#"<div class="card empty"><h2>No session matches</h2><p><a href="{}sessions">Show them all</a></p></div>"#,
                    root
                ),
            });
        };
        let turn = |page: usize, label: &str| {
            markup!(
                r#"<a class="button" href="{}sessions?{}">{}</a>"#,
                root,
                self.query(page),
                label
            )
        };
        Ok(markup!(
            r#"<div class="card"><table class="sessions"><thead><tr><th><span class="unseen">Compare</span></th><th>Project</th><th>State</th>
<th>Samples</th><th>First suspect</th><th>Started</th><th class="number">Took</th></tr></thead><tbody>{}</tbody></table></div>
<div class="pages"><span class="soft">{}</span>{}{}</div>"#,
            shown.iter().map(|stored| row(&self.tenant.current(stored), root)).collect::<Html>(),
            counted(wanted.len() as u64, "session"),
            (page > 1).then(|| turn(page - 1, "Newer")),
            (page * PAGE < wanted.len()).then(|| turn(page + 1, "Older"))
        ))
    }
}

fn row(record: &Record, root: &str) -> Html {
    let (id, counts) = (record.id.to_string(), &record.counts);
    let tick = (record.has_ended() && record.judged() > 0).then(|| {
        markup!(r#"<input type="checkbox" form="compare" name="id" value="{}" aria-label="Compare this session of {}">"#, id, record.name)
    });
    let suspect = record.outcome.as_ref().and_then(|outcome| outcome.suspect.first());
    let suspect = suspect
        .map(|one| markup!(r#"<b>{}</b> <span class="soft">{}</span>"#, one.component, one.kind));
    let all = [counts.pass, counts.fail, counts.error, counts.inconclusive, counts.skipped];
    let [pass, fail, error, inconclusive, skipped] = all.map(|count| count as usize);
    let counts = Counts { pass, fail, error, inconclusive, skipped };
    markup!(
        r#"<tr id="s-{}"><td class="tick">{}</td><td class="project"><a href="{}sessions/{}">{}</a>{}</td><td class="standing">{}</td>
<td class="tally">{}{}</td>
<td class="blamed">{}</td><td class="when">{}</td><td class="number took">{}</td></tr>"#,
        id,
        tick,
        root,
        id,
        record.name,
        record.environment_tag(),
        record.badge(),
        counts_meter(counts),
        counts_list(counts),
        suspect,
        time(record.created),
        record.has_ended().then(|| duration(record.seconds))
    )
}
