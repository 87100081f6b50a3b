//! A [`Lab`] drives a hub as teams and their agents would, and journals its facts.

mod coordination;
mod coverage;
mod deploying;
mod properties;
mod simulating;

use crate::*;

struct Lab {
    hub: Hub,
    now: Time,
    journal: Vec<String>,
    notices: Vec<Notice>,
}

/// Such as `a: b c|d`, for one that needs `b` and one of `c` and `d`.
fn component(line: &str) -> Component {
    let (name, needs) = line.split_once(':').unwrap_or((line, ""));
    let needs = needs.split_whitespace().map(|need| need.split('|').map(String::from).collect());
    Component {
        name: name.into(),
        needs: needs.collect(),
        share: vec!["*".into()],
        users: vec!["*".into()],
        ..Component::default()
    }
}

fn question(component: &str, version: &str) -> Question {
    Question { component: component.into(), version: version.into(), ..Question::default() }
}

/// Each test, with the lines of `lib.c` that it runs. That file has the lines 1 to 40.
fn lcov(component: &str, tests: &[(&str, &[u32])]) -> Coverage {
    let record = |(name, hits): &(&str, &[u32])| {
        let lines = (1..=40).map(|line| format!("DA:{line},{}\n", u8::from(hits.contains(&line))));
        format!("TN:{name}\nSF:/build/lib.c\n{}end_of_record\n", lines.collect::<String>())
    };
    let mut coverage = Coverage::default();
    coverage.add_lcov(component, &tests.iter().map(record).collect::<String>(), "a.info").unwrap();
    coverage
}

fn hunk(at: u32, removed: usize, added: usize) -> String {
    let (first, old, new) =
        (at - u32::from(removed == 0), "-old\n".repeat(removed), "+new\n".repeat(added));
    format!("@@ -{first},{removed} +{at},{added} @@\n{old}{new}")
}

fn edit(at: u32, removed: usize, added: usize) -> Option<Patch> {
    Some(
        Patch::parse(&format!("--- a/lib.c\n+++ b/lib.c\n{}", hunk(at, removed, added)), "a.diff")
            .unwrap(),
    )
}

impl Lab {
    /// Each component belongs to the team of its name, and has a version 1.
    fn of(components: impl IntoIterator<Item = Component>) -> Self {
        let mut lab =
            Self { hub: Hub::default(), now: 0, journal: Vec::new(), notices: Vec::new() };
        for component in components {
            let name = component.name.clone();
            lab.ok(&name, Command::Register(vec![component]));
            lab.release(&name, None);
        }
        lab
    }

    /// With every first version tested.
    fn tested(lines: &[&str], coverage: impl Fn(&str) -> Coverage) -> Self {
        let mut lab = Self::of(lines.iter().copied().map(component));
        lab.drain(|name, _| Report { coverage: coverage(name), ..passed() });
        lab.notices.clear();
        lab
    }

    fn note(&mut self, effects: Effects) {
        self.journal.extend(effects.facts.iter().map(|fact| serde_json::to_string(fact).unwrap()));
        self.notices.extend(effects.notices);
    }

    fn send(&mut self, team: &str, command: Command) -> Result<(), Refusal> {
        self.hub.handle(team, command, self.now).map(|effects| self.note(effects))
    }

    #[track_caller]
    fn ok(&mut self, team: &str, command: Command) {
        self.send(team, command).unwrap();
    }

    fn wait(&mut self, time: Time) {
        self.now += time;
        let effects = self.hub.tick(self.now);
        self.note(effects);
    }

    /// The next version.
    fn release(&mut self, name: &str, source: Option<Patch>) {
        self.release_with(name, None, source);
    }

    fn release_with(
        &mut self,
        name: &str,
        contract: Option<Vec<soapstone_diff::Change>>,
        source: Option<Patch>,
    ) {
        let count = self.hub.versions(name, name).unwrap().len();
        let changes = (count > 0).then(|| Changes { since: count.to_string(), contract, source });
        let (component, version) = (name.into(), (count + 1).to_string());
        self.ok(
            name,
            Command::Release(Release { component, version, changes, ..Release::default() }),
        );
    }

    fn offer(&mut self, team: &str, tests: &[&str]) -> Option<Work> {
        let (tests, holding) =
            (tests.iter().map(|&name| name.into()).collect(), self.held(team).map(|work| work.id));
        self.ok(team, Command::Offer { agent: "agent".into(), tests, holding });
        self.held(team)
    }

    fn held(&self, team: &str) -> Option<Work> {
        self.hub.work(team, "agent")
    }

    #[track_caller]
    fn report(&mut self, team: &str, report: Report) {
        self.ok(team, Command::Report(Report { work: self.held(team).unwrap().id, ..report }));
    }

    /// The owners do all the work there is, and leave. Gives each piece with its selection.
    fn drain(&mut self, mut run: impl FnMut(&str, &Work) -> Report) -> Vec<String> {
        let (names, mut done): (Vec<String>, _) =
            (self.hub.teams.keys().cloned().collect(), Vec::new());
        loop {
            let before = done.len();
            for name in &names {
                while let Some(work) = self.offer(name, &[name]) {
                    let parts = work
                        .parts
                        .iter()
                        .rev()
                        .map(|part| format!("{}{}", part.component, part.version));
                    done.push(
                        format!("{} {:?}", parts.collect::<Vec<_>>().join(" "), work.selection)
                            .replace('"', ""),
                    );
                    self.report(name, run(name, &work));
                }
                self.ok(name, Command::Leave { agent: "agent".into() });
            }
            if done.len() == before {
                return done;
            }
        }
    }

    fn pass_all(&mut self) -> Vec<String> {
        self.drain(|_, _| passed())
    }

    fn newest(&self, name: &str) -> Piece {
        self.hub.results(name, Some(name), None, 1).unwrap().remove(0)
    }

    /// Those since the last call.
    fn told(&mut self) -> Vec<String> {
        self.notices
            .drain(..)
            .map(|one| format!("{} {:?} {}", one.team, one.kind, one.component))
            .collect()
    }

    fn ask(&self, team: &str, question: &Question) -> (Decision, String) {
        let Answer { decision, reasons } = self.hub.can_i_deploy(team, question).unwrap();
        (decision, reasons.into_iter().map(|reason| reason.text + "\n").collect())
    }

    fn replayed(&self) -> Hub {
        let mut hub = Hub::default();
        self.journal
            .iter()
            .for_each(|line| hub.replay(serde_json::from_str(line).unwrap()).unwrap());
        hub.resume(self.now);
        hub
    }
}

fn passed() -> Report {
    Report { outcome: Outcome::Passed, ..Report::default() }
}

fn failed(samples: &[&str]) -> Report {
    let failed = samples.iter().map(|&sample| sample.into()).collect();
    Report { outcome: Outcome::Failed, failed, summary: "it broke".into(), ..Report::default() }
}
