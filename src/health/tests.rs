//! Each kind's readiness rule, by example.

use serde_json::{Value, json};

use super::*;

fn state(api_version: &str, kind: &str, spec: Value, status: Value) -> &'static str {
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
    match of(&Object(object)) {
        Health::Ready => "ready",
        Health::Pending(_) => "pending",
        Health::Failed(_) => "failed",
    }
}

fn with(mut base: Value, patch: Value) -> Value {
    json_patch::merge(&mut base, &patch);
    base
}

fn condition(name: &str, status: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status}]})
}

#[test]
fn a_deployment_is_ready_when_every_replica_of_this_generation_is() {
    let ready = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2});
    let state = |patch| state("apps/v1", "Deployment", json!({"replicas": 2}), with(ready.clone(), patch));
    assert_eq!(state(json!({})), "ready");
    for patch in [
        json!({"observedGeneration": 1}),
        json!({"observedGeneration": null}),
        json!({"updatedReplicas": 1}),
        json!({"replicas": 3}),
    ] {
        assert_eq!(state(patch), "pending");
    }
    let expired = json!({"conditions": [{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]});
    assert_eq!(state(expired.clone()), "failed");
    assert_eq!(state(with(expired, json!({"observedGeneration": 1}))), "pending");
}

#[test]
fn a_stateful_set_honours_its_update_strategy() {
    let half = json!({"observedGeneration": 2, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 1, "currentRevision": "a", "updateRevision": "b"});
    let state =
        |strategy| state("apps/v1", "StatefulSet", json!({"replicas": 2, "updateStrategy": strategy}), half.clone());
    assert_eq!(state(json!({})), "pending");
    assert_eq!(state(json!({"rollingUpdate": {"partition": 1}})), "ready");
    assert_eq!(state(json!({"type": "OnDelete"})), "ready");
}

#[test]
fn other_kinds_follow_their_own_status() {
    let daemons =
        json!({"observedGeneration": 2, "desiredNumberScheduled": 1, "updatedNumberScheduled": 1, "numberReady": 1});
    for (api_version, kind, status, expected) in [
        ("apps/v1", "DaemonSet", daemons.clone(), "pending"),
        ("apps/v1", "DaemonSet", with(daemons, json!({"numberAvailable": 1})), "ready"),
        ("batch/v1", "Job", json!({"active": 1}), "pending"),
        ("batch/v1", "Job", condition("Complete", "True"), "ready"),
        ("batch/v1", "Job", condition("Failed", "True"), "failed"),
        ("v1", "Pod", condition("Ready", "False"), "pending"),
        ("v1", "Pod", condition("Ready", "True"), "ready"),
        ("v1", "Pod", json!({"phase": "Failed"}), "failed"),
        ("v1", "PersistentVolumeClaim", json!({"phase": "Pending"}), "pending"),
        ("v1", "PersistentVolumeClaim", json!({"phase": "Bound"}), "ready"),
        ("apiregistration.k8s.io/v1", "APIService", condition("Available", "False"), "pending"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", condition("NamesAccepted", "False"), "failed"),
        ("a.test/v1", "A", Value::Null, "ready"),
        ("a.test/v1", "A", condition("Ready", "Unknown"), "pending"),
        ("a.test/v1", "A", condition("Reconciling", "True"), "pending"),
        ("a.test/v1", "A", condition("Stalled", "True"), "failed"),
        (
            "a.test/v1",
            "A",
            json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]}),
            "pending",
        ),
        ("a.test/v1", "A", json!({"conditions": "odd", "observedGeneration": "odd"}), "ready"),
    ] {
        assert_eq!(state(api_version, kind, json!({}), status.clone()), expected, "{kind} {status}");
    }
    assert_eq!(state("v1", "Service", json!({"type": "LoadBalancer"}), json!({})), "pending");
}

#[test]
fn a_property_reads_fields_indexes_and_filters() {
    let object = json!({"status": {"a.b": true, "n": 3, "list": [{"type": "Up", "status": "True"}]}});
    let holds = |pair| Property::parse(pair).unwrap().holds(&object);
    assert!(holds(".status.n=3") && holds(".status['a.b']=true") && holds(".status.list[0].type=Up"));
    assert!(holds(r#".status.list[?(@.type=="Up")].status=True"#));
    assert!(!holds(".status.n=4") && !holds(".status.none=3"));
    for malformed in ["status.n=3", ".status.n", "=3", ".a..b=1", ".a[x]=1", ".a[=1"] {
        assert_eq!(Property::parse(malformed), None, "{malformed}");
    }
}
