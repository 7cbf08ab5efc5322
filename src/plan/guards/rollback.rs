//! Secrets that a rollback needs and could not bring back, since history holds no values.

use std::collections::HashMap;

use super::{Reason, Rules};
use crate::object::{Id, Object, pod};
use crate::plan::Candidate;

pub fn check(candidate: &Candidate, rules: &Rules) -> Option<Reason> {
    let workload = rules.for_rollback.get(&candidate.id)?;
    Some(Reason::unasked(format!("a rollback of {workload} needs it, so it goes one release later")))
}

/// The Secrets that the still wanted workloads of an earlier release named.
pub fn secrets_named<'a>(release: impl IntoIterator<Item = &'a Object>, rules: &Rules) -> HashMap<Id, Id> {
    let mut named = HashMap::new();
    for workload in release.into_iter().filter(|object| rules.wanted.contains_key(&object.id())) {
        let ids = pod::references(workload).into_iter().map(|reference| reference.id);
        // One that is named today has a better reason to stay.
        named.extend(ids.filter(|id| id.is_secret() && !rules.named_by.contains_key(id)).map(|id| (id, workload.id())));
    }
    named
}
