//! Data stays under `--keep-pvcs`, and wherever a plan did not say that it would be destroyed.

use super::{Reason, Surroundings};
use crate::object::{Object, kinds};
use crate::plan::{Basis, Candidate, Facts};

pub fn check(object: &Object, facts: &Facts) -> Option<Reason> {
    if !object.is_data() {
        return None;
    }
    if facts.policy().keep_data {
        return Some(Reason::asked("it holds data, and --keep-pvcs is on"));
    }
    let is_foreseen = facts.rules.doomed_data.as_ref().is_none_or(|doomed| doomed.contains(&object.id()));
    (!is_foreseen).then(|| Reason::unasked("it holds data that the plan did not show as lost"))
}

/// For an owner whose claims are out of sight.
pub fn check_unseen(candidate: &Candidate, facts: &Facts, around: &Surroundings) -> Option<Reason> {
    let id = &candidate.id;
    if !kinds::may_make_claims(id) || !around.unseen_claims.contains(&id.namespace) {
        return None;
    }
    // A StatefulSet that owns its claims says so in its spec, and is never replaced.
    let is_blind_replacement = candidate.basis == Basis::Replacement && !kinds::is_built_in(&id.group);
    let text = "it may own PVCs that must stay, and this account may not list them";
    (facts.policy().keep_data || is_blind_replacement).then(|| Reason::unasked(text))
}
