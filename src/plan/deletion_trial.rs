//! Decides what the server's answer to the dry run of a deletion means.

use super::delete::Note;
use super::{Candidate, Check, Depth, Draft};
use crate::api::Error;
use crate::object::{Id, kinds};

impl Draft {
    /// The deletions to put to the server, those of replacements included.
    pub fn deletions_to_try(&self) -> Vec<Candidate> {
        match self.depth {
            Depth::Run | Depth::PreflightIfUpdating => Vec::new(),
            Depth::Preflight | Depth::Preview => self.deletions().cloned().chain(self.replacements()).collect(),
        }
    }

    /// The notes without which the run would stop, if its deletions are tried.
    pub fn notes_to_try(&self) -> Vec<Note> {
        let is_tried = matches!(self.depth, Depth::Preflight | Depth::Preview);
        self.notes.iter().filter(|note| is_tried && note.is_vital()).cloned().collect()
    }

    pub fn take_note_error(&mut self, note: &Note, error: &Error) {
        let problem = note.failure(error, &self.facts.catalog);
        match error.is_rejection() || self.is_forbidden_for_good(error) {
            true => self.refusals.push(problem),
            false => self.warnings.push(problem.detail("a run by this account would stop at that")),
        }
    }

    /// `error` is the server's answer to the deletion of `id`.
    pub fn take_deletion_error(&mut self, id: &Id, error: &Error) {
        let excuse = self.may_lift_denial(id).filter(|_| !error.lacks_permission());
        let check = match excuse {
            Some(other) => Check::Unchecked(format!("the server denies it now, and this run changes {other}")),
            None if error.is_rejection() || self.is_forbidden_for_good(error) => {
                self.refusals.push(error.during(format!("{id}: the server rejects its deletion")));
                Check::Rejected
            }
            None if error.lacks_permission() => Check::Unchecked("this account may not delete it".to_owned()),
            None => Check::Unchecked("the server could not try its deletion".to_owned()),
        };
        self.checks.insert(id.clone(), check);
    }

    /// Another object of the run that admission may look at when it judges the deletion of `id`.
    fn may_lift_denial(&self, id: &Id) -> Option<&Id> {
        let others = self.changes().map(|it| &it.desired.id).chain(self.deletions().map(|it| &it.id));
        let bears_on_it = |other: &&Id| {
            let is_inside = id.is_namespace() && other.namespace == id.name
                || id.is_crd() && id.name.ends_with(&format!(".{}", other.group));
            // An operator often denies a deletion for as long as another of its resources refers to the object.
            let is_sibling = other.group == id.group && other.kind != id.kind && !kinds::is_built_in(&id.group);
            kinds::intercepts_requests(other) || other.kind.contains("AdmissionPolicy") || is_inside || is_sibling
        };
        others.filter(|other| *other != id).filter(bears_on_it).min()
    }

    /// A preview may be made by a reviewer's account. A preflight is made by the one that is about to write.
    pub(super) fn is_forbidden_for_good(&self, error: &Error) -> bool {
        let changes_rbac = || self.changes().any(|apply| apply.desired.id.group == "rbac.authorization.k8s.io");
        self.depth == Depth::Preflight && error.lacks_permission() && !changes_rbac()
    }
}
