//! Readiness of the kinds that run pods.

use serde_json::Value;

use super::{Health, explain, is_stale, is_true};
use crate::object::{Object, text};

pub fn deployment(earlier: &Object, object: &Object) -> Health {
    let is_late = object.condition("Progressing")["reason"] == "ProgressDeadlineExceeded";
    if is_late && !has_inherited_its_lateness(earlier, object) {
        return Health::Failed(explain(object, "Progressing"));
    }
    let counts = [("updatedReplicas", "updated"), ("readyReplicas", "ready"), ("availableReplicas", "available")];
    let unavailable = || (object.condition("Available")["status"] == "False").then(|| explain(object, "Available"));
    let obstacle = shortfall(object, replicas(object), &counts).or_else(|| surplus(object)).or_else(unavailable);
    health(obstacle.map(|why| if object["spec"]["paused"] == true { format!("it is paused, and {why}") } else { why }))
}

/// The controller keeps an exceeded deadline until it creates a ReplicaSet or sees progress. So the condition outlives
/// its rollout while Recreate waits for the old pods, while a pause lasts, and on a return to an earlier template.
fn has_inherited_its_lateness(earlier: &Object, object: &Object) -> bool {
    let progress = object.condition("Progressing");
    let predates_the_spec = is_stale(earlier, &earlier["status"]) && earlier.condition("Progressing") == progress;
    // A ReplicaSet that is late has pods, or reports why it has none. If the current one does neither, the condition
    // is about another.
    let is_about_another_set = text(&progress["message"]).starts_with("ReplicaSet ")
        && count(&object["status"]["updatedReplicas"]) == 0
        && !is_true(object, "ReplicaFailure");
    predates_the_spec || is_about_another_set
}

pub fn stateful_set(object: &Object) -> Health {
    let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
    let partition = count(&strategy["rollingUpdate"]["partition"]);
    // With OnDelete, pods are only updated when someone deletes them.
    let to_update = if strategy["type"] == "OnDelete" { 0 } else { replicas(object).saturating_sub(partition) };
    let is_rolling = to_update > 0 && partition == 0 && status["currentRevision"] != status["updateRevision"];
    // Without minReadySeconds the two counts are the same, and older servers report only the first.
    let counts = [("readyReplicas", "ready"), ("availableReplicas", "available")];
    let counts = if count(&object["spec"]["minReadySeconds"]) > 0 { &counts[..] } else { &counts[..1] };
    health(
        shortfall(object, to_update, &[("updatedReplicas", "updated")])
            .or_else(|| shortfall(object, replicas(object), counts))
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
    } else if let Some(outcome) = ["FailureTarget", "SuccessCriteriaMet"].iter().find(|it| is_true(object, it)) {
        // The outcome is settled, but whatever follows the Job must not run beside its pods.
        Health::Pending(format!("its last pods are being stopped: {}", explain(object, outcome)))
    } else {
        let [succeeded, failed] = ["succeeded", "failed"].map(|field| count(&object["status"][field]));
        Health::Pending(match (count(&object["spec"]["completions"]), failed) {
            (0 | 1, 0) => "it has not completed".to_owned(),
            (0 | 1, _) => format!("it has not completed: {failed} of its pods failed"),
            (wanted, _) => {
                format!("it has not completed: {succeeded} of {wanted} pods have succeeded, {failed} failed")
            }
        })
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
    let cause = match count(&object["spec"]["minReadySeconds"]) {
        _ if is_true(object, "ReplicaFailure") => format!(" ({})", explain(object, "ReplicaFailure")),
        seconds @ 1.. if *state == "available" => format!(" (minReadySeconds is {seconds})"),
        _ => String::new(),
    };
    Some(format!("{} of {wanted} replicas are {state}{cause}", count(&status[field])))
}

fn surplus(object: &Object) -> Option<String> {
    let extra = count(&object["status"]["replicas"]).saturating_sub(replicas(object));
    (extra > 0).then(|| format!("{extra} old replicas are still running"))
}
