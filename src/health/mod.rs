//! Whether an object is ready, by the conventions of Kubernetes' kstatus.

mod pods;
mod property;
mod workloads;

pub use pods::pod_trouble;
pub use property::Property;

use crate::object::{Id, Object, items, text};

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    Ready,
    Pending(String),
    /// Waiting longer will not help.
    Failed(String),
}

impl Health {
    fn pending(why: impl Into<String>) -> Self {
        Self::Pending(why.into())
    }

    pub fn why(&self) -> &str {
        match self {
            Self::Ready => "ready",
            Self::Pending(why) | Self::Failed(why) => why,
        }
    }
}

/// How one of a tag's objects is doing.
pub struct Standing {
    pub id: Id,
    pub api_version: String,
    /// `None` if the latest release has the object and the cluster does not.
    pub health: Option<Health>,
    pub has_drifted: bool,
}

pub fn of(object: &Object) -> Health {
    if object.is_terminating() {
        return Health::pending("it is being deleted");
    }
    if is_stale(object, &object["status"]) {
        return Health::pending("its controller has not seen the latest change");
    }
    match (object.group(), object.kind()) {
        ("apps", "Deployment") => workloads::deployment(object),
        ("apps", "StatefulSet") => workloads::stateful_set(object),
        ("apps", "DaemonSet") => workloads::daemon_set(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => workloads::replica_set(object),
        ("batch", "Job") => workloads::job(object),
        ("", "Pod") => pods::pod(object),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Service") => service(object),
        ("apiregistration.k8s.io", "APIService") => once_true(object, "Available"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        _ => by_conditions(object),
    }
}

/// Whether a status or a condition describes an earlier generation.
fn is_stale(object: &Object, report: &serde_json::Value) -> bool {
    let generations = report["observedGeneration"].as_i64().zip(object["metadata"]["generation"].as_i64());
    generations.is_some_and(|(observed, current)| observed < current)
}

/// A condition's reason and message.
fn explain(object: &Object, name: &str) -> String {
    let condition = object.condition(name);
    let state = format!("{name} is {}", condition["status"].as_str().unwrap_or("not reported yet"));
    let parts = [&state, text(&condition["reason"]), text(&condition["message"])];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")
}

fn is_true(object: &Object, name: &str) -> bool {
    object.condition(name)["status"] == "True"
}

fn once_true(object: &Object, name: &str) -> Health {
    if is_true(object, name) { Health::Ready } else { Health::Pending(explain(object, name)) }
}

fn by_conditions(object: &Object) -> Health {
    if ["Stalled", "Ready"].iter().any(|name| is_stale(object, object.condition(name))) {
        Health::pending("its controller has not seen the latest change")
    } else if is_true(object, "Stalled") {
        Health::Failed(explain(object, "Stalled"))
    } else if is_true(object, "Reconciling") {
        Health::Pending(explain(object, "Reconciling"))
    } else if object.condition("Ready").is_null() {
        Health::Ready
    } else {
        once_true(object, "Ready")
    }
}

fn definition(crd: &Object) -> Health {
    match crd.condition("NamesAccepted")["status"] == "False" {
        true => Health::Failed(explain(crd, "NamesAccepted")),
        false => once_true(crd, "Established"),
    }
}

fn claim(claim: &Object) -> Health {
    match text(&claim["status"]["phase"]) {
        "Bound" => Health::Ready,
        "Lost" => Health::Failed("its volume is lost".to_owned()),
        _ => Health::pending("it is not bound to a volume"),
    }
}

fn service(service: &Object) -> Health {
    match service["spec"]["type"] == "LoadBalancer" && items(&service["status"]["loadBalancer"]["ingress"]).is_empty() {
        true => Health::pending("its load balancer has no address"),
        false => Health::Ready,
    }
}

#[cfg(test)]
mod tests;
