//! The objects that a run may delete, and what becomes of each.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::reason::Reason;
use crate::object::{Id, Object, Resource};
use crate::problem::{Problem, some_of};

/// A live object that may be deleted.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub id: Id,
    pub resource: Arc<Resource>,
    /// At least its metadata, and all of it if its kind stores data.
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
    /// A deleted workload leaves this claim behind, and the command asks for it.
    Claim,
    /// It is deleted in order to be created again. No saved plan can ask for this or the next two by name.
    #[serde(skip)]
    Replacement,
    /// A hook created it, and the hook's delete policy or its next run removes it.
    #[serde(skip)]
    Hook,
    /// Kubernetes deletes this claim when its StatefulSet is scaled down.
    #[serde(skip)]
    ScaleDown,
}

impl Basis {
    /// Whether the object leaves the tag, and nothing of the input takes its place.
    pub fn is_for_good(self) -> bool {
        !matches!(self, Self::Replacement | Self::Hook | Self::ScaleDown)
    }
}

/// A candidate that stays.
#[derive(Clone, Debug)]
pub struct Spared {
    pub candidate: Candidate,
    pub reason: Reason,
}

impl Spared {
    /// An error for each failed read, with the objects that it has spared.
    pub fn failures(spared: &[Self]) -> Vec<Problem> {
        let mut grouped: Vec<(&Problem, Vec<&Id>)> = Vec::new();
        for (failure, id) in spared.iter().filter_map(|it| Some((it.reason.failure.as_deref()?, &it.candidate.id))) {
            match grouped.iter_mut().find(|(known, _)| *known == failure) {
                Some((_, ids)) => ids.push(id),
                None => grouped.push((failure, vec![id])),
            }
        }
        grouped.into_iter().map(|(it, ids)| it.clone().detail(format!("not deleted: {}", some_of(ids)))).collect()
    }
}

/// Which candidates go and which stay, by UID. The laws only ever move one from the first to the second.
#[derive(Clone, Default)]
pub struct Fates {
    pub(super) going: HashSet<String>,
    /// What the run deletes at another moment. That may leave a dependent without owners, and frees nothing that it uses.
    pub(super) going_too: HashSet<String>,
    pub spared: Vec<Spared>,
}

impl Fates {
    pub fn doom<'a>(&mut self, candidates: impl IntoIterator<Item = &'a Candidate>) {
        self.going.extend(candidates.into_iter().map(|it| it.object.uid().to_owned()));
    }

    pub fn spare(&mut self, candidate: Candidate, reason: Reason) {
        self.going.remove(candidate.object.uid());
        self.spared.push(Spared { candidate, reason });
    }

    pub fn expect<'a>(&mut self, candidates: impl IntoIterator<Item = &'a Candidate>) {
        self.going_too.extend(candidates.into_iter().map(|it| it.object.uid().to_owned()));
    }

    /// For deletions that come at another moment of the run than these.
    pub fn aside(&self, candidates: &[Candidate]) -> Self {
        let mut aside = Self { going: HashSet::new(), going_too: &self.going | &self.going_too, ..self.clone() };
        aside.doom(candidates);
        aside
    }

    pub fn is_going(&self, uid: &str) -> bool {
        self.going.contains(uid)
    }
}
