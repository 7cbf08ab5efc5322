//! What a reviewer approved, in a form that can be checked against a later plan.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Action, Apply, Basis, Candidate, Plan};
use crate::encode::sha256;
use crate::object::{Id, Object, marks, secret};
use crate::problem::Problem;

/// Part of the saved plan's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Approval {
    /// The tag's newest revision when the plan was made; 0 if it had none.
    pub revision: u64,
    pub changes: Vec<ApprovedChange>,
    pub deletions: Vec<ApprovedDeletion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApprovedChange {
    pub id: Id,
    pub action: Action,
    /// The fingerprint of the live object, if there was one.
    pub before: Option<String>,
    /// The digest of what is sent.
    pub patch: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ApprovedDeletion {
    pub id: Id,
    pub basis: Basis,
    pub before: String,
}

impl Approval {
    /// The plan's deletions must hold whole objects.
    pub fn of(plan: &Plan, revision: u64) -> Self {
        let deletions = plan.deletions().map(|candidate| ApprovedDeletion {
            id: candidate.id.clone(),
            basis: candidate.basis,
            before: fingerprint(&candidate.object),
        });
        Self { revision, changes: plan.changes().map(ApprovedChange::of).collect(), deletions: deletions.collect() }
    }

    /// Where `plan`, made afresh for the same objects, is not what was approved. `found` is what is live of the
    /// approved deletions, before any guard has sorted it out.
    pub fn breaches(&self, plan: &Plan, found: &[Candidate]) -> Vec<Problem> {
        let applies: HashMap<&Id, &Apply> = plan.applies().map(|apply| (&apply.desired.id, apply)).collect();
        let found: HashMap<&Id, &Object> = found.iter().map(|candidate| (&candidate.id, &candidate.object)).collect();
        let holds = |approved: &&ApprovedChange| {
            applies.get(&approved.id).map(|apply| ApprovedChange::of(apply)).is_some_and(|now| {
                // A change that could not be checked may turn out to be none.
                now == **approved || (now.action == Action::Unchanged && now.before == approved.before)
            })
        };
        let changed = self.changes.iter().filter(|approved| !holds(approved)).map(|approved| &approved.id);
        let is_another = |it: &&ApprovedDeletion| found.get(&it.id).is_some_and(|now| fingerprint(now) != it.before);
        changed.chain(self.deletions.iter().filter(is_another).map(|approved| &approved.id)).map(breach).collect()
    }
}

pub fn breach(id: &Id) -> Problem {
    Problem::new(format!("{id} has changed since the plan was made")).hint("make a new plan and review it again")
}

impl ApprovedChange {
    fn of(apply: &Apply) -> Self {
        let before = apply.live.as_ref().filter(|live| !live.is_terminating());
        // The record is left out, since its compressed bytes may differ between builds.
        let bare = |object: &Object| {
            let mut object = object.clone().without_server_fields();
            object.remove_annotation(marks::RECORD);
            object
        };
        let patch = json_patch::diff(&before.map(bare).unwrap_or_default(), &bare(&apply.change.body));
        let (id, action) = (apply.desired.id.clone(), apply.change.action);
        Self { id, action, before: before.map(fingerprint), patch: sha256(patch.to_string()) }
    }
}

/// Changes whenever the object does, its status aside.
pub fn fingerprint(live: &Object) -> String {
    // A digest of a Secret's values would let a reader of the plan test guesses. Secrets have no status.
    let content = match secret::is_secret(live) {
        true => live.resource_version().to_owned(),
        false => live.clone().without_server_fields().to_string(),
    };
    sha256(format!("{} {content}", live.uid()))
}
