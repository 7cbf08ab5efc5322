//! StatefulSets and DaemonSets, and the fields that all kinds with replicas share.

use serde_json::{Value, json};

use super::{await_status, becomes_ready, stays_unready};
use crate::support::objects::*;
use crate::support::{Site, await_next_second};

fn set(kind: &str, tag: &str, spec: Value) -> Value {
    let set = with(&workload(kind, "a", running(image(tag))), json!({"spec": spec}));
    match kind {
        "ReplicationController" => with(&set, json!({"apiVersion": "v1", "spec": {"selector": null}})),
        _ => set,
    }
}

fn image_of(site: &Site, name: &str) -> Value {
    site.live(&pod(name, json!({})))["spec"]["containers"][0]["image"].take()
}

#[test]
fn a_pod_counts_only_once_it_has_been_ready_for_min_ready_seconds() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController"] {
        let site = Site::with_workloads();
        let slow = set(kind, "1", json!({"minReadySeconds": 500}));
        site.update(&[&slow]);
        await_status(&site, &slow, if kind == "DaemonSet" { "/numberReady" } else { "/readyReplicas" }, 1);
        stays_unready(&site, &slow).says("0 of 1 replicas are available").says("minReadySeconds is 500");
        becomes_ready(&site, &set(kind, "1", json!({"minReadySeconds": 1})));
    }
}

#[test]
fn no_replicas_are_ready_once_the_old_ones_have_gone() {
    for kind in ["Deployment", "StatefulSet", "ReplicaSet", "ReplicationController"] {
        let site = Site::with_workloads();
        becomes_ready(&site, &set(kind, "unready", json!({"replicas": 0})));
        becomes_ready(&site, &set(kind, "1", json!({"replicas": 2})));
        let none = set(kind, "2", json!({"replicas": 0}));
        becomes_ready(&site, &none);
        assert_eq!(site.live(&none)["status"]["replicas"].as_u64().unwrap_or(0), 0, "{kind}");
    }
    let nowhere = json!({"template": {"spec": {"nodeSelector": {"example.test/pool": "none"}}}});
    becomes_ready(&Site::with_workloads(), &set("DaemonSet", "unready", nowhere));
}

#[test]
fn a_partition_counts_from_the_first_ordinal() {
    let site = Site::with_workloads();
    let release = |tag, partition: u32| {
        let strategy = json!({"rollingUpdate": {"partition": partition}});
        set("StatefulSet", tag, json!({"replicas": 3, "ordinals": {"start": 5}, "updateStrategy": strategy}))
    };
    let tags =
        || ["a-5", "a-6", "a-7"].map(|name| image_of(&site, name).as_str().unwrap().replace("example.test/app:", ""));
    becomes_ready(&site, &release("1", 0));
    for (partition, expected) in [(9, ["1", "1", "1"]), (1, ["1", "2", "2"]), (0, ["2", "2", "2"])] {
        becomes_ready(&site, &release("2", partition));
        assert_eq!(tags(), expected);
    }
}

#[test]
fn a_stateful_set_is_not_ready_while_a_pod_that_it_replaces_or_drops_is_terminating() {
    let site = Site::with_workloads();
    let release = |tag, replicas: u32| set("StatefulSet", tag, json!({"replicas": replicas}));
    becomes_ready(&site, &release("1", 2));
    for next in [release("1", 1), release("2", 1)] {
        site.pods().hold_terminating();
        stays_unready(&site, &next);
        site.pods().release_terminating();
        becomes_ready(&site, &next);
    }
    assert_eq!(image_of(&site, "a-0"), image("2")["image"]);
}

#[test]
fn on_delete_waits_for_pods_to_be_ready_but_not_to_be_updated() {
    for kind in ["StatefulSet", "DaemonSet"] {
        let site = Site::with_workloads();
        let release = |tag| set(kind, tag, json!({"updateStrategy": {"type": "OnDelete"}}));
        stays_unready(&site, &release("hold"));
        site.pods().release("a");
        becomes_ready(&site, &release("unready"));
        assert_eq!(site.pods().story(), "a started");
    }
}

#[test]
fn a_surging_daemon_set_is_not_ready_on_the_strength_of_its_old_pod() {
    let site = Site::with_workloads();
    let release =
        |tag| set("DaemonSet", tag, json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}));
    becomes_ready(&site, &release("1"));
    // The controller reports on the oldest pod of each node.
    await_next_second();
    site.update(&[&release("hold")]);
    assert_eq!(await_status(&site, &release("hold"), "/observedGeneration", 2)["numberAvailable"], 1);
    stays_unready(&site, &release("hold")).says("0 of 1 replicas are updated");
    site.pods().release("a");
    becomes_ready(&site, &release("hold"));
    assert_eq!(site.pods().story(), "a started, a started, a exited 143");
}
