//! A StatefulSet with `whenScaled: Delete` deletes the claims of the replicas that an update takes away.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::change::Change;
use super::delete::{Case, Code, Excused, Fates, Reason, Sight};
use super::hooks::{self, HookRun};
use super::{Action, Apply, Basis, Candidate, Check, Desired, Draft, Facts, Reading, Role, Spared, steps};
use crate::object::hook::Moment;
use crate::object::{Id, Object, hook, items, kinds, pod, text};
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

pub fn lost_claims(id: &Id, live: Option<&Object>, change: &Change) -> Vec<Id> {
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

/// The claims that one StatefulSet loses, as a question to the laws.
pub struct ScaleDown {
    pub set: Arc<Desired>,
    pub claims: Vec<Candidate>,
    /// The set, and the hooks that are over by then.
    pub excused: Excused,
    pub fates: Fates,
    /// A claim that cannot be read.
    unread: Option<Id>,
}

impl ScaleDown {
    /// `fates` are those of the run's deletions, whose pods need the claims no longer than the set's own.
    pub fn new(set: &Arc<Desired>, uid: &str, ids: Vec<Id>, reading: &Reading, mut fates: Fates) -> Self {
        let resource = Arc::new(kinds::claims());
        let live = ids.iter().filter_map(|id| reading.live.get(id));
        let claims = Vec::from_iter(live.map(|it| Candidate::new(&resource, it.clone(), Basis::ScaleDown)));
        fates.doom(&claims);
        let unread = ids.into_iter().find(|id| !reading.live.contains_key(id) && !reading.is_gone(id));
        let excused = Excused { live: [uid.to_owned()].into(), wanted: [set.id.clone()].into(), ..Excused::default() };
        Self { set: set.clone(), claims, excused, fates, unread }
    }

    /// For the executor, since the plan has settled which hooks need the claims.
    pub fn excusing_hooks(mut self, facts: &Facts) -> Self {
        self.excused.wanted.extend(facts.wanted.values().filter(|it| it.role == Role::Hook).map(|it| it.id.clone()));
        self.excused.live_hooks = true;
        self
    }

    /// Fails with the refusal, if a claim has to stay. `sight` has answered the reads for the claims.
    pub fn judge(&mut self, case: &Case, sight: &Sight) -> Result<(), Problem> {
        let known = self.fates.spared.len();
        self.claims = case.judge(std::mem::take(&mut self.claims), &mut self.fates, sight);
        let unread = self.unread.as_ref().map(|id| {
            let failure = Problem::new(format!("cannot read {id}")).hint("grant get on persistentvolumeclaims");
            (id, Reason::unread("it cannot be read", failure))
        });
        let spared = self.fates.spared.split_off(known);
        let first = spared.first().map(|Spared { candidate, reason }| (&candidate.id, reason.clone()));
        let Some((id, mut reason)) = unread.or(first) else { return Ok(()) };
        if spared.iter().all(|it| it.reason.code == Code::NeedsConsent) && reason.code == Code::NeedsConsent {
            reason =
                case.rules.without_consent(Basis::ScaleDown, "it holds data", spared.iter().map(|it| &it.candidate.id));
        }
        let hint = if reason.code == Code::InUse { format!("stop that use, or {RETAIN}") } else { RETAIN.to_owned() };
        let problem = self.set.problem(format!("scaling it down would delete {id}, but {}", reason.text));
        Err(reason.explain(problem.hint(hint)))
    }
}

impl Draft {
    pub fn scaled_down_claims(&self) -> Vec<Id> {
        self.changes().flat_map(Apply::lost_claims).collect()
    }

    /// The hooks that end before `set` is applied, and those that are there or run after that.
    fn hooks_around(&self, set: &Id) -> [Vec<&HookRun>; 2] {
        let [mut ending, mut lasting] = steps::hooks_around(set, &self.waves, &self.schedule);
        lasting.extend(ending.extract_if(.., |run| !hook::runs_to_an_end(&run.desired.id)));
        [ending, lasting]
    }

    /// The hooks have been scheduled, and `instances` is what is live of them.
    pub fn scale_downs(&self, claims: &Reading, instances: &HashMap<Id, Vec<Object>>) -> Vec<ScaleDown> {
        let scale_down = |apply: &Apply| {
            let ids = Some(apply.lost_claims()).filter(|ids| !ids.is_empty())?;
            let mut scale_down =
                ScaleDown::new(&apply.desired, apply.live.as_ref()?.uid(), ids, claims, self.fates.clone());
            let [ending, lasting] = self.hooks_around(&apply.desired.id);
            let hooks = self.facts.wanted.values().filter(|it| it.role == Role::Hook).map(|it| &it.id);
            scale_down
                .excused
                .wanted
                .extend(hooks.filter(|id| lasting.iter().all(|it| it.desired.id != **id)).cloned());
            // Their earlier runs are waited for before the first write, and deleted by this run.
            let runs_again = |run: &&HookRun| hook::runs_to_an_end(&run.desired.id) && run.moment != Moment::SyncFail;
            let again = ending.into_iter().chain(lasting).filter(runs_again);
            let earlier = again.filter_map(|run| instances.get(&run.desired.id)).flatten();
            let earlier = earlier.filter(|it| hooks::objection(it, &self.facts).is_none());
            scale_down.excused.live.extend(earlier.map(|it| it.uid().to_owned()));
            Some(scale_down)
        };
        self.changes().filter_map(scale_down).collect()
    }

    /// Notes the data that scaling down destroys, or refuses it.
    pub fn judge_scale_down(&mut self, mut scale_down: ScaleDown, sight: &Sight) {
        let (case, set) = (Case { excused: scale_down.excused.clone(), ..self.case() }, scale_down.set.id.clone());
        if let Err(refusal) = scale_down.judge(&case, sight) {
            let applies = self.waves.iter_mut().flat_map(|wave| &mut wave.applies);
            applies.filter(|apply| apply.desired.id == set).for_each(|apply| apply.check = Check::Rejected);
            return self.refusals.push(refusal);
        }
        let (mut losses, mut warnings) = (case.ruling(&scale_down.claims, &scale_down.fates, sight).losses, Vec::new());
        let goes = |it: &Object| hook::delete_policy(it).on_success || it["spec"]["ttlSecondsAfterFinished"] == 0;
        let [mut staying, _] = self.hooks_around(&set);
        staying.retain(|run| !goes(&run.desired.config));
        let mut data = Vec::new();
        for (id, loss) in scale_down.claims.iter().filter_map(|it| Some((&it.id, losses.remove(&it.id)?))) {
            let hook = staying.iter().find(|run| pod::references(&run.desired.config).iter().any(|it| it.id == *id));
            warnings.extend(hook.map(|run| {
                held_by(&format!("the pod of hook {}", run.desired.id), id)
                    .hint("give that hook the delete policy hook-succeeded")
            }));
            let pod = loss.ended_users.first();
            warnings.extend(pod.map(|pod| held_by(&pod.to_string(), id).hint("that pod has ended, so delete it")));
            data.extend(loss.data);
        }
        self.warnings.extend(warnings);
        self.side_effects.entry(set).or_default().data.extend(data);
    }
}

/// Kubernetes removes no claim while a pod mounts it, even one that has ended.
fn held_by(pod: &str, claim: &Id) -> Problem {
    Problem::new(format!("{pod} will keep {claim} terminating, so that the set cannot grow back")).code("claim-held")
}
