//! Readiness of a pod, and why it is not running.

use super::{Health, explain, is_true};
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
    let containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    let mut troubles = containers.filter(|container| container["ready"] != true).filter_map(|container| {
        let stopped = container["state"].get("terminated").filter(|it| it["exitCode"] != 0);
        let state = container["state"].get("waiting").or(stopped)?;
        let exit = state.get("exitCode").map(|code| format!("exit code {code}")).unwrap_or_default();
        let parts = [text(&state["reason"]), text(&state["message"]), &exit];
        let why: Vec<&str> = parts.into_iter().filter(|part| !part.is_empty()).collect();
        Some(format!("container {}: {}", text(&container["name"]), why.join(": ")))
    });
    let failing = || ["PodScheduled", "Ready"].into_iter().find(|name| pod.condition(name)["status"] == "False");
    troubles.next().or_else(|| status["reason"].as_str().map(str::to_owned)).or_else(|| Some(explain(pod, failing()?)))
}
