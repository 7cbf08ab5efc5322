//! Nothing that a live pod names is collected, even if the run changes that pod's workload.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

fn app(source: &Value, tag: &str) -> Value {
    workload("Deployment", "app", with(&mounting(source), running(image(tag))))
}

fn pods(site: &Site) -> Vec<Value> {
    site.live(&pod("", json!({})))["items"].as_array().unwrap().clone()
}

#[test]
fn a_renamed_claim_or_config_map_stays_under_the_old_pod_and_a_rollback_finds_it() {
    for source in [claim, config_map] {
        let (site, [old, new]) = (Site::with_workloads(), ["old", "new"].map(source));
        site.with("update --wait", &[&app(&old, "1"), &old]).ok();
        let broken = [&app(&new, "crash"), &new];
        site.with("diff --keep-pvcs=false", &broken).exits(10).says("/old  spared: Pod").says("--wait");
        site.with("diff --keep-pvcs=false --wait", &broken).exits(10).says("1 to delete");
        site.sorts(&[&old], &[], || {
            site.with("update --keep-pvcs=false", &broken).ok().says("still names it");
            site.assert_settled(&broken);
            site.on_tag("rollback --wait").ok()
        });
    }
}

#[test]
fn with_wait_it_goes_in_the_same_run_once_the_old_pod_has() {
    let (site, [old, new]) = (Site::with_workloads(), ["old", "new"].map(config_map));
    site.with("update --wait", &[&app(&old, "1"), &old]).ok();
    site.pods().hold_terminating();
    let input = [&app(&new, "2"), &new];
    site.sorts(&[&old], &[], || site.with("update --wait --timeout 10s", &input).ok().says("/old  spared: Pod"));
    assert!(pods(&site).iter().any(|pod| pod["metadata"]["deletionTimestamp"].is_string()));

    // The pod goes only once the run watches it.
    let proxy = Proxy::once(&site, "GET", "/pods?fieldSelector", |site| {
        assert!(site.uid(&config_map("old")).is_some());
        site.pods().release_terminating();
        Fault::None
    });
    site.sorts(&[], &[&old], || proxy.site.with("update --wait", &input).ok());
}

#[test]
fn a_pod_that_no_rollout_replaces_is_not_waited_for() {
    let (site, [old, new]) = (Site::with_workloads(), ["old", "new"].map(config_map));
    let set = |map| {
        with(&workload("StatefulSet", "db", mounting(map)), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}}))
    };
    site.with("update --wait", &[&set(&old), &old]).ok();
    site.with("diff --wait", &[&set(&new), &new]).exits(10).says("/db-0 still names it");
    site.sorts(&[&old], &[], || site.with("update --wait", &[&set(&new), &new]).ok().never_says("old pods"));
}

#[test]
fn a_pod_counts_after_its_replica_set_has_gone() {
    let (site, [old, new]) = (Site::with_workloads(), ["old", "new"].map(config_map));
    let forgetful = |map| with(&app(map, "1"), json!({"spec": {"revisionHistoryLimit": 0}}));
    site.with("update --wait", &[&forgetful(&old), &old]).ok();
    site.pods().hold_terminating();
    site.with("update --wait --skip-gc", &[&forgetful(&new), &new]).ok();
    eventually("the old ReplicaSet is gone", || {
        site.live(&workload("ReplicaSet", "", json!({})))["items"].as_array().unwrap().len() == 1
    });
    site.sorts(&[&old], &[], || site.update(&[&forgetful(&new), &new]));
}

#[test]
fn what_a_deleted_workload_names_goes_with_it() {
    let (site, map) = (Site::with_workloads(), config_map("settings"));
    site.with("update --wait", &[&app(&map, "1"), &map]).ok();
    site.pods().hold_terminating();
    site.sorts(&[], &[&app(&map, "1"), &map], || site.update(&[&config_map("other")]));
}

#[test]
fn a_pod_is_not_waited_for_if_no_rollout_is_under_way() {
    let site = Site::with_workloads();
    let [old, new] = ["old", "new"].map(|name| secret(name, json!({})));
    // Admission copies an account's pull Secrets into each new pod, so the pod names one that its Deployment does not.
    let account = |name: &str| object("v1", "ServiceAccount", "app", json!({"imagePullSecrets": [{"name": name}]}));
    let app = workload("Deployment", "app", with(&running(json!({})), json!({"serviceAccountName": "app"})));
    site.with("update --wait --history-secrets", &[&app, &account("old"), &old]).ok();
    let input = [&app, &account("new"), &new];
    site.with("update --wait --history-secrets", &input).ok().says("/old  spared: Pod").never_says("old pods");
    site.without_writes(|| site.with("update --wait", &input)).ok();
    site.with("diff --wait", &input).ok();
}
