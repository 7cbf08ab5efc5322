//! A StatefulSet with `whenScaled: Delete` deletes the claims of the replicas that an update takes away.

use std::ops::Range;

use serde_json::json;

use super::change::Change;
use super::guards::{Reason, Surroundings, keep_reason, other_user, protection};
use super::{Action, Apply, Check, Draft, Reading, consequences};
use crate::object::{Id, Object, items, text};

/// Far more replicas than any StatefulSet has, and a bound on the reads that a wild count could cause.
const MAX_REPLICAS: usize = 10_000;

fn ordinals(set: &Object) -> Range<u64> {
    let start = set["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
    start..start.saturating_add(set["spec"]["replicas"].as_u64().unwrap_or(1))
}

pub(super) fn deletes_claims(object: &Object) -> bool {
    object.is("apps", "StatefulSet") && object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
}

pub(super) fn lost_claims(id: &Id, live: Option<&Object>, change: &Change) -> Vec<Id> {
    let (Id { namespace, name, .. }, new) = (id, &change.body);
    let deletes = matches!(change.action, Action::Update | Action::Replace) && deletes_claims(new);
    let Some(old) = live.filter(|_| deletes) else { return Vec::new() };
    let lost = ordinals(old).take(MAX_REPLICAS).filter(|ordinal| !ordinals(new).contains(ordinal));
    let templates = || items(&old["spec"]["volumeClaimTemplates"]).iter().map(|it| text(&it["metadata"]["name"]));
    let claim =
        |template, ordinal| Id::new("", "PersistentVolumeClaim", namespace, &format!("{template}-{name}-{ordinal}"));
    lost.flat_map(|ordinal| templates().map(move |template| claim(template, ordinal))).collect()
}

impl Apply {
    fn lost_claims(&self) -> Vec<Id> {
        match self.desired.id.is("apps", "StatefulSet") {
            true => lost_claims(&self.desired.id, self.live.as_deref(), &self.change),
            false => Vec::new(),
        }
    }
}

impl Draft {
    pub fn scaled_down_claims(&self) -> Vec<Id> {
        self.changes().flat_map(Apply::lost_claims).collect()
    }

    /// Notes the data that scaling down destroys, and refuses it for a claim or a volume that must stay.
    pub fn guard_scale_downs(&mut self, claims: &Reading, around: &Surroundings) {
        let Surroundings { volumes, users, unlisted, .. } = around;
        self.warnings.extend(consequences::of_unlisted_users(unlisted));
        for apply in self.waves.iter_mut().flat_map(|wave| &mut wave.applies) {
            let lost = apply.lost_claims();
            for id in lost.into_iter().filter(|id| !claims.is_gone(id)) {
                // One that may not be read is taken for bound.
                let metadata = json!({"namespace": id.namespace, "name": id.name});
                let unseen = Object(
                    json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata, "status": {"phase": "Bound"}}),
                );
                let claim = claims.live.get(&id).unwrap_or(&unseen);
                let of_claim = protection(claim, &self.facts).map(|reason| (id.clone(), reason));
                let of_volume = || volumes.get(&id).and_then(|it| Some((it.id(), keep_reason(it, &self.facts)?)));
                let of_user = || {
                    let user = other_user(claim, apply.live.as_deref()?, users, &self.fates, &self.facts)?;
                    Some((id.clone(), Reason::unasked(format!("{user} still names it"))))
                };
                if let Some((id, reason)) =
                    of_claim.or_else(of_volume).or_else(of_user).filter(|_| !claim.is_terminating())
                {
                    let problem =
                        apply.desired.problem(format!("scaling it down would delete {id}, but {}", reason.text));
                    self.refusals.push(problem.hint("set persistentVolumeClaimRetentionPolicy.whenScaled to Retain"));
                    apply.check = Check::Rejected;
                } else if claim.is_data() {
                    self.side_effects.entry(apply.desired.id.clone()).or_default().data.push(id);
                }
            }
        }
    }
}
