//! Claims that a pod owns, and that so go along with its workload.

use std::collections::BTreeSet;

use super::{Dependents, Surroundings, keep_reason};
use crate::object::{Id, Object, kinds, pod, text};
use crate::plan::{Candidate, Facts};

/// Controllers shorten a longer name of a workload when they name its pods.
const KEPT_OF_A_NAME: usize = 50;

/// The claims that may go along with a workload by way of its pods, which are not listed unless there are any.
pub fn claims_of_pods<'a>(candidates: &[&Candidate], index: &Dependents, around: &'a Surroundings) -> Vec<&'a Object> {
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
    let mut pods = claim.owners().iter().filter(|owner| owner["kind"] == "Pod");
    claim.namespace() == object.namespace() && pods.any(|pod| may_be_pod_of(text(&pod["name"]), &object.id()))
}

/// Between a workload's name and the last part of its pod's stand only a Deployment's hash, or a Job's index.
fn may_be_pod_of(pod: &str, workload: &Id) -> bool {
    let prefix = String::from_iter(workload.name.chars().chain(['-']).take(KEPT_OF_A_NAME));
    let Some(rest) = pod.strip_prefix(&prefix).filter(|_| kinds::makes_pods(workload)) else { return false };
    let mut between = rest.rsplit('-').skip(1);
    match () {
        // A run that is started by hand has a name of the user's choosing.
        () if workload.is("batch", "CronJob") || workload.name.len() >= KEPT_OF_A_NAME => true,
        () if workload.is("apps", "Deployment") => between.count() <= 1,
        () => between.all(|part| part.parse::<u64>().is_ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_may_be_of_each_workload_that_could_have_named_it() {
        let long = "a".repeat(60);
        for (group, kind, name, pod, expected) in [
            ("apps", "Deployment", "app", "app-5d4f8c7b9-x2k7p", true),
            ("apps", "Deployment", "app", "app-db-5d4f8c7b9-x2k7p", false),
            ("apps", "Deployment", &long, &format!("{}x2k7p", &long[..58]), true),
            ("apps", "StatefulSet", "app-db", "app-db-0", true),
            ("apps", "StatefulSet", "app", "app-db-0", false),
            ("apps", "DaemonSet", "app", "apple-x2k7p", false),
            ("batch", "Job", "app", "app-3-x2k7p", true),
            ("batch", "Job", "app", "app-5d4f8c7b9-x2k7p", false),
            ("batch", "CronJob", "app", "app-29011200-3-x2k7p", true),
            ("batch", "CronJob", "app", "app-manual-x2k7p", true),
            ("", "ConfigMap", "app", "app-x2k7p", false),
        ] {
            assert_eq!(may_be_pod_of(pod, &Id::new(group, kind, "default", name)), expected, "{pod} of {kind} {name}");
        }
    }
}
