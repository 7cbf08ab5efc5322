//! A pod's status, in the words of the scheduler and the kubelet.

use serde_json::{Value, json};

use super::container::{Container, Role, Run};
use super::pod::Pod;
use super::{items, now, text};

pub fn unschedulable(pod: &Value, why: &str) -> Value {
    let mut status = pod["status"].clone();
    set_condition(&mut status, "PodScheduled", Some(("Unschedulable", why.to_owned())));
    status
}

pub fn on_node(pod: &Pod) -> Value {
    let mut status = pod.object["status"].clone();
    let (init, main): (Vec<_>, Vec<_>) = pod.containers.iter().partition(|container| container.role != Role::Main);
    status["phase"] = match pod.result() {
        Some(0) => "Succeeded",
        Some(_) => "Failed",
        None if main.iter().any(|container| container.runs.is_empty()) => "Pending",
        None => "Running",
    }
    .into();
    if status["startTime"].is_null() {
        status["startTime"] = now().into();
    }
    if let Some(generation) = pod.object["metadata"].get("generation") {
        status["observedGeneration"] = generation.clone();
    }

    let names = |is_wanting: fn(&Container) -> bool| {
        let names: Vec<_> = pod.containers.iter().filter(|it| is_wanting(it)).map(Container::name).collect();
        (!names.is_empty()).then(|| format!("[{}]", names.join(" ")))
    };
    let incomplete = names(|it| it.role == Role::Init && !it.is_ready())
        .map(|names| ("ContainersNotInitialized", format!("containers with incomplete status: {names}")));
    let unready = match pod.result() {
        Some(0) => Some(("PodCompleted", String::new())),
        Some(_) => Some(("PodFailed", String::new())),
        None => names(|it| it.role != Role::Init && !it.is_ready())
            .map(|names| ("ContainersNotReady", format!("containers with unready status: {names}"))),
    };
    set_condition(&mut status, "PodScheduled", None);
    set_condition(&mut status, "Initialized", incomplete);
    set_condition(&mut status, "ContainersReady", unready.clone());
    set_condition(&mut status, "Ready", unready.or_else(|| closed_gate(&pod.object)));

    let first_reason = if init.is_empty() { "ContainerCreating" } else { "PodInitializing" };
    for (field, containers) in [("initContainerStatuses", init), ("containerStatuses", main)] {
        if !containers.is_empty() {
            status[field] = containers.into_iter().map(|it| container_status(it, first_reason)).collect();
        }
    }
    status
}

fn closed_gate(pod: &Value) -> Option<(&'static str, String)> {
    items(&pod["spec"]["readinessGates"]).iter().map(|gate| &gate["conditionType"]).find_map(|gate| {
        let why = match items(&pod["status"]["conditions"]).iter().find(|it| it["type"] == *gate) {
            Some(condition) if condition["status"] == "True" => return None,
            Some(it) => format!("the status of pod readiness gate {gate} is not \"True\", but {}", text(&it["status"])),
            None => format!("corresponding condition of pod readiness gate {gate} does not exist."),
        };
        Some(("ReadinessGatesNotReady", why))
    })
}

/// The condition is true unless there is a reason and a message against it.
fn set_condition(status: &mut Value, name: &str, against: Option<(&str, String)>) {
    let mut conditions = items(&status["conditions"]).to_vec();
    let at = conditions.iter().position(|it| it["type"] == name).unwrap_or_else(|| {
        conditions.push(Value::Null);
        conditions.len() - 1
    });
    let value = if against.is_some() { "False" } else { "True" };
    // Controllers count minReadySeconds from this time.
    let since =
        if conditions[at]["status"] == value { conditions[at]["lastTransitionTime"].take() } else { now().into() };
    conditions[at] = json!({"type": name, "status": value, "lastProbeTime": null, "lastTransitionTime": since});
    if let Some((reason, message)) = against {
        conditions[at]["reason"] = reason.into();
        if !message.is_empty() {
            conditions[at]["message"] = message.into();
        }
    }
    status["conditions"] = conditions.into();
}

fn container_status(container: &Container, first_reason: &str) -> Value {
    let state = match (&container.waiting, container.runs.last()) {
        (Some((reason, message)), _) => json!({"waiting": {"reason": reason, "message": message}}),
        (None, Some(run)) => run_state(run),
        (None, None) => json!({"waiting": {"reason": first_reason}}),
    };
    json!({
        "name": container.name(),
        "image": container.image(),
        "imageID": "",
        "ready": container.is_ready(),
        "started": container.running().is_some(),
        "restartCount": container.runs.len().saturating_sub(1),
        "state": state,
        "lastState": container.previous().map_or(json!({}), |at| run_state(&container.runs[at])),
    })
}

fn run_state(run: &Run) -> Value {
    let Some(exit) = &run.exit else { return json!({"running": {"startedAt": run.started}}) };
    json!({"terminated": {"exitCode": exit.code, "reason": exit.reason, "startedAt": run.started, "finishedAt": exit.time}})
}
