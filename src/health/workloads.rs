//! Readiness of the kinds that run pods.

use serde_json::Value;

use super::{Health, explain, is_true};
use crate::object::Object;

pub fn deployment(object: &Object) -> Health {
    if object.condition("Progressing")["reason"] == "ProgressDeadlineExceeded" {
        return Health::Failed(explain(object, "Progressing"));
    }
    let counts = [("updatedReplicas", "updated"), ("readyReplicas", "ready"), ("availableReplicas", "available")];
    let unavailable = || (object.condition("Available")["status"] == "False").then(|| explain(object, "Available"));
    health(shortfall(object, replicas(object), &counts).or_else(|| surplus(object)).or_else(unavailable))
}

pub fn stateful_set(object: &Object) -> Health {
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    let partition = count(&strategy["rollingUpdate"]["partition"]);
    // With OnDelete, pods are only updated when someone deletes them.
    let to_update = if strategy["type"] == "OnDelete" { 0 } else { replicas(object).saturating_sub(partition) };
    let is_rolling = to_update > 0 && partition == 0 && status["currentRevision"] != status["updateRevision"];
    health(
        shortfall(object, to_update, &[("updatedReplicas", "updated")])
            .or_else(|| shortfall(object, replicas(object), &[("readyReplicas", "ready")]))
            .or_else(|| surplus(object))
            .or_else(|| is_rolling.then(|| "the new revision is not current yet".to_owned())),
    )
}

pub fn daemon_set(object: &Object) -> Health {
    let counts = [("updatedNumberScheduled", "updated"), ("numberReady", "ready"), ("numberAvailable", "available")];
    let skip = usize::from(object["spec"]["updateStrategy"]["type"] == "OnDelete");
    health(shortfall(object, count(&object["status"]["desiredNumberScheduled"]), &counts[skip..]))
}

pub fn replica_set(object: &Object) -> Health {
    let counts = [("readyReplicas", "ready"), ("availableReplicas", "available")];
    health(shortfall(object, replicas(object), &counts).or_else(|| surplus(object)))
}

pub fn job(object: &Object) -> Health {
    if is_true(object, "Failed") {
        Health::Failed(explain(object, "Failed"))
    } else if is_true(object, "Complete") || object["spec"]["suspend"] == true {
        Health::Ready
    } else {
        Health::pending("it has not completed")
    }
}

fn health(obstacle: Option<String>) -> Health {
    obstacle.map_or(Health::Ready, Health::Pending)
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or(0)
}

fn replicas(object: &Object) -> u64 {
    object["spec"]["replicas"].as_u64().unwrap_or(1)
}

fn shortfall(object: &Object, wanted: u64, counts: &[(&str, &str)]) -> Option<String> {
    let status = &object["status"];
    if count(&status["observedGeneration"]) == 0 {
        return Some("its controller has not seen it yet".to_owned());
    }
    let (field, state) = counts.iter().find(|(field, _)| count(&status[field]) < wanted)?;
    let cause = is_true(object, "ReplicaFailure").then(|| format!(" ({})", explain(object, "ReplicaFailure")));
    Some(format!("{} of {wanted} replicas are {state}{}", count(&status[field]), cause.unwrap_or_default()))
}

fn surplus(object: &Object) -> Option<String> {
    let extra = count(&object["status"]["replicas"]).saturating_sub(replicas(object));
    (extra > 0).then(|| format!("{extra} old replicas are still running"))
}
