//! Readiness of a pod, and why it is not running.

use serde_json::Value;

use super::{Health, explain, is_true, join, without_numbers};
use crate::object::{Object, items, pod::containers, text};

/// A longer termination message is the end of the log, and may start in the middle of a Secret's value.
const MESSAGE_BYTES: usize = 1024;

/// One thing that a pod's status says against it.
#[derive(Debug, Default)]
pub struct Trouble {
    /// The same for pods that suffer alike, and through all the states of a crash loop.
    pub key: String,
    /// In Kubernetes' own terms, which cannot hold a Secret's value.
    pub summary: String,
    /// Free text from the node.
    pub message: String,
    /// The container's termination message.
    pub last_words: String,
    /// A healthy pod goes through this too.
    pub is_routine: bool,
    pub crash: Option<Crash>,
}

/// Where the log of a container's failed run is.
#[derive(Clone, Debug, PartialEq)]
pub struct Crash {
    pub container: String,
    pub is_previous: bool,
}

pub fn pod(pod: &Object) -> Health {
    let why = || troubles(pod).into_iter().next().map(|trouble| trouble.summary);
    match text(&pod["status"]["phase"]) {
        "Succeeded" => Health::Ready,
        "Failed" => Health::Failed(why().unwrap_or_else(|| "its phase is Failed".to_owned())),
        _ if is_true(pod, "Ready") => Health::Ready,
        _ => Health::Pending(why().unwrap_or_else(|| explain(pod, "Ready"))),
    }
}

/// The status of each container, and whether it is an init container. Those come first.
pub fn statuses(pod: &Object) -> impl Iterator<Item = (&Value, bool)> {
    let listed = |field, is_init| items(&pod["status"][field]).iter().map(move |status| (status, is_init));
    listed("initContainerStatuses", true).chain(listed("containerStatuses", false))
}

/// All that is really wrong with a pod, or else the routine step that it is at.
pub fn troubles(pod: &Object) -> Vec<Trouble> {
    let status = &pod["status"];
    let plain =
        |summary: String, is_routine| Trouble { key: summary.clone(), summary, is_routine, ..Trouble::default() };
    if status["phase"] == "Succeeded" {
        return Vec::new();
    }
    // A workload's pod that is told to stop exits with a code that says nothing.
    if pod.is_terminating() && (pod.controller().is_some() || status["phase"] != "Failed") {
        return vec![plain("it is terminating".to_owned(), true)];
    }
    let of_pod = status["reason"].as_str().map(|reason| plain(reason.to_owned(), false));
    let of_pod = of_pod.map(|trouble| Trouble { message: text(&status["message"]).to_owned(), ..trouble });
    let unscheduled = (pod.condition("PodScheduled")["status"] == "False").then(|| {
        let (reason, message) = ["reason", "message"].map(|it| text(&pod.condition("PodScheduled")[it])).into();
        let trouble = plain(join(["it is not scheduled", reason]), false);
        Trouble { key: without_numbers(&message.replace(pod.name(), "")), message: message.to_owned(), ..trouble }
    });
    let unready = statuses(pod).filter(|(container, _)| container["ready"] != true);
    let of_containers = unready.filter_map(|(container, is_init)| container_trouble(pod, container, is_init));
    let (routine, real): (Vec<_>, Vec<_>) =
        of_pod.into_iter().chain(unscheduled).chain(of_containers).partition(|trouble| trouble.is_routine);
    let gated = || (pod.condition("Ready")["status"] == "False").then(|| plain(explain(pod, "Ready"), true));
    if real.is_empty() { routine.into_iter().next().or_else(gated).into_iter().collect() } else { real }
}

fn container_trouble(pod: &Object, container: &Value, is_init: bool) -> Option<Trouble> {
    let (name, state) = (text(&container["name"]), &container["state"]);
    let subject = format!("{}container {name}", if is_init { "init " } else { "" });
    let reason = text(&state["waiting"]["reason"]);
    let is_starting = matches!(reason, "ContainerCreating" | "PodInitializing");
    let last_exit = container["lastState"].get("terminated");
    if !is_starting && !reason.is_empty() && (reason != "CrashLoopBackOff" || last_exit.is_none()) {
        // A pull that keeps failing alternates between these two.
        let key = format!("{subject}: {}", reason.replace("ErrImagePull", "ImagePullBackOff"));
        let message = text(&state["waiting"]["message"]).to_owned();
        return Some(Trouble { key, summary: join([&subject, reason]), message, ..Trouble::default() });
    }
    let restarts = container["restartCount"].as_u64().unwrap_or(0);
    let is_meant_to_end = is_init || pod["spec"]["restartPolicy"] != "Always";
    let exit = match (state.get("terminated"), last_exit) {
        // Only a container that should keep running is at fault for ending well.
        (Some(exit), _) if exit["exitCode"] == 0 && is_meant_to_end => {
            return None;
        }
        (Some(exit), _) | (None, Some(exit)) => exit,
        (None, None) => {
            let running = if is_meant_to_end { "it is still running" } else { "it is running, and not ready" };
            let summary = join([&subject, if is_starting { reason } else { running }]);
            return Some(Trouble { key: summary.clone(), summary, is_routine: true, ..Trouble::default() });
        }
    };
    let key = join([&subject, text(&exit["reason"]), &format!("exit code {}", exit["exitCode"])]);
    let limit = containers(&pod["spec"]).find(|it| it["name"] == name).map(|it| &it["resources"]["limits"]["memory"]);
    let notes = [
        limit.and_then(Value::as_str).filter(|_| exit["reason"] == "OOMKilled").map(|it| format!("memory limit {it}")),
        (restarts > 0).then(|| format!("{restarts} restart{}", if restarts == 1 { "" } else { "s" })),
        (reason == "CrashLoopBackOff").then(|| reason.to_owned()),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let said = Some(text(&exit["message"]).trim()).filter(|it| it.len() <= MESSAGE_BYTES && !it.contains('\n'));
    let said = said.unwrap_or_default().to_owned();
    let has_run = !matches!(text(&exit["reason"]), "StartError" | "ContainerCannotRun" | "ContainerStatusUnknown");
    let (message, last_words) = if has_run { (String::new(), said) } else { (said, String::new()) };
    Some(Trouble {
        summary: if notes.is_empty() { key.clone() } else { format!("{key} ({notes})") },
        key,
        message,
        last_words,
        is_routine: false,
        crash: has_run.then(|| Crash { container: name.to_owned(), is_previous: state.get("terminated").is_none() }),
    })
}
