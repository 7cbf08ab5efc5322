//! What a plan is decided on. The survey gathers it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use super::adoption::Inherited;
use super::candidates::Gap;
use super::delete::{Neighbours, Rules, Wanted};
use super::helm::HelmRelease;
use super::other_tools::OtherTools;
use super::siblings::Siblings;
use super::{Desired, Policy, Purpose, Request};
use crate::api::Error;
use crate::history::members_digest;
use crate::object::schema::Schemas;
use crate::object::{Catalog, Id, Object, Resource};
use crate::problem::{Problem, some_of};

/// A plan keeps these, so that it can be asked to decide again on a fresh read.
#[derive(Default)]
pub struct Facts {
    pub request: Arc<Request>,
    pub catalog: Arc<Catalog>,
    pub schemas: Schemas,
    /// Objects whose replica count belongs to an autoscaler.
    pub autoscaled: HashSet<Id>,
    pub rules: Rules,
    /// The objects of a release's input.
    pub wanted: HashMap<Id, Arc<Desired>>,
    pub graph_of_input: OnceLock<Wanted>,
    pub members_digest: OnceLock<String>,
    /// The objects of the input that could not be read, and that the run tries again when their turn comes.
    pub unread: BTreeMap<Id, Problem>,
    /// The release that the run takes over.
    pub helm: Option<HelmRelease>,
    pub inherited: Inherited,
    pub other_tools: OtherTools,
}

impl Facts {
    pub fn policy(&self) -> &Policy {
        &self.request.policy
    }

    pub fn purpose(&self) -> &Purpose {
        &self.request.purpose
    }

    pub fn siblings(&self) -> &Siblings {
        &self.policy().siblings
    }

    /// Of the input, as a revision would have it.
    pub fn members_digest(&self) -> &String {
        self.members_digest.get_or_init(|| members_digest(self.request.input.members().map(|desired| &desired.id)))
    }

    /// Whether the run may move an object from the tag `owner` to its own.
    pub fn may_take(&self, id: &Id, owner: &str) -> bool {
        let siblings = self.siblings();
        // Two releases that both have it would take it from each other on every run.
        let is_shared = siblings.declaring(id).any(|release| release.tag == owner);
        !is_shared && (self.policy().take_over.allows(owner) || (!self.is_recovery() && siblings.has_let_go(owner, id)))
    }

    /// Whether the run is the automatic rollback of a release that has failed.
    pub fn is_recovery(&self) -> bool {
        matches!(self.purpose(), Purpose::Rollback(undoing) if undoing.reason.is_some())
    }

    pub fn is_approved(&self) -> bool {
        self.request.approved.is_some()
    }
}

/// Objects that were read by name. Those that are in none of the collections do not exist.
#[derive(Default)]
pub struct Reading<T = Object> {
    pub live: HashMap<Id, T>,
    pub forbidden: HashSet<Id>,
    /// Only a tolerant read goes on after such a failure.
    pub failed: BTreeMap<Id, Error>,
}

impl<T: Clone + Default> Reading<T> {
    pub fn absorb(&mut self, other: Self) {
        self.live.extend(other.live);
        self.forbidden.extend(other.forbidden);
        self.failed.extend(other.failed);
    }

    /// Fails with the first failed read that `matters`.
    pub fn require(self, matters: impl Fn(&Id) -> bool) -> Result<Self, Problem> {
        match self.failed.iter().find(|(id, _)| matters(id)) {
            Some((id, error)) => Err(error.during(format!("cannot read {id}"))),
            None => Ok(self),
        }
    }

    /// The part that is about `ids`.
    pub fn of<'a>(&self, ids: impl Iterator<Item = &'a Id>) -> Self {
        let mut part = Self::default();
        for id in ids {
            part.live.extend(self.live.get(id).map(|live| (id.clone(), live.clone())));
            part.forbidden.extend(self.forbidden.get(id).cloned());
            part.failed.extend(self.failed.get(id).map(|error| (id.clone(), error.clone())));
        }
        part
    }

    pub fn is_gone(&self, id: &Id) -> bool {
        !self.live.contains_key(id) && !self.forbidden.contains(id) && !self.failed.contains_key(id)
    }
}

/// What the tag search found, and where it could not look.
#[derive(Clone, Default)]
pub struct Found<T = Object> {
    pub objects: Vec<(Arc<Resource>, T)>,
    pub gaps: Vec<Gap>,
}

impl Found {
    pub fn gap_at(&self, id: &Id) -> Option<&Gap> {
        self.gaps.iter().find(|gap| gap.covers(id))
    }

    /// One warning for all that should have been searched. An account is not meant to see what is forbidden to it.
    pub fn warning(&self) -> Option<Problem> {
        let mut kinds: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for gap in self.gaps.iter().filter(|gap| !gap.error.as_ref().is_some_and(Error::is_forbidden)) {
            let why = match gap.error.as_ref().map_or(0, Error::code) {
                0 => "not answering".to_owned(),
                code => format!("failing with HTTP {code}"),
            };
            kinds
                .entry(why)
                .or_default()
                .push(gap.kind.as_ref().map_or_else(|| gap.group.clone(), |it| it.full_name()));
        }
        let problem = Problem::new("some kinds could not be searched, so objects of the tag may be left there");
        let add = |problem: Problem, (why, kinds)| problem.detail(format!("{why}: {}", some_of(kinds)));
        (!kinds.is_empty()).then(|| kinds.iter().fold(problem.code("kinds-not-searched"), add))
    }
}
