//! What the hub shows to a tenant: the graph, who is testing what, and the matrix of results.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use http::Method;
use soapstone_protocol::{Outcome, ServiceError, Trouble, Verdict};
use soapstone_report::html::{Arrow, Cell, Html, Vertex, graph, grid, table};
use soapstone_report::markup;
use soapstone_source::counted;
use soapstone_teams::{Node, Overview, Piece, Standing, Status};

use super::words::{duration, sentence, time};
use super::{Answer, Page, Visit};

/// Past so many components, the graph and the matrix are drawn only around one that is chosen.
const MOST_DRAWN: usize = 60;

/// A status's word, the class of its badge, and its colour in the matrix.
fn look(status: Status) -> (&'static str, &'static str, Verdict) {
    match status {
        Status::Waiting => ("Waiting", "none", Verdict::None),
        Status::Ready => ("Queued", "none", Verdict::None),
        Status::Testing => ("Testing", "running", Verdict::None),
        Status::Passed => ("Passed", "pass", Verdict::Pass),
        Status::Inherited => ("Inherited", "pass", Verdict::Pass),
        Status::External => ("No suite", "none", Verdict::None),
        Status::Failed => ("Failed", "fail", Verdict::Fail),
        Status::Blocked => ("Blocked", "inconclusive", Verdict::Inconclusive),
    }
}

fn badge(status: Status) -> Html {
    let (word, class, _) = look(status);
    markup!(r#"<span class="badge {}">{}</span>"#, class, word)
}

fn part(title: &str, content: Html) -> Html {
    content
        .within(|content| markup!("<section class='teams'><h2>{}</h2>{}</section>", title, content))
}

fn card(content: Html) -> Html {
    content.within(|content| markup!("<div class='card'>{}</div>", content))
}

fn pairs(versions: &BTreeMap<String, String>, between: &str) -> String {
    let each = versions.iter().map(|(name, version)| format!("{name}{between}{version}"));
    each.collect::<Vec<_>>().join(", ")
}

struct View<'a> {
    overview: &'a Overview,
    root: &'a str,
    /// All components, or a chosen one with those that it directly needs and that directly need it.
    nodes: Vec<&'a Node>,
    chosen: Option<&'a str>,
}

fn query(component: &str) -> String {
    url::form_urlencoded::Serializer::new(String::new())
        .append_pair("component", component)
        .finish()
}

fn needs(user: &Node, provider: &str) -> bool {
    user.needs.iter().flatten().any(|name| name == provider)
}

impl View<'_> {
    fn address(&self, component: &str) -> String {
        format!("{}teams?{}", self.root, query(component))
    }

    fn link(&self, component: &str) -> Html {
        markup!(r#"<a href="{}">{}</a>"#, self.address(component), component)
    }

    fn graph(&self) -> Html {
        let vertex = |node: &&Node| Vertex {
            name: node.name.clone(),
            words: format!("{} · {}", node.latest.as_deref().unwrap_or("no release"), node.owner),
            class: node.status.map_or("", |status| look(status).1),
            link: Some(self.address(&node.name)),
        };
        let mut arrows = Vec::new();
        for (from, user) in self.nodes.iter().enumerate() {
            for (to, provider) in self.nodes.iter().enumerate() {
                let need = user.needs.iter().find(|choices| choices.contains(&provider.name));
                arrows.extend(need.map(|choices| Arrow {
                    from,
                    to,
                    is_dotted: choices.len() > 1,
                    title: format!("{} needs {}", user.name, choices.join(" or ")),
                    class: "",
                }));
            }
        }
        graph(
            "What each component needs",
            &self.nodes.iter().map(vertex).collect::<Vec<_>>(),
            &arrows,
        )
    }

    /// Each version on each version of its direct providers. The newest configuration speaks for a pair.
    fn matrix(&self) -> Html {
        let (mut rows, mut columns) =
            (Vec::<(String, BTreeMap<_, &Piece>)>::new(), BTreeMap::new());
        let drawn: BTreeSet<&str> = self.nodes.iter().map(|node| node.name.as_str()).collect();
        for node in self.nodes.iter().rev() {
            for piece in self.overview.matrix.iter().filter(|piece| piece.component == node.name) {
                let name = format!("{} {}", piece.component, piece.version);
                let at = rows.iter().rposition(|(known, _)| *known == name).unwrap_or(rows.len());
                rows.extend((at == rows.len()).then(|| (name, BTreeMap::new())));
                let direct = piece
                    .on
                    .iter()
                    .filter(|(name, _)| needs(node, name) && drawn.contains(name.as_str()));
                let direct = direct.map(|(name, version)| (name.as_str(), version.as_str()));
                for column in direct.chain(piece.on.is_empty().then_some(("", "alone"))) {
                    rows[at].1.entry(column).or_insert(piece);
                    columns
                        .entry(column)
                        .and_modify(|time| *time = piece.time.min(*time))
                        .or_insert(piece.time);
                }
            }
        }
        let mut columns: Vec<_> = columns.into_iter().collect();
        columns.sort_by_key(|&((name, _), time)| (name, time));
        let cell = |piece: &&Piece| {
            let (word, _, verdict) = look(piece.status);
            let title =
                format!("{} {} {}: {word}", piece.component, piece.version, pairs(&piece.on, " "));
            Cell { verdict, text: word.into(), title, link: Some(self.address(&piece.component)) }
        };
        rows.retain(|(_, cells)| !cells.is_empty());
        if rows.is_empty() {
            return Html::default();
        }
        let rows = rows.into_iter().map(|(name, cells)| {
            (name, columns.iter().map(|(column, _)| cells.get(column).map(cell)).collect())
        });
        let heads: Vec<_> =
            columns.iter().map(|&((name, version), _)| (name.into(), version.into())).collect();
        grid("Results by version", "Tested on", &heads, rows)
    }

    fn pieces<'p>(&self, label: &str, pieces: impl Iterator<Item = &'p Piece>) -> Html {
        let row = |piece: &Piece| {
            markup!(
                "<td>{} {}</td><td class='on'>{}</td><td>{}</td><td>{}</td><td class='soft'>{}</td><td class='when'>{}</td><td class='number'>{}</td>",
                self.link(&piece.component),
                piece.version,
                pairs(&piece.on, " "),
                badge(piece.status),
                piece.teams.join(", "),
                piece.reason,
                time(SystemTime::UNIX_EPOCH + Duration::from_millis(piece.time)),
                piece.millis.map(|millis| duration(millis as f64 / 1000.0))
            )
        };
        card(table(
            label,
            &["Component", "On", "State", "Team", "Why", "Since", "#Took"],
            pieces.map(row),
        ))
    }

    fn is_wanted(&self, piece: &Piece) -> bool {
        self.chosen.is_none_or(|name| piece.component == name || piece.on.contains_key(name))
    }

    fn open(&self) -> Html {
        let Overview { open, more, .. } = self.overview;
        if !open.iter().any(|piece| self.is_wanted(piece)) && *more == 0 {
            return markup!("<p class='soft'>Nothing is being tested, and nothing waits.</p>");
        }
        let more = (*more > 0).then(|| {
            markup!("<p class='soft'>And {} not shown.</p>", counted(*more as u64, "configuration"))
        });
        markup!(
            "{}{}",
            self.pieces("Open work", open.iter().filter(|piece| self.is_wanted(piece))),
            more
        )
    }

    fn components(&self) -> Html {
        let row = |node: &&Node| {
            let hidden = || markup!("<span class='soft'>Not shared</span>");
            markup!(
                "<td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td class='number'>{}</td>",
                self.link(&node.name),
                node.owner,
                node.latest.as_deref(),
                node.status.map(badge).or((!node.shared).then(hidden)),
                pairs(&node.deployed, ": "),
                node.releases
            )
        };
        let head = ["Component", "Owner", "Latest", "State", "Deployed", "#Releases"];
        card(table("Components", &head, self.nodes.iter().rev().map(row)))
    }

    fn teams(&self) -> Html {
        let row = |team: &Standing| {
            markup!(
                "<td>{}</td><td>{}</td><td class='number'>{}</td><td class='number'>{}</td><td class='number'>{}</td><td class='number'>{}</td>",
                team.team,
                match (team.agents, team.available) {
                    (0, _) => "No agent",
                    (_, true) => "Available",
                    _ => "Busy",
                },
                format!("{} of {}", team.assigned - team.failures, team.assigned),
                format!("{:.2}", team.performance),
                format!("{:.0}%", 100.0 * team.failure_rate),
                format!("{:.2}", team.expected_performance)
            )
        };
        let head = [
            "Team",
            "Agents",
            "#Runs completed",
            "#Performance factor",
            "#Failure rate",
            "#Expected factor",
        ];
        card(table("Teams", &head, self.overview.teams.iter().map(row)))
    }

    fn whole(&self) -> Html {
        if self.nodes.is_empty() {
            return markup!(
                r#"<div class="card empty"><h2>No components yet</h2><p class="soft">Your team has declared none with <code>soapstone hub</code>, and no other team shares its results with you.</p></div>"#
            );
        }
        let (graph, matrix) = match self.nodes.len() <= MOST_DRAWN {
            true => (card(self.graph()), card(self.matrix())),
            false => (
                markup!(
                    "<p class='soft'>There are too many components to draw. Choose one below.</p>"
                ),
                Html::default(),
            ),
        };
        let own = self
            .overview
            .matrix
            .iter()
            .filter(|piece| Some(piece.component.as_str()) == self.chosen);
        [
            part("The graph", graph),
            part("Who is testing what", self.open()),
            part("The matrix", matrix),
            part("Its newest configurations", self.pieces("Configurations", own)),
            part("Components", self.components()),
            part("Teams", if self.chosen.is_none() { self.teams() } else { Html::default() }),
        ]
        .into_iter()
        .collect()
    }
}

impl Visit<'_> {
    pub(super) async fn teams(&self, is_part: bool) -> Outcome<Answer> {
        let hub = self.gateway.hub.with_patience(Duration::ZERO);
        let body = match hub.http(&self.caller.tenant, Method::GET, "/api/overview", "").await {
            Ok(body) => body,
            Err(error) if is_part => return Err(error),
            Err(error) => {
                let content = markup!(
                    r#"<div class="card empty"><h2>The hub does not answer</h2><p>{}</p>
<p class="soft">Start one with <code>soapstone serve hub</code>, and name it to the Gateway with <code>--hub URL</code>.</p></div>"#,
                    sentence(&error.message)
                );
                return Ok(Answer::Page(Page::sheet("Teams", Html::default(), content)));
            }
        };
        let overview: Overview = serde_json::from_slice(&body).map_err(ServiceError::of)?;
        let find = |name: String| {
            let node = overview.components.iter().find(|node| node.name == name);
            node.ok_or_else(|| Trouble::NotFound.because(format!("there is no component `{name}`")))
        };
        let chosen = self.field("component").map(find).transpose()?;
        let is_near = |node: &&Node| {
            chosen.is_none_or(|own| {
                own.name == node.name || needs(own, &node.name) || needs(node, &own.name)
            })
        };
        let (nodes, chosen) = (
            overview.components.iter().filter(is_near).collect(),
            chosen.map(|node| node.name.as_str()),
        );
        let content = View { overview: &overview, root: self.root, nodes, chosen }.whole();
        if is_part {
            return Ok(Answer::Part(content));
        }
        let content = markup!(
            r#"<div data-live="?{}&amp;part=live" data-every="3000">{}</div>"#,
            chosen.map(query),
            content
        );
        let back = chosen
            .map(|_| markup!(r#"<a class="button" href="{}teams">All components</a>"#, self.root));
        Ok(Answer::Page(Page::sheet(chosen.unwrap_or("Teams"), back.unwrap_or_default(), content)))
    }
}
