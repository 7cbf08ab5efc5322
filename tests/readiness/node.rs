//! The lab's stand-in node, as kubectl and the real controllers see it. Other tests rest on these.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::{Value, json};

use super::await_status;
use crate::support::objects::*;
use crate::support::{Site, eventually};

#[track_caller]
fn await_warning(site: &Site, reason: &str, message: &str) {
    let events = format!("/api/v1/namespaces/{}/events?fieldSelector=type=Warning,reason={reason}", site.name);
    eventually(&format!("{reason} says {message}"), || {
        let list = site.lab.api.get(&events);
        list["items"].as_array().unwrap().iter().any(|event| event["message"].as_str().unwrap().contains(message))
    });
}

fn printing(tag: &str, log: &str) -> Value {
    running(with(&image(tag), json!({"env": [{"name": "LOG", "value": log}]})))
}

const WAITING: &str = "/containerStatuses/0/state/waiting/reason";

#[test]
fn every_kind_of_workload_rolls_out_as_kubectl_sees_it() {
    let site = Site::with_workloads();
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let name = kind.to_lowercase();
        site.create(&workload(kind, &name, running(image("1"))));
        site.kubectl(&format!("rollout status --timeout 90s {kind}/{name}")).ok();
        site.kubectl(&format!("set image {kind}/{name} main=example.test/app:2")).ok();
        site.kubectl(&format!("rollout status --timeout 90s {kind}/{name}")).ok();
    }
    let story = site.pods().story();
    assert!(story.starts_with("deployment started, deployment started, "), "{story}");
    assert!(story.contains("deployment exited 143") && story.contains("statefulset exited 143"), "{story}");
}

#[test]
fn the_tag_of_an_image_directs_its_container() {
    let site = Site::with_workloads();
    let [crash, oom, missing, unready] =
        ["crash", "oom", "missing", "unready"].map(|tag| site.create(&pod(tag, printing(tag, "one\ntwo"))));
    for (pod, reason, code) in [(&crash, "Error", 1), (&oom, "OOMKilled", 137)] {
        eventually("it has restarted", || {
            site.live(pod)["status"]["containerStatuses"][0]["restartCount"].as_u64() > Some(0)
        });
        let status = await_status(&site, pod, WAITING, "CrashLoopBackOff");
        let last = &status["containerStatuses"][0]["lastState"]["terminated"];
        assert_eq!((&last["reason"], &last["exitCode"]), (&json!(reason), &json!(code)));
    }
    await_warning(&site, "BackOff", "restarting failed container main");
    assert_eq!(site.kubectl("logs crash --previous --tail 1").ok().stdout, "two\n");
    await_status(&site, &missing, WAITING, "ImagePullBackOff");
    await_warning(&site, "Failed", "Failed to pull image");
    site.kubectl("logs missing").exits(1).says("is waiting to start");
    assert_eq!(await_status(&site, &unready, "/phase", "Running")["containerStatuses"][0]["ready"], false);
    site.kubectl("logs unready --previous").exits(1).says("not found");
    site.kubectl("set image pod/crash main=example.test/app:2").ok();
    await_status(&site, &crash, "/containerStatuses/0/ready", true);
}

#[test]
fn jobs_end_as_directed_and_the_journal_has_their_order() {
    let site = Site::with_workloads();
    let start = |name, tag| {
        site.create(&with(&job(name, &format!("example.test/job:{tag}")), json!({"spec": {"backoffLimit": 0}})))
    };
    await_status(&site, &start("good", "1"), "/succeeded", 1);
    await_status(&site, &start("bad", "crash"), "/failed", 1);
    let first = start("first", "hold");
    site.pods().await_running("first");
    let second = start("second", "hold");
    site.pods().await_running("second");
    site.pods().exit("second", 3);
    await_status(&site, &second, "/failed", 1);
    site.pods().release("first");
    await_status(&site, &first, "/succeeded", 1);
    assert_eq!(
        site.pods().story(),
        "good started, good exited 0, bad started, bad exited 1, \
         first started, second started, second exited 3, first exited 0"
    );
}

#[test]
fn a_log_is_followed_until_its_container_exits() {
    let site = Site::with_workloads();
    let init = json!({"restartPolicy": "Never", "initContainers": [{"name": "init", "image": "example.test/init"}]});
    site.create(&pod("a", with(&printing("hold", "first"), init)));
    await_status(&site, &pod("a", json!({})), "/phase", "Running");
    let mut kubectl = site.lab.kubectl(&site.kubeconfig);
    let mut kubectl = kubectl.args(["logs", "a", "-c", "main", "--follow"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(kubectl.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "first");
    site.pods().print("a", "second");
    assert_eq!(lines.next().unwrap(), "second");
    site.pods().release("a");
    assert_eq!(lines.next(), None);
    assert!(kubectl.wait().unwrap().success());
    assert_eq!(site.kubectl("logs a -c main --limit-bytes 8").ok().stdout, "first\nse");
}

#[test]
fn a_pod_waits_for_each_thing_that_it_needs() {
    let site = Site::with_workloads();
    let (data, settings) = (claim("data"), config_map("settings"));
    let volumes = json!([
        {"name": "data", "persistentVolumeClaim": {"claimName": "data"}},
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "extra", "secret": {"secretName": "extra", "optional": true}},
    ]);
    let env = json!([
        {"name": "WORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "word"}}},
        {"name": "LOG", "value": "the word is $(WORD)"},
    ]);
    let app = site.create(&pod("app", with(&running(json!({"env": env})), json!({"volumes": volumes}))));
    await_warning(&site, "FailedScheduling", "persistentvolumeclaim \"data\" not found");
    site.create(&data);
    await_warning(&site, "FailedMount", "configmap \"settings\" not found");
    site.create(&settings);
    await_status(&site, &app, WAITING, "CreateContainerConfigError");
    assert_eq!(site.pods().journal(), []);
    site.create(&secret("login", json!({"word": "sesame"})));
    await_status(&site, &app, "/phase", "Running");
    assert_eq!(site.kubectl("logs app").ok().stdout, "the word is sesame\n");
}

#[test]
fn a_claim_binds_by_its_class_and_outlives_a_pod_that_is_held_in_terminating() {
    let site = Site::with_workloads();
    let of_class = |name, class| site.create(&with(&claim(name), json!({"spec": {"storageClassName": class}})));
    let (lazy, stuck) = (of_class("lazy", "first-use"), of_class("stuck", "missing"));
    await_status(&site, &site.create(&claim("eager")), "/phase", "Bound");
    assert_eq!(site.live(&lazy)["status"]["phase"], "Pending");
    let app = site.create(&pod("app", mounting(&lazy)));
    await_status(&site, &app, "/phase", "Running");
    let volume = object("v1", "PersistentVolume", site.live(&lazy)["spec"]["volumeName"].as_str().unwrap(), json!({}));
    assert_eq!(site.live(&volume)["spec"]["persistentVolumeReclaimPolicy"], "Delete");

    site.pods().hold_terminating();
    site.remove(&app);
    site.remove(&lazy);
    // A Job takes longer than a shutdown would.
    await_status(&site, &site.create(&job("meanwhile", "example.test/job:1")), "/succeeded", 1);
    assert_eq!(site.live(&app)["status"]["phase"], "Running");
    assert_eq!(site.live(&volume)["status"]["phase"], "Bound");
    site.pods().release_terminating();
    eventually("the volume has gone", || site.live(&volume).is_null());
    assert_eq!(site.live(&stuck)["status"]["phase"], "Pending");
}
