//! Readiness of a pod, and why it is not running.

use serde_json::Value;

use super::{Health, explain, is_true, join};
use crate::object::{Object, items, text};

pub fn pod(pod: &Object) -> Health {
    let why = || pod_trouble(pod).unwrap_or_else(|| explain(pod, "Ready"));
    match text(&pod["status"]["phase"]) {
        "Succeeded" => Health::Ready,
        "Failed" => Health::Failed(pod_trouble(pod).unwrap_or_else(|| "it has failed".to_owned())),
        _ if is_true(pod, "Ready") => Health::Ready,
        _ => Health::Pending(why()),
    }
}

/// The most telling thing that a pod's status says against it.
pub fn pod_trouble(pod: &Object) -> Option<String> {
    let status = &pod["status"];
    if status["phase"] == "Succeeded" {
        return None;
    }
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let mut troubles = containers.filter(|container| container["ready"] != true).filter_map(|container| {
        Some(format!("container {}: {}", text(&container["name"]), container_trouble(container)?))
    });
    let failing = || ["PodScheduled", "Ready"].into_iter().find(|name| pod.condition(name)["status"] == "False");
    troubles.next().or_else(|| status["reason"].as_str().map(str::to_owned)).or_else(|| Some(explain(pod, failing()?)))
}

fn container_trouble(container: &Value) -> Option<String> {
    let state = &container["state"];
    if let Some(exit) = state.get("terminated") {
        return (exit["exitCode"] != 0).then(|| describe_state(exit));
    }
    // CrashLoopBackOff does not say why the container exits, and between two crashes it is simply running.
    let last_exit = container["lastState"].get("terminated").map(|exit| format!("last exit: {}", describe_state(exit)));
    match (state.get("waiting").map(describe_state), last_exit) {
        (Some(waiting), Some(last_exit)) => Some(format!("{waiting}; {last_exit}")),
        (waiting, last_exit) => waiting.or(last_exit),
    }
}

fn describe_state(state: &Value) -> String {
    let exit = state.get("exitCode").map(|code| format!("exit code {code}")).unwrap_or_default();
    join([text(&state["reason"]), text(&state["message"]), &exit])
}
