//! Each kind's readiness rule, by example.

use serde_json::{Value, json};

use super::*;

fn state(api_version: &str, kind: &str, spec: Value, status: Value) -> &'static str {
    let object =
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status});
    word(of(&Object(object)))
}

fn word(health: Health) -> &'static str {
    match health {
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

fn late_deployment(observed: u32, updated: u32, condition: Value) -> Object {
    let late = json!({"type": "Progressing", "reason": "ProgressDeadlineExceeded", "message": "ReplicaSet \"a-1\" has timed out progressing."});
    let status = json!({"observedGeneration": observed, "replicas": 2, "updatedReplicas": updated, "conditions": [with(late, condition)]});
    Object(json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"generation": 2}, "status": status}))
}

#[test]
fn an_exceeded_deadline_counts_only_against_the_rollout_that_exceeded_it() {
    let since = |earlier: &Object, now: &Object| given(Known { earlier: Some(earlier), ..Known::default() }, now);
    let is_failed = |health| matches!(health, Health::Failed(_));
    assert!(!is_failed(of(&late_deployment(2, 0, json!({})))));
    assert!(is_failed(of(&late_deployment(2, 0, json!({"message": "Deployment \"a\" has timed out progressing."})))));
    let mut without_pods = late_deployment(2, 0, json!({}));
    without_pods.0["status"]["conditions"]
        .as_array_mut()
        .unwrap()
        .push(json!({"type": "ReplicaFailure", "status": "True"}));
    assert!(is_failed(of(&without_pods)));

    let (written, seen) = (late_deployment(1, 1, json!({})), late_deployment(2, 1, json!({})));
    assert!(is_failed(of(&seen)) && is_failed(since(&seen, &seen)));
    assert!(!is_failed(since(&written, &seen)));
    assert!(is_failed(since(&written, &late_deployment(2, 1, json!({"lastUpdateTime": "later"})))));
}

#[test]
fn well_known_custom_resources_have_rules_of_their_own() {
    let conditions = |entries: &[(&str, &str, u32)]| {
        let entry =
            |(name, status, seen): &(_, _, _)| json!({"type": name, "status": status, "observedGeneration": seen});
        json!({"conditions": entries.iter().map(entry).collect::<Value>()})
    };
    let certificate = |status| state("cert-manager.io/v1", "Certificate", json!({}), status);
    assert_eq!(certificate(conditions(&[("Ready", "True", 2), ("Issuing", "True", 2)])), "pending");
    assert_eq!(certificate(conditions(&[("Ready", "True", 2), ("Issuing", "False", 1)])), "ready");
    assert_eq!(state("a.test/v1", "Certificate", json!({}), Value::Null), "ready");

    let route = |spec, accepted: &[(&str, u32)]| {
        let parents: Value = accepted.iter().map(|(status, seen)| conditions(&[("Accepted", status, *seen)])).collect();
        state("gateway.networking.k8s.io/v1", "HTTPRoute", spec, json!({"parents": parents}))
    };
    let attached = || json!({"parentRefs": [{"name": "a"}, {"name": "b"}]});
    assert_eq!(route(attached(), &[("True", 1)]), "pending");
    assert_eq!(route(attached(), &[("False", 1), ("True", 2)]), "ready");
    assert_eq!(route(attached(), &[("True", 2), ("False", 2)]), "pending");
    assert_eq!(route(json!({}), &[]), "ready");

    let rollout = |status| state("argoproj.io/v1alpha1", "Rollout", json!({}), status);
    assert_eq!(rollout(json!({"phase": "Degraded", "observedGeneration": "1"})), "pending");
    assert_eq!(rollout(json!({"phase": "Paused", "observedGeneration": "2"})), "pending");
    assert_eq!(rollout(with(condition("Ready", "False"), json!({"phase": "Degraded"}))), "failed");
}

#[test]
fn in_the_gateway_api_only_what_cannot_clear_has_failed() {
    let report = |entries: &[(&str, &str, &str)]| {
        let entry = |(name, status, reason): &(_, _, _)| json!({"type": name, "status": status, "reason": reason});
        json!({"conditions": entries.iter().map(entry).collect::<Value>()})
    };
    let (accepted, programmed) = (("Accepted", "True", ""), ("Programmed", "True", ""));
    let with_listener = |entries| with(report(&[programmed]), json!({"listeners": [report(&[programmed]), entries]}));
    let of_parent = |entries| json!({"parents": [entries]});
    for (kind, status, expected) in [
        ("Gateway", report(&[accepted, programmed]), "ready"),
        ("Gateway", report(&[("Accepted", "False", "ListenersNotValid")]), "pending"),
        ("Gateway", report(&[("Accepted", "False", "UnsupportedAddress")]), "failed"),
        ("Gateway", with_listener(report(&[programmed])), "ready"),
        ("Gateway", with_listener(report(&[accepted])), "pending"),
        ("Gateway", with_listener(report(&[("Programmed", "False", "Invalid")])), "pending"),
        (
            "Gateway",
            with_listener(report(&[programmed, ("ResolvedRefs", "False", "InvalidCertificateRef")])),
            "pending",
        ),
        ("Gateway", with_listener(report(&[("Accepted", "False", "UnsupportedProtocol")])), "failed"),
        ("ListenerSet", Value::Null, "pending"),
        ("GRPCRoute", Value::Null, "pending"),
        ("GRPCRoute", of_parent(report(&[accepted])), "ready"),
        ("HTTPRoute", of_parent(report(&[("Accepted", "False", "NotAllowedByListeners")])), "pending"),
        ("HTTPRoute", of_parent(report(&[accepted, ("ResolvedRefs", "False", "BackendNotFound")])), "pending"),
        ("HTTPRoute", of_parent(report(&[("Accepted", "False", "UnsupportedValue")])), "failed"),
        ("ReferenceGrant", Value::Null, "ready"),
    ] {
        let spec = json!({"parentRefs": [{"name": "a"}]});
        assert_eq!(state("gateway.networking.k8s.io/v1", kind, spec, status.clone()), expected, "{kind} {status}");
    }
}

#[test]
fn a_kind_that_prints_a_ready_column_is_not_ready_until_that_shows_it() {
    const CONDITION: &str = r#".status.conditions[?(@.type=="Ready")].status"#;
    let state = |(kind, path): (&str, &str), object: Value| {
        let column = ReadyColumn::among(&json!([{"name": "Age"}, {"name": "READY", "type": kind, "jsonPath": path}]));
        word(given(Known { column: column.as_ref(), ..Known::default() }, &Object(object)))
    };
    for (column, status, expected) in [
        (("string", CONDITION), Value::Null, "pending"),
        (("string", CONDITION), condition("Synced", "True"), "pending"),
        (("string", CONDITION), condition("Ready", "True"), "ready"),
        (("string", ".status.conditions[?(@.type=='Up')].status"), condition("Up", "Unknown"), "pending"),
        (("string", ".status.conditions[?(@.type=='Up')].status"), condition("Up", "True"), "ready"),
        (("boolean", ".status.ready"), json!({"ready": false}), "pending"),
        (("boolean", ".status.ready"), json!({"ready": true}), "ready"),
        (("string", ".status.ready"), json!({"ready": 2}), "ready"),
        (("integer", ".status.readyReplicas"), json!({}), "pending"),
        (("integer", ".status.readyReplicas"), json!({"replicas": 0}), "ready"),
        (("string", ""), Value::Null, "pending"),
        (("string", ""), json!({"phase": "Up"}), "ready"),
        (("string", ".spec.ready"), Value::Null, "ready"),
    ] {
        assert_eq!(state(column, json!({"status": status})), expected, "{column:?} {status}");
    }
    let repository =
        |spec| json!({"apiVersion": "source.toolkit.fluxcd.io/v1", "kind": "HelmRepository", "spec": spec});
    let states = [json!({}), json!({"type": "oci"})].map(|spec| state(("string", CONDITION), repository(spec)));
    assert_eq!(states, ["pending", "ready"]);
}

#[test]
fn a_rollout_has_to_have_seen_the_deployment_that_it_refers_to() {
    let state = |phase: &str, observed: &str, noted: &str, actual: Option<u32>| {
        let rollout = json!({
            "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout", "spec": {"workloadRef": {"name": "a"}},
            "metadata": {"annotations": {"rollout.argoproj.io/workload-generation": noted}},
            "status": {"phase": phase, "workloadObservedGeneration": observed},
        });
        let workload = actual.map(|generation| Object(json!({"metadata": {"generation": generation}})));
        word(given(Known { workload: workload.as_ref(), ..Known::default() }, &Object(rollout)))
    };
    assert_eq!([state("Healthy", "1", "2", None), state("Degraded", "1", "2", None)], ["pending"; 2]);
    assert_eq!([state("Healthy", "1", "1", Some(2)), state("Healthy", "", "", Some(1))], ["pending"; 2]);
    assert_eq!([state("Healthy", "2", "2", Some(2)), state("Healthy", "3", "3", Some(2))], ["ready"; 2]);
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
    assert!(holds(r".status.a\.b=true") && holds(r".status['a\.b']=true") && !holds(".status.a.b=true"));
    let parents = json!({"parents": [{"ref": {"a.b": "x"}, "n": 1}, {"ref": {"a.b": "y"}, "n": 2}]});
    assert!(Property::parse(r#".parents[?(@.ref.a\.b == "y")].n=2"#).unwrap().holds(&parents));
    for malformed in [r".a\=1", ".a[?(@.b=1)].c=1", "status.n=3", ".status.n", "=3", ".a..b=1", ".a[x]=1", ".a[=1"] {
        assert_eq!(Property::parse(malformed), None, "{malformed}");
    }
}
