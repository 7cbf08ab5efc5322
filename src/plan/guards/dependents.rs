//! Owners of objects that must stay. Kubernetes would delete the dependent along with its owner.

use std::collections::HashMap;

use super::{Fates, Ownership, Reason, Rules, Surroundings, marked, ownership};
use crate::object::{Object, text};
use crate::plan::{Basis, Candidate, Facts};

pub struct Guard<'a> {
    rules: &'a Rules,
    /// By the UID of an owner: its dependent, and whether the user asked to keep that.
    staying: HashMap<&'a str, (&'a Object, bool)>,
}

impl<'a> Guard<'a> {
    pub fn new(fates: &'a Fates, facts: &'a Facts, around: &'a Surroundings) -> Self {
        // What a controller made is expected to go with it, unless the user said otherwise.
        let spared = fates.spared.iter().filter(|it| it.reason.asked || it.candidate.object.controller().is_none());
        let claims = around.owned_claims.iter().filter(|claim| !fates.is_going(claim.uid())).filter_map(|claim| {
            let mark = marked::mark(claim, Basis::Claim).or_else(|| marked::not_restorable(claim, &facts.policy));
            let is_asked_for = mark.is_some() || facts.policy.keep_claims;
            let is_anothers = ownership(claim, Basis::Claim, &facts.rules) != Ownership::Ours;
            (is_asked_for || is_anothers).then_some((claim, is_asked_for))
        });
        let mut staying = HashMap::new();
        for dependent in spared.map(|it| (&it.candidate.object, it.reason.asked)).chain(claims) {
            staying.extend(dependent.0.owners().iter().map(|owner| (text(&owner["uid"]), dependent)));
        }
        Self { rules: &facts.rules, staying }
    }

    pub fn check(&self, candidate: &Candidate) -> Option<Reason> {
        let uid = candidate.object.uid();
        if let Some(wanted) = self.rules.owners_of_wanted.get(uid) {
            return Some(Reason::unasked(format!("it owns {wanted}, which is in the input")));
        }
        let &(dependent, asked) = self.staying.get(uid)?;
        Some(Reason { text: format!("it owns {}, which stays", dependent.id()), asked })
    }
}
