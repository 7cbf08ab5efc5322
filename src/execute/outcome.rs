//! What a run did, and what it did not.

use std::collections::HashMap;

use crate::cluster::Stop;
use crate::object::Id;
use crate::plan::guards::Reason;
use crate::plan::{Action, Candidate, Plan, Spared};
use crate::problem::Problem;

#[derive(Default)]
pub struct Outcome {
    /// In the order of the plan. Objects that the plan left unchanged are only counted.
    pub entries: Vec<Entry>,
    pub unchanged: usize,
    /// Empty exactly if the run succeeded.
    pub problems: Vec<Problem>,
    pub revision: Option<u64>,
    /// The whole tag is gone, so its history and its Lease go too.
    pub is_uninstall: bool,
    positions: HashMap<Id, usize>,
}

pub struct Entry {
    pub id: Id,
    pub api_version: String,
    pub action: Action,
    pub status: Status,
    /// Why it was spared.
    pub reason: Option<Reason>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    Failed,
    /// The run stopped before it.
    Skipped,
}

impl Outcome {
    pub(super) fn before(plan: &Plan) -> Self {
        let mut outcome = Self { unchanged: plan.applies().count() - plan.changes().count(), ..Self::default() };
        let changes = plan.changes().map(|it| (&it.desired.id, &it.desired.config, it.change.action));
        for (id, object, action) in changes.chain(plan.deletions().map(|it| (&it.id, &it.object, Action::Delete))) {
            let api_version = object.api_version().to_owned();
            outcome.put(Entry { id: id.clone(), api_version, action, status: Status::Skipped, reason: None });
        }
        plan.spared.iter().for_each(|spared| outcome.spare(spared));
        outcome
    }

    fn put(&mut self, entry: Entry) {
        match self.positions.get(&entry.id) {
            Some(&at) => self.entries[at] = entry,
            None => {
                self.positions.insert(entry.id.clone(), self.entries.len());
                self.entries.push(entry);
            }
        }
    }

    fn entry(&mut self, id: &Id) -> Option<&mut Entry> {
        self.entries.get_mut(*self.positions.get(id)?)
    }

    pub(super) fn done(&mut self, id: &Id, action: Action) {
        if let Some(entry) = self.entry(id) {
            (entry.action, entry.status) = (action, Status::Done);
        }
    }

    /// Once the run is stopped, that is the one problem worth telling.
    pub(super) fn fail(&mut self, id: &Id, problem: Problem, stop: Option<Stop>) {
        self.problems.push(stop.map_or(problem, Problem::new));
        if let Some(entry) = self.entry(id).filter(|_| stop.is_none()) {
            entry.status = Status::Failed;
        }
    }

    pub(super) fn spare(&mut self, Spared { candidate: Candidate { id, object, .. }, reason }: &Spared) {
        let (id, api_version, reason) = (id.clone(), object.api_version().to_owned(), Some(reason.clone()));
        self.put(Entry { id, api_version, action: Action::Spare, status: Status::Done, reason });
    }

    /// Adds a later round of the same command.
    pub fn absorb(&mut self, later: Self) {
        later.entries.into_iter().for_each(|entry| self.put(entry));
        self.problems.extend(later.problems);
    }

    /// What was spared without the user having marked it or asked to keep it.
    pub fn left_unasked(&self) -> impl Iterator<Item = &Id> {
        self.entries.iter().filter(|entry| entry.reason.as_ref().is_some_and(|it| !it.asked)).map(|entry| &entry.id)
    }
}
