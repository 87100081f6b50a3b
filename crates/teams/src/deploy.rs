//! Whether a version may be deployed: it must have passed on its providers, and its users on it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use soapstone_matrix::ComponentId;

use crate::catalogue::Sight;
use crate::pieces::{Finder, PieceId};
use crate::{Answer, Decision, Hub, Question, Reason, Refusal, Status};

struct Inquiry<'a> {
    hub: &'a Hub,
    team: &'a str,
    question: &'a Question,
    asked: ComponentId,
    finder: Finder,
    sights: Vec<Sight>,
    judged: BTreeSet<PieceId>,
    reasons: Vec<Reason>,
}

impl Inquiry<'_> {
    fn say(&mut self, decision: Decision, component: ComponentId, text: String) {
        let component = self.hub.catalogue.name(component).into();
        self.reasons.push(Reason { decision, component, piece: None, text });
    }

    fn judge(&mut self, id: PieceId) {
        let piece = &self.hub.pieces[id];
        let decision = match self.hub.status_for(self.team, id) {
            status if status.is_good() => Decision::Yes,
            status if status.is_open() => Decision::Unknown,
            _ => Decision::No,
        };
        if self.judged.insert(id) {
            self.reasons.push(Reason {
                decision,
                component: self.hub.catalogue.name(piece.component).into(),
                piece: Some(piece.name.clone()),
                text: self.hub.sentence(self.team, id),
            });
        }
    }

    /// Needs are declared for all versions at once, but a deployed one still calls what it did.
    fn examine_former_users(&mut self, above: &[ComponentId], ignored: &BTreeSet<ComponentId>) {
        let catalogue = &self.hub.catalogue;
        let Some(place) = &self.question.environment else { return };
        for (id, entry) in catalogue.entries.iter().enumerate() {
            let Some(version) = self.finder.versions[id] else { continue };
            let is_affected = |&(need, &releases): &(&String, &usize)| {
                version < releases && catalogue.id(need).is_some_and(|need| above.contains(&need))
            };
            let need = entry.dropped.iter().find(is_affected);
            let Some((need, _)) = need.filter(|_| !ignored.contains(&id)) else { continue };
            let (component, user) = match self.sights[id] {
                Sight::Nothing => (self.asked, format!("a user in {place}")),
                _ => (id, format!("{} in {place}", catalogue.label(id, version))),
            };
            let is_seen = catalogue.id(need).is_some_and(|id| self.sights[id] > Sight::Nothing);
            let need = if is_seen { need } else { "one of its users" };
            let text =
                format!("{user} was released when it needed {need}, and is no longer tested on it");
            self.say(Decision::Unknown, component, text);
        }
    }

    /// The component that is asked about, or one of its users.
    fn examine(&mut self, component: ComponentId, version: usize) {
        let (hub, catalogue) = (self.hub, &self.hub.catalogue);
        let (label, mut found, mut lacking) =
            (catalogue.label(component, version), Vec::new(), None);
        let mut has_other_way = false;
        for &shape in &catalogue.entries[component].shapes {
            match (self.finder.find(hub, shape), catalogue.shapes[shape].has(self.asked)) {
                (Ok(piece), true) => found.push(piece),
                (Ok(_), false) => has_other_way = true,
                (Err(provider), _) => lacking = Some(provider),
            }
        }
        if found.is_empty() && has_other_way {
            return;
        }
        if self.sights[component] < Sight::Results {
            let name = catalogue.name(component);
            let text = format!("the results of {name} are not shared with the team {}", self.team);
            return match self.sights[component] {
                Sight::Nothing => self.say(
                    Decision::Unknown,
                    self.asked,
                    "the results of a user are not shared".into(),
                ),
                _ => self.say(Decision::Unknown, component, text),
            };
        }
        if let Some(provider) = lacking.filter(|_| found.is_empty()).map(|id| catalogue.name(id)) {
            let (decision, text) = match &self.question.environment {
                Some(place) if component == self.asked => {
                    (Decision::No, format!("is not deployed to {place}"))
                }
                Some(place) => (Decision::Unknown, format!("is not deployed to {place}")),
                None => (Decision::Unknown, "has no release".into()),
            };
            self.say(decision, component, format!("{label} needs {provider}, which {text}"));
        }
        if found.contains(&None) {
            let text =
                format!("{label} was never tested with these versions, and no test is queued");
            self.say(Decision::Unknown, component, text);
        }
        for id in found.into_iter().flatten() {
            self.judge(id);
            // A provider may have failed after its user had passed on it.
            if component == self.asked && hub.pieces[id].status.is_good() {
                for below in hub.pieces.below(id) {
                    let piece = &hub.pieces[below];
                    if piece.status == Status::Failed
                        && self.sights[piece.component] == Sight::Results
                    {
                        self.judge(below);
                    }
                }
            }
        }
    }
}

impl Hub {
    pub fn can_i_deploy(&self, team: &str, question: &Question) -> Result<Answer, Refusal> {
        let catalogue = &self.catalogue;
        let asked = catalogue.known(team, &question.component)?;
        let version = catalogue.entries[asked].find(&question.version)?;
        let ignored = question.ignore.iter().map(|name| catalogue.known(team, name));
        let ignored: BTreeSet<ComponentId> = ignored.collect::<Result<_, _>>()?;
        if ignored.contains(&asked) {
            return Err(Refusal::Invalid(format!(
                "only the users of `{}` can be ignored",
                question.component
            )));
        }
        let mut finder = Finder::new(catalogue.versions(question.environment.as_deref())?);
        finder.versions[asked] = Some(version);
        let (sights, judged, reasons) = (catalogue.sights(team), BTreeSet::new(), Vec::new());
        let mut inquiry =
            Inquiry { hub: self, team, question, asked, finder, sights, judged, reasons };
        let above = catalogue.above(asked);
        inquiry.examine_former_users(&above, &ignored);
        for component in above {
            match inquiry.finder.versions[component] {
                Some(_) if ignored.contains(&component) => {
                    inquiry.say(
                        Decision::Yes,
                        component,
                        format!("{} is ignored", catalogue.name(component)),
                    );
                }
                Some(version) => inquiry.examine(component, version),
                None if inquiry.sights[component] == Sight::Nothing => {}
                None => {
                    let absence =
                        question.environment.as_ref().map_or("has no release".into(), |place| {
                            format!("is not deployed to {place}")
                        });
                    let text =
                        format!("{} {absence}, so it does not count", catalogue.name(component));
                    inquiry.say(Decision::Yes, component, text);
                }
            }
        }
        // With no suite of its own, passes that were only inherited would leave a version unseen.
        let is_tested = |&id: &PieceId| match self.pieces[id].status {
            Status::Inherited => !catalogue.entries[asked].declared.external,
            status => status != Status::External,
        };
        let is_yes = inquiry.reasons.iter().all(|reason| reason.decision == Decision::Yes);
        if is_yes && !inquiry.judged.iter().any(is_tested) {
            inquiry.say(
                Decision::Unknown,
                asked,
                "no suite has run on it; `soapstone hub test` runs a user's".into(),
            );
        }
        let mut reasons = inquiry.reasons;
        reasons.sort_by_key(|reason| Reverse(reason.decision));
        reasons.dedup();
        Ok(Answer {
            decision: reasons.first().map_or(Decision::Unknown, |one| one.decision),
            reasons,
        })
    }
}
