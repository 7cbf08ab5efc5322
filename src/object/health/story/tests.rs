//! The facts that pods and events give, by example.

use serde_json::{Value, json};

use super::*;
use crate::object::health::selectors;

const BEFORE: &str = "2026-01-01T00:00:00Z";
const RELEASE: &str = "2026-01-02T00:00:00Z";

fn with(mut base: Value, patch: Value) -> Object {
    json_patch::merge(&mut base, &patch);
    Object(base)
}

/// Its UID is its name.
fn object(kind: &str, name: &str, owner: &str, patch: Value) -> Object {
    let owners = json!([{"kind": "ReplicaSet", "name": owner, "uid": owner, "controller": true}]);
    let metadata = json!({"name": name, "uid": name, "ownerReferences": owners, "creationTimestamp": RELEASE});
    with(json!({"apiVersion": if kind == "Pod" { "v1" } else { "apps/v1" }, "kind": kind, "metadata": metadata}), patch)
}

fn template(image: &str, hash: Option<&str>) -> Value {
    let labels = json!({"app": "a", "pod-template-hash": hash});
    json!({"spec": {"template": {"metadata": {"labels": labels}, "spec": {"containers": [{"image": image}]}}}})
}

fn pod(name: &str, container: Value) -> Object {
    let set = name.rsplit_once('-').unwrap().0;
    let main = json!({"name": "main", "resources": {"limits": {"memory": "64Mi"}}});
    let patch = json!({
        "metadata": {"labels": {"pod-template-hash": set.rsplit('-').next()}},
        "spec": {"restartPolicy": "Always", "containers": [main]},
        "status": {"containerStatuses": [with(json!({"name": "main"}), container)]},
    });
    object("Pod", name, set, patch)
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

fn looping(reason: &str, code: u32) -> Value {
    let exit = json!({"terminated": {"reason": reason, "exitCode": code}});
    with(waiting("CrashLoopBackOff", "back-off 10s"), json!({"lastState": exit, "restartCount": 2})).0
}

fn event(subject: &str, reason: &str, message: &str, time: &str) -> Object {
    Object(json!({"involvedObject": {"uid": subject}, "reason": reason, "message": message, "lastTimestamp": time}))
}

fn facts(workload: &Object, scene: &Scene) -> Vec<Fact> {
    findings(workload, scene, RELEASE.parse().unwrap(), true).into_iter().map(|it| it.fact).collect()
}

fn texts(workload: &Object, scene: &Scene) -> Vec<String> {
    facts(workload, scene).into_iter().map(|fact| fact.text).collect()
}

/// The facts of the Deployment `a`, whose ReplicaSets are `a-old` and `a-new`.
fn rollout(pods: Vec<Object>, events: Vec<Object>) -> Vec<Fact> {
    let set = |name, owner, image| object("ReplicaSet", name, owner, template(image, Some("hash")));
    let sets = vec![set("a-old", "a", "1"), set("a-new", "a", "2"), set("a-b-new", "a-b", "2")];
    facts(&object("Deployment", "a", "", template("2", None)), &Scene::new(pods, Some(sets), events))
}

fn told(pods: Vec<Object>, events: Vec<Object>) -> Vec<String> {
    rollout(pods, events).into_iter().map(|fact| fact.text).collect()
}

#[test]
fn replicas_that_suffer_alike_are_one_fact_and_the_new_template_comes_first() {
    let mut pods: Vec<_> = (10..60).map(|n| pod(&format!("a-new-{n}"), looping("OOMKilled", 137))).collect();
    pods.extend([pod("a-old-1", looping("Error", 1)), pod("a-b-new-1", looping("Error", 2))]);
    pods.push(pod("a-new-70", with(looping("Error", 3), json!({"ready": true})).0));
    let evicted =
        json!({"metadata": {"creationTimestamp": BEFORE}, "status": {"phase": "Failed", "reason": "Evicted"}});
    pods.push(with(pod("a-new-80", json!({})).0, evicted));
    assert_eq!(
        told(pods, Vec::new()),
        [
            "pod a-new-10 and 49 more: container main: OOMKilled: exit code 137 (memory limit 64Mi, 2 restarts, CrashLoopBackOff)",
            "old pod a-old-1: container main: Error: exit code 1 (2 restarts, CrashLoopBackOff)"
        ]
    );
}

#[test]
fn a_fact_keeps_its_key_through_a_crash_loop_and_through_the_retries_of_a_pull() {
    let key = |name, state| rollout(vec![pod(name, state)], Vec::new()).remove(0).key;
    let exit = json!({"terminated": {"reason": "Error", "exitCode": 1}});
    for state in [json!({"state": exit}), json!({"state": {"running": {}}, "lastState": exit})] {
        assert_eq!(key("a-new-1", state), key("a-new-2", looping("Error", 1)));
    }
    assert_ne!(key("a-new-1", looping("Error", 2)), key("a-new-1", looping("Error", 1)));
    assert_eq!(key("a-new-1", waiting("ErrImagePull", "a")), key("a-new-1", waiting("ImagePullBackOff", "b")));
}

#[test]
fn events_count_if_they_are_of_this_release_still_hold_and_add_something() {
    let running = || json!({"state": {"running": {}}});
    let pods = ["a-new-1", "a-new-2", "a-old-1"].map(|name| pod(name, running()));
    let events = vec![
        event("a-new-1", "Unhealthy", "Readiness probe failed: 10.0.0.1:80 refused", BEFORE),
        event("a-new-2", "Unhealthy", "Readiness probe failed: 10.0.0.22:80 refused", RELEASE),
        event("a-new-1", "FailedMount", "since mounted", RELEASE),
        event("a-new-1", "Failed", "since pulled", RELEASE),
        event("a-new-1", "BackOff", "the status says so", RELEASE),
        event("a-old-1", "Unhealthy", "of an old pod", RELEASE),
        event("a-old", "FailedCreate", "of an old set", RELEASE),
        event("a-new", "FailedCreate", "over quota", RELEASE),
        event("a", "Odd", "of an earlier release", BEFORE),
    ];
    let facts = rollout(pods.into(), events);
    assert_eq!(
        facts.iter().filter(|it| !it.is_routine).map(|it| &it.text).collect::<Vec<_>>(),
        [
            "event on a-new-1 and 1 more: Unhealthy: Readiness probe failed: 10.0.0.1:80 refused",
            "event on a-new: FailedCreate: over quota"
        ]
    );
    assert_eq!(facts[0].text, "pod a-new-1 and 1 more: container main: it is running, and not ready");
}

#[test]
fn without_replica_sets_pods_are_found_by_name_and_the_newest_is_current() {
    let old = with(pod("a-old-1", looping("Error", 1)).0, json!({"metadata": {"creationTimestamp": BEFORE}}));
    let pods = vec![old, pod("a-new-1", waiting("Odd", "")), pod("a-b-new-1", waiting("Other", ""))];
    let deployment = object("Deployment", "a", "", json!({"status": {"updatedReplicas": 1}}));
    let texts = texts(&deployment, &Scene::new(pods, None, Vec::new()));
    assert!(
        matches!(&texts[..], [new, old] if new == "pod a-new-1: container main: Odd" && old.starts_with("old pod"))
    );
}

#[test]
fn a_set_knows_its_old_pods_by_their_labels() {
    let generation = json!({"metadata": {"annotations": {"deprecated.daemonset.template.generation": "2"}}});
    for (kind, patch, label) in [
        ("StatefulSet", json!({"status": {"updateRevision": "2"}}), "controller-revision-hash"),
        ("DaemonSet", generation, "pod-template-generation"),
    ] {
        let member =
            |n| with(pod(&format!("a-{n}"), waiting("Odd", "")).0, json!({"metadata": {"labels": {label: n}}}));
        let scene = Scene::new(vec![member("1"), member("2")], None, Vec::new());
        let expected = ["pod a-2: container main: Odd", "old pod a-1: container main: Odd"];
        assert_eq!(texts(&object(kind, "a", "", patch), &scene), expected);
    }
}

#[test]
fn a_termination_message_is_output_and_never_part_of_a_pods_own_reason() {
    let pod = pod("a-1", json!({"state": {"terminated": {"reason": "Error", "exitCode": 1, "message": "last words"}}}));
    let says =
        |with_output| findings(&pod, &Scene::default(), Timestamp::MIN, with_output)[0].fact.text.contains("words");
    assert!(says(true) && !says(false) && !crate::object::health::of(&pod).why().contains("words"));
}

#[test]
fn what_was_known_of_pods_that_are_gone_is_kept_and_nothing_is_said_twice() {
    let fact = |text: &str, log: &[&str]| {
        let log = log.iter().map(|line| (*line).to_owned()).collect();
        Fact { key: text.to_owned(), text: text.to_owned(), is_routine: false, log }
    };
    let (crash, limit) = (fact("pod a: crashed", &["one", "two"]), fact("event on a: Limit: reached", &[]));
    let facts = supplemented(vec![limit], vec![crash.clone()]);
    assert_eq!(lines("Failed is True: Limit: reached", &facts, 1), ["pod a: crashed", "| two"]);
    assert_eq!(supplemented(vec![crash.clone()], vec![fact("pod b: crashed", &["old"])]), [crash]);
}

#[test]
fn many_workloads_share_a_few_selectors() {
    let workload =
        |labels: Value| object("Deployment", "a", "", json!({"spec": {"selector": {"matchLabels": labels}}}));
    let of = |labels: Vec<Value>| {
        selectors(&labels.into_iter().map(workload).collect::<Vec<_>>().iter().collect::<Vec<_>>())
    };
    assert_eq!(
        of(vec![json!({"app": "a", "tier": "x"}), json!({"app": "b"}), json!({"job": "c"})]),
        ["app in (a,b)", "job in (c)"]
    );
    assert_eq!(of((0..300).map(|n| json!({"app": n.to_string(), "team": "x"})).collect()), ["app,team in (x)"]);
    assert_eq!(of((0..9).map(|n| json!({format!("key{n}"): "x"})).collect()), [""]);
    assert_eq!(of(vec![json!({"app": "a"}), json!({})]), [""]);
    assert_eq!(selectors(&[&pod("a-1", json!({}))]), [""; 0]);
}
