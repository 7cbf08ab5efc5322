//! Desired and live objects in, a `Plan` out. Nothing here does I/O.

pub mod approval;
pub mod change;
pub mod claims;
pub mod consequences;
pub mod guards;
mod input;
pub mod offline;
pub mod order;
mod policy;
pub mod refusal;
pub mod replace;
pub mod view;

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use input::{Desired, Input, Role};
pub use policy::{DeletionLimit, Policy, TakeOver};

use crate::object::{Catalog, Id, Object, Resource};
use crate::problem::Problem;
use crate::schema::Schemas;

/// Everything that a run will do. A preview prints it and the executor carries it out.
#[derive(Default)]
pub struct Plan {
    pub waves: Vec<Wave>,
    /// Deletions, wave by wave. They start once every apply has succeeded.
    pub removals: Vec<Vec<Candidate>>,
    pub spared: Vec<Spared>,
    pub warnings: Vec<Problem>,
    /// Why the plan must not run. A preview still shows the rest.
    pub refusals: Vec<Problem>,
    /// What could not be looked at. The rest runs, and the run then fails.
    pub failures: Vec<Problem>,
    /// How many objects the run could have deleted, had the input been empty.
    pub owned: usize,
    /// Someone has reviewed these very changes, so a conflict must not turn them into others.
    pub approved: bool,
    /// Its input does not describe all that the tag will own afterwards.
    pub is_partial: bool,
    pub facts: Facts,
}

/// What the plan was decided on, kept so that the executor can decide again on fresh reads.
#[derive(Default)]
pub struct Facts {
    pub policy: Policy,
    pub catalog: Arc<Catalog>,
    pub schemas: Schemas,
    /// Objects whose replica count belongs to an autoscaler.
    pub autoscaled: HashSet<Id>,
    pub rules: guards::Rules,
}

/// Applies that run side by side.
pub struct Wave {
    pub phase: i64,
    pub applies: Vec<Apply>,
}

/// What happens to one object of the input.
pub struct Apply {
    pub desired: Arc<Desired>,
    /// `None` while nothing serves the kind.
    pub resource: Option<Arc<Resource>>,
    pub live: Option<Object>,
    pub change: change::Change,
    pub check: Check,
    /// The objects of the input that must come first.
    pub prerequisites: Vec<Id>,
}

/// What the server says to a change.
#[derive(Debug, Default, PartialEq)]
pub enum Check {
    #[default]
    NotAsked,
    /// The object as the server would store it.
    Passed(Object),
    /// The server could not be asked, for this reason.
    Unchecked(String),
    /// The object may not be read, so even whether it changes is unknown.
    Unreadable,
    Rejected,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Spare,
    #[default]
    Unchanged,
}

/// A live object that may be deleted.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: Id,
    pub resource: Arc<Resource>,
    /// At least its metadata.
    pub object: Object,
    pub basis: Basis,
}

impl Candidate {
    pub fn new(resource: &Arc<Resource>, object: Object, basis: Basis) -> Self {
        Self { id: object.id(), resource: resource.clone(), object, basis }
    }
}

/// How a candidate was found. Each way has its own idea of ownership.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The tag search found it, which alone proves nothing.
    Tag,
    /// The previous manifests had it.
    Previous,
    /// The paths of `delete` name it.
    Named,
    /// The selector of `clean` matches it.
    Selector,
    /// A workload that is being deleted uses this claim.
    Claim,
}

/// A candidate that stays.
#[derive(Clone, Debug)]
pub struct Spared {
    pub candidate: Candidate,
    pub reason: guards::Reason,
}

impl Plan {
    pub fn applies(&self) -> impl Iterator<Item = &Apply> {
        self.waves.iter().flat_map(|wave| &wave.applies)
    }

    pub fn applies_mut(&mut self) -> impl Iterator<Item = &mut Apply> {
        self.waves.iter_mut().flat_map(|wave| &mut wave.applies)
    }

    pub fn changes(&self) -> impl Iterator<Item = &Apply> {
        self.applies().filter(|apply| apply.change.action != Action::Unchanged)
    }

    /// The removals that need a request. Those already on their way out are only waited for.
    pub fn deletions(&self) -> impl Iterator<Item = &Candidate> {
        self.removals.iter().flatten().filter(|candidate| !candidate.object.is_terminating())
    }

    /// Why a run of this plan would not succeed.
    pub fn errors(&self) -> Vec<Problem> {
        [&self.refusals[..], &self.failures].concat()
    }

    pub fn has_writes(&self) -> bool {
        self.changes().next().is_some() || self.deletions().next().is_some()
    }
}
