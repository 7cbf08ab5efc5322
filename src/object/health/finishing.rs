//! Whether a Job or a Pod has run to its end, and where the logs of its runs are.

use serde_json::Value;

use super::{Health, is_true, pods, scene, workloads};
use crate::object::{Object, text};

/// Unlike readiness, this holds of an object that is being deleted, as a Job with a TTL soon is.
pub fn finished(object: &Object) -> Health {
    let (health, is_done) = match (object.group(), object.kind()) {
        ("batch", "Job") => (workloads::job(object), is_true(object, "Complete")),
        ("", "Pod") => (pods::pod(object), object["status"]["phase"] == "Succeeded"),
        _ => return Health::Ready,
    };
    match health {
        Health::Ready if is_done => Health::Ready,
        Health::Failed(why) => Health::Failed(why),
        _ if object.is_terminating() => Health::pending("it is being deleted"),
        Health::Ready if object.id().is_job() => Health::pending("it is suspended"),
        Health::Ready => Health::pending("it is still running"),
        pending => pending,
    }
}

/// One start of one container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Attempt {
    pub pod_uid: String,
    pub container: String,
    /// How many starts came before it.
    pub number: u64,
}

/// Every attempt that has started in these pods, in the order in which they did.
pub fn attempts<'a>(pods: impl IntoIterator<Item = &'a Object>) -> Vec<Attempt> {
    let mut pods: Vec<&Object> = pods.into_iter().collect();
    // Times are whole seconds, and within one a retry follows the pod that failed.
    pods.sort_by_key(|pod| (scene::created(pod), pod["status"]["phase"] != "Failed", pod.name()));
    let mut attempts = Vec::new();
    for pod in pods {
        for (status, _) in pods::statuses(pod) {
            let has_started = status["state"]["waiting"].is_null() || status["lastState"]["terminated"].is_object();
            // Only the last two logs are kept. One more stands for all that are gone.
            let numbers = (restarts(status).saturating_sub(2)..=restarts(status)).filter(|_| has_started);
            let (pod_uid, container) = (pod.uid(), text(&status["name"]));
            attempts.extend(numbers.map(|number| Attempt {
                pod_uid: pod_uid.into(),
                container: container.into(),
                number,
            }));
        }
    }
    attempts
}

fn restarts(status: &Value) -> u64 {
    status["restartCount"].as_u64().unwrap_or(0)
}

impl Attempt {
    fn status<'a>(&self, pod: &'a Object) -> &'a Value {
        pods::statuses(pod).map(|(status, _)| status).find(|it| it["name"] == *self.container).unwrap_or(&Value::Null)
    }

    pub fn has_ended(&self, pod: &Object) -> bool {
        let status = self.status(pod);
        restarts(status) > self.number || status["state"]["running"].is_null()
    }

    /// Whether its log is the container's previous one. `None` if the node no longer serves it.
    pub fn is_previous(&self, pod: &Object) -> Option<bool> {
        let status = self.status(pod);
        // While a container waits to start again, its current and its previous log are the same.
        match (restarts(status).saturating_sub(self.number), status["state"]["waiting"].is_object()) {
            (0, is_waiting) => Some(is_waiting),
            (1, false) => Some(true),
            _ => None,
        }
    }

    /// Whether a request for its log that was made between these two states of the pod got the right one.
    pub fn stayed_put(&self, before: &Object, after: &Object) -> bool {
        let has_restarted = restarts(self.status(before)) != restarts(self.status(after));
        match self.is_previous(before) {
            Some(true) => self.is_previous(after) == Some(true),
            _ => !has_restarted,
        }
    }

    pub fn describe(&self, pod: &Object) -> String {
        let again =
            if self.number > 0 { format!(", attempt {}", self.number.saturating_add(1)) } else { String::new() };
        format!("pod {}, container {}{again}", pod.name(), self.container)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_complete_job_and_a_succeeded_pod_are_finished() {
        let state = |kind, deleted: Option<&str>, spec, status| {
            let (version, metadata) =
                (if kind == "Job" { "batch/v1" } else { "v1" }, json!({"deletionTimestamp": deleted}));
            finished(&Object(
                json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec, "status": status}),
            ))
        };
        let with = |name| json!({"phase": "Running", "conditions": [{"type": name, "status": "True"}]});
        assert_eq!(state("Job", None, json!({"suspend": true}), json!({})), Health::pending("it is suspended"));
        assert_eq!(state("Pod", None, json!({}), with("Ready")), Health::pending("it is still running"));
        assert_eq!(state("Job", Some("now"), json!({}), json!({})), Health::pending("it is being deleted"));
        for deleted in [None, Some("now")] {
            assert_eq!(state("Job", deleted, json!({}), with("Complete")), Health::Ready);
            assert_eq!(state("Pod", deleted, json!({}), json!({"phase": "Succeeded"})), Health::Ready);
            assert!(matches!(state("Job", deleted, json!({}), with("Failed")), Health::Failed(_)));
            assert!(matches!(state("Pod", deleted, json!({}), json!({"phase": "Failed"})), Health::Failed(_)));
        }
    }

    #[test]
    fn an_attempts_log_is_found_until_the_node_drops_it() {
        let pod = |restarts: u64, state: &str| {
            let main = json!({"name": "main", "restartCount": restarts, "state": {state: {}}, "lastState": {"terminated": {}}});
            let later = json!({"name": "later", "state": {"waiting": {}}});
            Object(json!({"status": {"initContainerStatuses": [main], "containerStatuses": [later]}}))
        };
        let places = |pod: Object| {
            attempts([&pod]).iter().map(|it| (it.number, it.is_previous(&pod), it.has_ended(&pod))).collect::<Vec<_>>()
        };
        assert_eq!(places(pod(0, "running")), [(0, Some(false), false)]);
        assert_eq!(places(pod(1, "terminated")), [(0, Some(true), true), (1, Some(false), true)]);
        assert_eq!(places(pod(1, "waiting")), [(0, None, true), (1, Some(true), true)]);
        assert_eq!(places(pod(9, "running")), [(7, None, true), (8, Some(true), true), (9, Some(false), false)]);
    }
}
