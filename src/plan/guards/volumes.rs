//! PersistentVolumes whose claim stays. Kubernetes would hold the deletion back, and it could not be undone.

use super::{Fates, Reason, Surroundings, marked};
use crate::plan::{Basis, Candidate, Facts};

pub fn check(candidate: &Candidate, fates: &Fates, facts: &Facts, around: &Surroundings) -> Option<Reason> {
    let Some(claim) = around.bound.get(&candidate.id)? else {
        return Some(Reason::unasked("whether a claim is bound to it cannot be read"));
    };
    let loses_namespace = fates.deletes_namespace(claim.namespace());
    if claim.is_terminating() || fates.is_going(claim.uid()) || fates.takes_along(claim) || loses_namespace {
        return None;
    }
    let is_asked_for = fates.spared.iter().any(|it| it.reason.asked && it.candidate.object.uid() == claim.uid());
    let asked = is_asked_for || marked::mark(claim, Basis::Claim, facts).is_some();
    Some(Reason { text: format!("{} is bound to it", claim.id()), asked })
}
