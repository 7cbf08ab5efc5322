//! `--wait`, on the real controllers. The rules for each kind are tested in `readiness/`.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::freeze::{freeze_statuses, thaw};
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually};

#[test]
fn an_old_status_does_not_pass_and_nothing_is_collected() {
    let site = Site::with_workloads();
    let (old, new) = (config_map("old"), deployment_of("a", json!({"image": "new"})));
    site.update(&[&deployment("a"), &old]);
    site.with("update --wait", &[&deployment("a"), &old]).ok();
    freeze_statuses(&site, "Deployment");
    for _ in ["changed", "unchanged"] {
        site.sorts(&[&old], &[], || {
            site.with("update --wait --timeout 1s", &[&new]).exits(1).says("has not seen the latest change")
        });
    }
    thaw(&site, &new);
    site.sorts(&[], &[&old], || site.with("update --wait", &[&new]).ok());
    assert_eq!(site.history(), "1 Succeeded, 2 Failed, 3 Failed, 4 Succeeded");
}

#[test]
fn a_wait_uses_a_watch_and_logs_a_heartbeat() {
    let site = Site::with_workloads();
    freeze_statuses(&site, "Deployment");
    let apps = ["a", "b"].map(deployment);
    let (heartbeat, requests) = site.requests(|| {
        let mut run = site.start("update --wait", &apps.each_ref());
        let mut lines = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
        // The first heartbeat is due after a second, whether or not the list has been answered by then.
        let heartbeat = lines.find(|line| line.starts_with("waiting for") && !line.contains("be read yet")).unwrap();
        apps.iter().for_each(|app| thaw(&site, app));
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
    let failing_job = with(&job("a", "example.test/job:crash"), json!({"spec": {"backoffLimit": 0}}));
    let late = with(&deployment_of("a", image("unready")), json!({"spec": {"progressDeadlineSeconds": 1}}));
    for (object, why) in [(failing_job, "BackoffLimitExceeded"), (late, "ProgressDeadlineExceeded")] {
        let never_ready = deployment_of("never-ready", image("unready"));
        let run = Site::with_workloads().with("update --wait --timeout 1h", &[&object, &never_ready]);
        run.exits(1).says("/a has failed").says(why);
    }
}

#[test]
fn a_timeout_shows_the_pods_reasons_and_warning_events() {
    let site = Site::with_workloads();
    let app = deployment_of("a", image("missing"));
    site.update(&[&app]);
    let first_pod = || site.lab.api.get(&format!("/api/v1/namespaces/{}/pods", site.name))["items"][0].clone();
    eventually("the pull has failed", || first_pod()["status"]["containerStatuses"].is_array());
    let stuck = first_pod()["metadata"]["name"].as_str().unwrap().to_owned();
    for (name, kind, subject, message) in
        [("calm", "Normal", &*stuck, "all well"), ("other", "Warning", "b", "unrelated")]
    {
        let subject = json!({"kind": "Pod", "name": subject, "namespace": site.name});
        site.create(&object(
            "v1",
            "Event",
            name,
            json!({"type": kind, "reason": "Failed", "message": message, "involvedObject": subject}),
        ));
    }
    site.with("update --wait --timeout 1s", &[&app])
        .exits(1)
        .says("/a is not ready after 1s")
        .says(&format!("pod {stuck}: container main: ImagePullBackOff: Back-off pulling image"))
        .says(&format!("event on {stuck}: Failed: Failed to pull image"))
        .never_says("all well")
        .never_says("unrelated");
}

#[test]
fn each_kind_is_waited_for_until_its_own_status_says_ready() {
    let site = Site::with_workloads();
    let condition = |name: &str, status: &str| json!({"conditions": [{"type": name, "status": status}]});
    let (crd, resource) = (widget_crd(&site.name, json!({})), widget(&site.name, "a", json!({})));
    let balancer = service("a", json!({"type": "LoadBalancer"}));
    let cases = [
        &workload("StatefulSet", "stateful", running(image("hold"))),
        &workload("DaemonSet", "daemon", running(image("hold"))),
        &job("job", "example.test/job:hold"),
        &pod("bare", running(image("hold"))),
        &with(&claim("a"), json!({"spec": {"storageClassName": site.name}})),
        &balancer,
        &resource,
    ];
    let input: Vec<_> = cases.into_iter().chain([&crd]).collect();
    site.update(&input);
    site.set_status(&resource, condition("Reconciling", "True"));
    let run = site.with("update --wait --timeout 1s", &input).exits(1);
    assert_eq!(run.stderr.matches("is not ready after").count(), cases.len(), "{}", run.stderr);
    ["stateful", "daemon", "job", "bare"].into_iter().for_each(|name| site.pods().release(name));
    site.create(&object("storage.k8s.io/v1", "StorageClass", &site.name, json!({"provisioner": "example.test/disks"})));
    // Kubernetes has no controller of its own for these two.
    site.set_status(&balancer, json!({"loadBalancer": {"ingress": [{"hostname": "a.test"}]}}));
    site.set_status(&resource, condition("Ready", "True"));
    site.with("update --wait", &input).ok();
    site.set_status(&resource, condition("Stalled", "True"));
    site.with("update --wait", &input).exits(1).says("Stalled is True");
}

#[test]
fn a_claim_that_binds_on_first_use_is_not_waited_for() {
    let site = Site::with_workloads();
    let class = json!({"provisioner": "example.test/disks", "volumeBindingMode": "WaitForFirstConsumer"});
    site.create(&object("storage.k8s.io/v1", "StorageClass", &site.name, class));
    site.with("update --wait --timeout 5s", &[&with(&claim("a"), json!({"spec": {"storageClassName": site.name}}))])
        .ok();
    assert_eq!(site.live(&claim("a"))["status"]["phase"], "Pending");
    site.on_tag("status").ok().says("1 of 1 ready");
    let classless = with(&claim("b"), json!({"spec": {"storageClassName": "absent"}}));
    site.with("update --skip-gc --wait --timeout 1s", &[&classless]).exits(1).says("it is not bound");
    site.on_tag("status").ok().says("1 of 2 ready").says("it is not bound");
}

#[test]
fn a_wait_survives_an_expired_watch_and_an_account_that_cannot_watch() {
    for code in [410, 403] {
        let site = Site::with_workloads();
        let proxy = Proxy::once(&site, "GET", "watch=true", move |site| {
            site.pods().release("a");
            Fault::Answer(code)
        });
        proxy.site.with("update --wait --timeout 30s", &[&deployment_of("a", image("hold"))]).ok();
    }
}

#[test]
fn a_crd_whose_names_are_rejected_fails_at_once() {
    let site = Site::with_workloads();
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
    let site = Site::with_workloads();
    let brief = with(&job("brief", "example.test/job:hold"), json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    let gate = annotated(&deployment_of("gate", image("hold")), "kots.io/wait-for-ready", "true");
    let after = annotated(
        &config_map("after"),
        "config.kubernetes.io/depends-on",
        &format!("apps/namespaces/{}/Deployment/gate", site.name),
    );
    let mut run = site.start("update --wait --timeout 20s", &[&brief, &gate, &after]);
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines().map(Result::unwrap);
    log.find(|line| line.starts_with("waiting for readiness")).unwrap();
    site.pods().release("brief");
    eventually("the Job is cleaned up", || site.live(&brief).is_null());
    site.pods().release("gate");
    Run::of_child(run).ok();
}
