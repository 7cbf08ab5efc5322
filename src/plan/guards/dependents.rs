//! Owners of objects that stay. Kubernetes would delete the dependent along with its owner.

use std::collections::HashMap;

use super::{Fates, Reason, Rules};
use crate::object::text;
use crate::plan::{Candidate, Spared};

pub struct Guard<'a> {
    rules: &'a Rules,
    /// By the UID of an owner.
    spared: HashMap<&'a str, &'a Spared>,
}

impl<'a> Guard<'a> {
    pub fn new(fates: &'a Fates, rules: &'a Rules) -> Self {
        let mut spared = HashMap::new();
        // What a controller made is expected to go with it, unless the user said otherwise.
        for dependent in fates.spared.iter().filter(|it| it.reason.asked || it.candidate.object.controller().is_none())
        {
            spared.extend(dependent.candidate.object.owners().iter().map(|owner| (text(&owner["uid"]), dependent)));
        }
        Self { rules, spared }
    }

    pub fn check(&self, candidate: &Candidate) -> Option<Reason> {
        let uid = candidate.object.uid();
        if let Some(wanted) = self.rules.owners_of_wanted.get(uid) {
            return Some(Reason::unasked(format!("it owns {wanted}, which is in the input")));
        }
        let spared = self.spared.get(uid)?;
        Some(Reason { text: format!("it owns {}, which stays", spared.candidate.id), asked: spared.reason.asked })
    }
}
