//! `run --coverage`: the operations and fields that each sample uses of each component.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use soapstone_diff::{Direction, Usage};
use soapstone_engine::{Seen, Watcher};
use soapstone_project::Project;
use soapstone_teams::Coverage;

use crate::report_file::ReportFile;

pub(crate) struct Recorder {
    coverage: Rc<RefCell<Coverage>>,
    file: ReportFile,
}

impl Recorder {
    pub(crate) fn new(file: ReportFile) -> Self {
        Self { coverage: Rc::default(), file }
    }

    /// A component that an unobserved wire leads to is left out, since part of its use is unseen.
    pub(crate) fn watcher(&self, project: &Project) -> Watcher {
        let is_seen =
            |at: usize| project.wires.iter().all(|wire| wire.to != at || wire.listen.is_some());
        let components = project.components.iter().enumerate();
        let names: Vec<_> =
            components.map(|(at, one)| is_seen(at).then(|| one.name.clone())).collect();
        let coverage = self.coverage.clone();
        Rc::new(move |sample, messages| {
            let mut used = BTreeMap::<&str, Usage>::new();
            for Seen { provider, operation, is_request, text } in messages {
                if let Some(name) = &names[provider] {
                    let direction =
                        if is_request { Direction::Request } else { Direction::Response };
                    used.entry(name).or_default().observe(operation, direction, &text);
                }
            }
            used.into_iter()
                .for_each(|(name, usage)| coverage.borrow_mut().add_usage(name, sample, usage));
        })
    }

    /// Gives whether it was written.
    pub(crate) fn save(self) -> bool {
        self.file.fill(|out| {
            serde_json::to_writer(&mut *out, &*self.coverage.borrow())?;
            writeln!(out)
        })
    }
}
