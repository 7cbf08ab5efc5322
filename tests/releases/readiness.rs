//! `--wait`. The lab has no kubelet, so the tests write status themselves.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site};

#[test]
fn an_old_status_does_not_pass_and_nothing_is_collected() {
    let site = Site::new();
    let (old, new) = (config_map("old"), deployment_of("a", json!({"image": "new"})));
    site.update(&[&deployment("a"), &old]);
    site.make_ready(&new);
    site.with("update --wait", &[&deployment("a"), &old]).ok();
    for _ in ["changed", "unchanged"] {
        site.sorts(&[&old], &[], || {
            site.with("update --wait --timeout 1s", &[&new]).exits(1).says("has not seen the latest change")
        });
    }
    site.make_ready(&new);
    site.sorts(&[], &[&old], || site.with("update --wait", &[&new]).ok());
    assert_eq!(site.history(), "1 Succeeded, 2 Failed, 3 Failed, 4 Succeeded");
}

#[test]
fn a_wait_uses_a_watch_and_logs_a_heartbeat() {
    let site = Site::new();
    let apps = ["a", "b"].map(deployment);
    let (heartbeat, requests) = site.requests(|| {
        let mut run = site.start("update --wait", &apps.each_ref());
        let mut lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
        let heartbeat = lines.find(|line| line.starts_with("waiting for")).unwrap();
        apps.iter().for_each(|app| site.make_ready(app));
        Run::of_child(run).ok();
        heartbeat
    });
    assert!(
        heartbeat.contains("0 of 2 done") && heartbeat.contains("/a: its controller has not seen it yet"),
        "{heartbeat}"
    );
    let reads: Vec<_> = requests
        .iter()
        .filter(|it| it.uri.contains(&format!("{}/deployments?", site.name)) && !it.is_write())
        .collect();
    assert_eq!(reads.iter().map(|it| it.verb.as_str()).collect::<Vec<_>>(), ["list", "watch"]);
}

#[test]
fn a_failed_job_or_an_exceeded_deadline_ends_the_wait_at_once() {
    let deadline = json!({"observedGeneration": 1, "conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]});
    for (object, status, why) in [
        (job("a", "image"), job_status(true), "BackoffLimitExceeded"),
        (deployment("a"), deadline, "ProgressDeadlineExceeded"),
    ] {
        let site = Site::new();
        let run = site.start("update --wait --timeout 1h", &[&object, &deployment("never-ready")]);
        site.await_object(&object);
        site.set_status(&object, status);
        Run::of_child(run).exits(1).says("/a has failed").says(why);
    }
}

#[test]
fn a_timeout_shows_the_pods_reasons_and_warning_events() {
    let site = Site::new();
    let stuck = site.create(&labelled(&pod("a-1", running(json!({}))), "app", "a"));
    let waiting = json!({"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}});
    let container =
        json!({"name": "main", "ready": false, "restartCount": 0, "image": "x", "imageID": "", "state": waiting});
    site.set_status(&stuck, json!({"containerStatuses": [container]}));
    for (name, kind, subject, message) in [
        ("ours", "Warning", "a-1", "pull denied"),
        ("calm", "Normal", "a-1", "all well"),
        ("other", "Warning", "b", "unrelated"),
    ] {
        let subject = json!({"kind": "Pod", "name": subject, "namespace": site.name});
        site.create(&object(
            "v1",
            "Event",
            name,
            json!({"type": kind, "reason": "Failed", "message": message, "involvedObject": subject}),
        ));
    }
    site.with("update --wait --timeout 1s", &[&deployment("a")])
        .exits(1)
        .says("/a is not ready after 1s")
        .says("pod a-1: container main: ImagePullBackOff: no such image")
        .says("event on a-1: Failed: pull denied")
        .never_says("all well")
        .never_says("unrelated");
}

#[test]
fn each_kind_is_waited_for_until_its_own_status_says_ready() {
    let site = Site::new();
    let condition = |name: &str, status: &str| json!({"conditions": [{"type": name, "status": status}]});
    let counts = json!({"observedGeneration": 1, "replicas": 1, "readyReplicas": 1, "updatedReplicas": 1});
    let daemons = json!({"observedGeneration": 1, "desiredNumberScheduled": 0, "currentNumberScheduled": 0, "numberMisscheduled": 0, "numberReady": 0});
    let (crd, resource) = (widget_crd(&site.name, json!({})), widget(&site.name, "a", json!({})));
    let cases = [
        (workload("StatefulSet", "a", running(json!({}))), counts),
        (workload("DaemonSet", "a", running(json!({}))), daemons),
        (job("a", "image"), job_status(false)),
        (pod("a", running(json!({}))), condition("Ready", "True")),
        (claim("a"), json!({"phase": "Bound"})),
        (service("a", json!({"type": "LoadBalancer"})), json!({"loadBalancer": {"ingress": [{"hostname": "a.test"}]}})),
        (resource.clone(), condition("Ready", "True")),
    ];
    let input: Vec<_> = cases.iter().map(|(object, _)| object).chain([&crd]).collect();
    site.update(&input);
    site.set_status(&resource, condition("Reconciling", "True"));
    let run = site.with("update --wait --timeout 1s", &input).exits(1);
    assert_eq!(run.stderr.matches("is not ready after").count(), cases.len(), "{}", run.stderr);
    cases.iter().for_each(|(object, status)| site.set_status(object, status.clone()));
    site.with("update --wait", &input).ok();
    site.set_status(&resource, condition("Stalled", "True"));
    site.with("update --wait", &input).exits(1).says("Stalled is True");
}

#[test]
fn a_claim_that_binds_on_first_use_is_not_waited_for() {
    let site = Site::new();
    let class = json!({"provisioner": "example.test/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    site.create(&object("storage.k8s.io/v1", "StorageClass", &site.name, class));
    site.with("update --wait --timeout 5s", &[&with(&claim("a"), json!({"spec": {"storageClassName": site.name}}))])
        .ok();
}

#[test]
fn a_wait_survives_an_expired_watch_and_an_account_that_cannot_watch() {
    for code in [410, 403] {
        let site = Site::new();
        let proxy = Proxy::once(&site, "GET", "watch=true", move |site| {
            site.make_ready(&deployment("a"));
            Fault::Answer(code)
        });
        proxy.site.with("update --wait --timeout 30s", &[&deployment("a")]).ok();
    }
}

#[test]
fn a_crd_whose_names_are_rejected_fails_at_once() {
    let site = Site::new();
    let first = widget_crd(&site.name, json!({}));
    site.update(&[&first]);
    let clash = with(
        &first,
        json!({"metadata": {"name": format!("others.{}.test", site.name)}, "spec": {"names": {"plural": "others"}}}),
    );
    site.with("update --timeout 1h", &[&first, &clash, &config_map("later")])
        .exits(1)
        .says("NamesAccepted is False")
        .says("/later  not created");
    site.remove(&clash);
}

#[test]
fn a_job_that_is_cleaned_up_while_a_later_wave_waits_still_counts_as_done() {
    let site = Site::new();
    let brief = with(&job("brief", "image"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let gate = annotated(&deployment("gate"), "kots.io/wait-for-ready", "true");
    let after = annotated(
        &config_map("after"),
        "config.kubernetes.io/depends-on",
        &format!("apps/namespaces/{}/Deployment/gate", site.name),
    );
    let mut run = site.start("update --wait --timeout 20s", &[&brief, &gate, &after]);
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    log.find(|line| line.starts_with("waiting for readiness")).unwrap();
    site.set_status(&brief, job_status(false));
    site.lab.api.ok(reqwest::Method::DELETE, &site.path(&brief), &json!({"propagationPolicy": "Background"}));
    site.make_ready(&gate);
    Run::of_child(run).ok();
}
