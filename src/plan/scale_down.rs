//! A StatefulSet with `whenScaled: Delete` deletes the claims of the replicas that an update takes away.

use std::collections::HashMap;
use std::ops::Range;

use serde_json::json;

use super::change::Change;
use super::guards::{Reason, Surroundings, ended_user, keep_reason, other_user, protection};
use super::hooks::{self, HookRun};
use super::{Action, Apply, Check, Draft, Reading, consequences, steps};
use crate::object::hook::Moment;
use crate::object::{Id, Object, hook, items, pod, text};
use crate::problem::Problem;

/// Far more replicas than any StatefulSet has, and a bound on the reads that a wild count could cause.
const MAX_REPLICAS: usize = 10_000;
const RETAIN: &str = "set persistentVolumeClaimRetentionPolicy.whenScaled to Retain";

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

/// The run's hooks, as one StatefulSet's scale-down finds them.
struct HookUse {
    /// The UIDs of earlier runs that are waited for before the first write, and deleted by this run.
    ended: Vec<String>,
    /// By claim, a hook that would still need it.
    users: HashMap<Id, Id>,
    /// By claim, a hook that has ended by then, and whose pod is left behind.
    holders: HashMap<Id, Id>,
}

impl Draft {
    fn hook_use(&self, set: &Id, instances: &HashMap<Id, Vec<Object>>) -> HookUse {
        let [mut ending, mut lasting] = steps::hooks_around(set, &self.waves, &self.schedule);
        lasting.extend(ending.extract_if(.., |run| !hook::runs_to_an_end(&run.desired.id)));
        let named = |run: &&HookRun| {
            Vec::from_iter(pod::references(&run.desired.config).into_iter().map(|it| (it.id, run.desired.id.clone())))
        };
        let runs_again = |run: &&&HookRun| hook::runs_to_an_end(&run.desired.id) && run.moment != Moment::SyncFail;
        let again = ending.iter().chain(&lasting).filter(runs_again);
        let earlier = again.filter_map(|run| instances.get(&run.desired.id)).flatten();
        let ended = earlier.filter(|it| hooks::objection(it, &self.facts).is_none()).map(|it| it.uid().to_owned());
        let goes = |it: &Object| hook::delete_policy(it).on_success || it["spec"]["ttlSecondsAfterFinished"] == 0;
        let staying = ending.iter().filter(|run| !goes(&run.desired.config));
        HookUse {
            ended: ended.collect(),
            users: lasting.iter().flat_map(named).collect(),
            holders: staying.flat_map(named).collect(),
        }
    }

    pub fn scaled_down_claims(&self) -> Vec<Id> {
        self.changes().flat_map(Apply::lost_claims).collect()
    }

    /// Notes the data that scaling down destroys, and refuses it for a claim or a volume that must stay. The hooks
    /// have been scheduled, and `instances` is what is live of them.
    pub fn guard_scale_downs(&mut self, claims: &Reading, around: &Surroundings, instances: &HashMap<Id, Vec<Object>>) {
        let Surroundings { volumes, users, unlisted, .. } = around;
        self.warnings.extend(consequences::of_unlisted_users(unlisted));
        let shrinking = self.changes().filter(|it| !it.lost_claims().is_empty()).map(|it| &it.desired.id);
        let uses: HashMap<Id, HookUse> = shrinking.map(|id| (id.clone(), self.hook_use(id, instances))).collect();
        for apply in self.waves.iter_mut().flat_map(|wave| &mut wave.applies) {
            let Some(hooks) = uses.get(&apply.desired.id) else { continue };
            let set = apply.live.iter().map(|it| it.uid());
            let letting_go: Vec<&str> = set.chain(hooks.ended.iter().map(String::as_str)).collect();
            for id in apply.lost_claims().into_iter().filter(|id| !claims.is_gone(id)) {
                // One that may not be read is taken for bound.
                let metadata = json!({"namespace": id.namespace, "name": id.name});
                let unseen = Object(
                    json!({"apiVersion": "v1", "kind": id.kind, "metadata": metadata, "status": {"phase": "Bound"}}),
                );
                let claim = claims.live.get(&id).unwrap_or(&unseen);
                let of_claim = protection(claim, &self.facts).map(|reason| (id.clone(), reason));
                let of_volume = || volumes.get(&id).and_then(|it| Some((it.id(), keep_reason(it, &self.facts)?)));
                let of_user = || {
                    let hook = hooks.users.get(&id).map(Id::to_string);
                    let user = hook.or_else(|| other_user(claim, &letting_go, users, &self.fates, &self.facts))?;
                    Some((id.clone(), Reason::unasked(format!("{user} still names it"))))
                };
                let by_mark = of_claim.or_else(of_volume).map(|it| (it, RETAIN.to_owned()));
                let objection = by_mark.or_else(|| Some((of_user()?, format!("stop that use, or {RETAIN}"))));
                if let Some(((id, reason), hint)) = objection.filter(|_| !claim.is_terminating()) {
                    let problem =
                        apply.desired.problem(format!("scaling it down would delete {id}, but {}", reason.text));
                    self.refusals.push(problem.hint(hint));
                    apply.check = Check::Rejected;
                } else if claim.is_data() {
                    let by_hook = hooks.holders.get(&id).map(|hook| {
                        held_by(&format!("the pod of hook {hook}"), &id)
                            .hint("give that hook the delete policy hook-succeeded")
                    });
                    let by_pod = ended_user(&id, &letting_go, users, &self.fates)
                        .map(|pod| held_by(&pod.to_string(), &id).hint("that pod has ended, so delete it"));
                    self.warnings.extend(by_hook.into_iter().chain(by_pod));
                    self.side_effects.entry(apply.desired.id.clone()).or_default().data.push(id);
                }
            }
        }
    }
}

/// Kubernetes removes no claim while a pod mounts it, even one that has ended.
fn held_by(pod: &str, claim: &Id) -> Problem {
    Problem::new(format!("{pod} will keep {claim} terminating, so that the set cannot grow back"))
}
