//! Tables of deletions, a file for each law. Each row gives the codes of its plan.

mod data;
mod mistakes;
mod takes;
mod unread;
mod uses;

use serde_json::json;

use super::world::*;
use crate::object::{Object, text};
use crate::plan::delete::Consent;
use crate::plan::{DeleteOptions, DeployOptions, Plan, Policy, Purpose};

/// A workload whose pods mount these ConfigMaps, Secrets and claims.
pub fn mounting(workload: Object, sources: &[&Object]) -> Object {
    let volume = |source: &&Object| match source.kind() {
        "ConfigMap" => json!({"configMap": {"name": source.name()}}),
        "Secret" => json!({"secret": {"secretName": source.name()}}),
        _ => json!({"persistentVolumeClaim": {"claimName": source.name()}}),
    };
    let pod = json!({"containers": [{"name": "main"}], "volumes": Vec::from_iter(sources.iter().map(volume))});
    let spec = if workload.kind() == "Pod" { pod } else { json!({"template": {"spec": pod}}) };
    with(workload, json!({"spec": spec}))
}

/// A pod with the ephemeral volume `scratch`.
pub fn with_scratch(pod: Object) -> Object {
    with(pod, json!({"spec": {"containers": [{"name": "main"}], "volumes": [{"name": "scratch", "ephemeral": {}}]}}))
}

pub fn bound(claim: Object) -> Object {
    let volume = format!("{}-{}", claim.namespace(), claim.name());
    with(claim, json!({"spec": {"volumeName": volume}}))
}

/// The volume that [`bound`] names.
pub fn volume_of(claim: &Object, policy: &str) -> Object {
    let reference = json!({"namespace": claim.namespace(), "name": claim.name()});
    let volume = config("PersistentVolume", text(&bound(claim.clone())["spec"]["volumeName"]));
    with(volume, json!({"spec": {"persistentVolumeReclaimPolicy": policy, "claimRef": reference}}))
}

fn claim(name: &str) -> Object {
    config("PersistentVolumeClaim", name)
}

fn user(kind: &str, name: &str, sources: &[&Object]) -> Object {
    mounting(config(kind, name), sources)
}

/// Makes the claims `data-NAME-0` and so on.
fn database(name: &str, sources: &[&Object]) -> Object {
    with(
        user("StatefulSet", name, sources),
        json!({"spec": {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    )
}

fn token_of(account: &str) -> Object {
    with(annotated(config("Secret", account), ACCOUNT, account), json!({"type": crate::object::secret::TOKEN_TYPE}))
}

/// The tag has deployed `ours`, and someone has made `others` by hand.
fn world(ours: &[&Object], others: &[&Object]) -> World {
    let mut world = World::default();
    ours.iter().fold(&mut world, |world, it| world.deployed(TAG, (*it).clone()));
    others.iter().fold(&mut world, |world, it| world.add((*it).clone()));
    world
}

fn consenting(targets: &[&str]) -> Policy {
    let targets = targets.iter().map(|target| target.parse().unwrap()).collect();
    Policy { consent: Consent { targets, ..Consent::default() }, ..tagged() }
}

impl World {
    /// Each of `chain` controls the next.
    fn chain(&mut self, chain: &[&Object]) -> &mut Self {
        chain.windows(2).fold(self, |world, pair| world.own(pair[0], pair[1], true))
    }

    /// An update to `input` that is meant as it is.
    fn prune_with(&self, input: &[&Object], policy: Policy) -> Plan {
        let options = DeployOptions { allow_empty: true, allow_data_loss: true, ..DeployOptions::default() };
        let input = Vec::from_iter(input.iter().copied().cloned());
        self.plan(request(Purpose::Deploy { options, previous: Vec::new() }, &input, policy))
    }

    fn prune(&self, input: &[&Object]) -> String {
        codes(&self.prune_with(input, tagged()))
    }

    fn uninstall(&self, options: DeleteOptions, policy: Policy) -> Plan {
        self.plan(request(Purpose::Delete { options, named: None }, &[], policy))
    }

    /// Carries out the plan's notes and deletions, and none of the cascade.
    fn after(&self, plan: &Plan) -> Self {
        let mut world = self.clone();
        world.objects.retain(|object| plan.deletions().all(|it| it.id != object.id()));
        for note in &plan.notes {
            let live = world.objects.iter_mut().find(|it| it.id() == note.id).unwrap();
            *live = note.written_on(live).unwrap();
        }
        world
    }
}

/// What goes, what is spared and why, and the codes of the errors. `!` marks a loss of data.
fn codes(plan: &Plan) -> String {
    let has_data = |id| plan.side_effects.get(id).is_some_and(|effects| !effects.data.is_empty());
    let mut parts =
        Vec::from_iter(plan.deletions().map(|it| format!("-{}{}", it.id, if has_data(&it.id) { "!" } else { "" })));
    parts.sort();
    parts.extend(plan.spared.iter().map(|it| format!("{}: {}", it.candidate.id, it.reason.code.name())));
    parts.extend(plan.refusals.iter().map(|it| format!("refused: {}", it.code.unwrap_or(&it.what))));
    parts.extend(plan.failures.iter().map(|it| format!("fails: {}", it.code.unwrap_or(&it.what))));
    parts.join(", ").replace("home/", "").replace("PersistentVolumeClaim", "PVC").replace("PersistentVolume", "PV")
}
