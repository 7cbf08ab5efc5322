//! Deployments.

use serde_json::{Value, json};

use super::{Watched, await_condition, await_status, becomes_ready, stays_unready};
use crate::support::freeze::{freeze_statuses, thaw_all};
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually};

fn app(tag: &str, spec: Value) -> Value {
    with(&deployment_of("a", image(tag)), json!({"spec": spec}))
}

fn release(strategy: &str, tag: &str, deadline: u32) -> Value {
    app(tag, json!({"strategy": {"type": strategy}, "progressDeadlineSeconds": deadline}))
}

/// Its Deployment ran the image `1`, and has then exceeded its deadline with another. The controller keeps that
/// condition until it sees a ReplicaSet change, which it does not before the site is thawed.
fn site_past_its_deadline(strategy: &str) -> Site {
    let (site, bad) = (Site::with_workloads(), release(strategy, "unready", 1));
    becomes_ready(&site, &release(strategy, "1", 600));
    site.update(&[&release(strategy, "unready", 600)]);
    eventually("the bad pod runs", || site.pods().story().matches("started").count() == 2);
    await_status(&site, &bad, "/updatedReplicas", 1);
    site.update(&[&bad]);
    await_condition(&site, &bad, "ProgressDeadlineExceeded");
    site.with("update --wait", &[&bad]).exits(1).says("has failed").says("ProgressDeadlineExceeded");
    freeze_statuses(&site, "ReplicaSet");
    site
}

#[test]
fn a_recreate_does_not_fail_on_the_deadline_that_the_release_before_exceeded() {
    let (site, good) = (site_past_its_deadline("Recreate"), release("Recreate", "2", 600));
    site.pods().hold_terminating();
    site.update(&[&good]);
    let generation = site.live(&good)["metadata"]["generation"].take();
    let status = await_status(&site, &good, "/observedGeneration", generation);
    assert!(status.to_string().contains("ProgressDeadlineExceeded"), "{status}");
    stays_unready(&site, &good);
    let proxy = Proxy::once(&site, "GET", "watch=true", |site| {
        thaw_all(site, "ReplicaSet");
        site.pods().release_terminating();
        Fault::None
    });
    becomes_ready(&proxy.site, &good);
}

#[test]
fn a_return_to_the_earlier_template_does_not_fail_on_the_deadline_of_the_bad_one() {
    let (site, good) = (site_past_its_deadline("RollingUpdate"), release("RollingUpdate", "1", 600));
    let mut run = Watched::start(&site, "update --wait --timeout 90s", &[&good]);
    eventually("the template is back", || site.live(&good)["spec"]["progressDeadlineSeconds"] == 600);
    let generation = site.live(&good)["metadata"]["generation"].take();
    let status = await_status(&site, &good, "/observedGeneration", generation);
    assert!(status.to_string().contains("ProgressDeadlineExceeded"), "{status}");
    run.hears("1 old replicas are still running");
    thaw_all(&site, "ReplicaSet");
    run.finish().ok();
}

#[test]
fn a_paused_deployment_says_so_and_is_waited_for_until_it_is_resumed() {
    let site = Site::with_workloads();
    becomes_ready(&site, &app("1", json!({})));
    becomes_ready(&site, &app("1", json!({"paused": true})));
    let paused = app("2", json!({"paused": true}));
    site.update(&[&paused]);
    await_status(&site, &paused, "/observedGeneration", site.live(&paused)["metadata"]["generation"].take());
    stays_unready(&site, &paused).says("it is paused");
    site.on_tag("status").says("it is paused");
    becomes_ready(&site, &app("2", json!({})));
}

#[test]
fn old_pods_that_are_still_ready_do_not_stand_in_for_new_ones() {
    let site = Site::with_workloads();
    becomes_ready(&site, &app("1", json!({})));
    let held = app("hold", json!({}));
    site.update(&[&held]);
    await_status(&site, &held, "/replicas", 2);
    stays_unready(&site, &held).says("1 old replicas are still running");
    let run = site.start("update --wait", &[&held]);
    site.pods().release("a");
    Run::of_child(run).ok();
    site.kubectl("rollout status --watch=false deployment/a").ok().says("successfully rolled out");
}

#[test]
fn a_readiness_gate_holds_a_rollout_back() {
    let site = Site::with_workloads();
    let gated = app("1", json!({"template": {"spec": {"readinessGates": [{"conditionType": "example.test/routed"}]}}}));
    site.update(&[&gated]);
    let first_pod = || site.lab.api.get(&format!("/api/v1/namespaces/{}/pods", site.name))["items"][0].clone();
    eventually("its pod runs", || first_pod()["status"]["phase"] == "Running");
    stays_unready(&site, &gated).says("readiness gate \"example.test/routed\"");
    let status = format!("{}/status", site.path(&pod(first_pod()["metadata"]["name"].as_str().unwrap(), json!({}))));
    let routed = json!({"type": "example.test/routed", "status": "True"});
    site.lab.api.ok(
        reqwest::Method::PATCH,
        &status,
        &json!([{"op": "add", "path": "/status/conditions/-", "value": routed}]),
    );
    becomes_ready(&site, &gated);
}

#[test]
fn pods_that_cannot_be_created_give_the_reason() {
    let site = Site::with_workloads();
    let refused = app("1", json!({"template": {"spec": {"serviceAccountName": "absent"}}}));
    site.update(&[&refused]);
    await_condition(&site, &refused, "ReplicaFailure");
    stays_unready(&site, &refused).says("serviceaccount \"absent\" not found");
}
