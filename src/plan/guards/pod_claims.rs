//! Claims that a pod owns, and that so go along with its workload.

use std::collections::BTreeSet;

use super::{Dependents, Surroundings, keep_reason};
use crate::object::{Object, kinds, pod, text};
use crate::plan::{Candidate, Facts};

/// Controllers shorten a longer name of a workload when they name its pods.
const KEPT_OF_A_NAME: usize = 50;

/// The claims that may go along with a workload by way of its pods, which are not listed unless there are any.
pub fn claims_of_pods<'a>(candidates: &[&Candidate], around: &'a Surroundings) -> Vec<&'a Object> {
    let index = Dependents::new(around, []);
    let doomed = candidates.iter().flat_map(|it| index.all(&it.object).into_iter().chain([&it.object]));
    let homes: BTreeSet<&str> = doomed.filter(|it| kinds::is_workload(&it.id())).map(Object::namespace).collect();
    let claims = around.dependents.iter().filter(|it| it.id().is_claim() && homes.contains(it.namespace()));
    claims.filter(|it| it.owners().iter().any(|owner| owner["kind"] == "Pod")).collect()
}

/// An ephemeral volume goes with every rollout, so it is no reason to keep the workload, unless it is marked.
pub fn owns_lasting_claim(pod: &Object, claims: &[&Object], facts: &Facts) -> bool {
    let is_scratch = |claim: &Object| pod::ephemeral_claims(pod).any(|id| id == claim.id());
    let mut owned = claims.iter().filter(|claim| claim.owner_uids().any(|uid| uid == pod.uid()));
    owned.any(|claim| !is_scratch(claim) || keep_reason(claim, facts).is_some())
}

/// The same for one claim, where its pod may not be read. Kubernetes names an ephemeral volume's claim after the pod.
pub fn seems_lasting(claim: &Object, facts: &Facts) -> bool {
    let is_scratch =
        claim.controller().is_some_and(|pod| claim.name().starts_with(&format!("{}-", text(&pod["name"]))));
    !is_scratch || keep_reason(claim, facts).is_some()
}

/// Whether the pod that owns `claim` can be one of `object`, going by their names.
pub fn may_go_with(claim: &Object, object: &Object) -> bool {
    let prefix = || String::from_iter(object.name().chars().chain(['-']).take(KEPT_OF_A_NAME));
    claim.namespace() == object.namespace()
        && kinds::makes_pods(&object.id())
        && claim.owners().iter().any(|owner| owner["kind"] == "Pod" && text(&owner["name"]).starts_with(&prefix()))
}
