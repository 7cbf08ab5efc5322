//! Jobs and bare pods.

use serde_json::{Value, json};

use super::{await_condition, await_status, becomes_ready, stays_unready};
use crate::support::Site;
use crate::support::objects::*;

fn held_job(spec: Value) -> Value {
    with(&job("a", "example.test/job:hold"), json!({"spec": spec}))
}

/// Its pods, `a-0` and `a-1`, are running.
fn pair_of_workers(site: &Site, spec: Value) -> Value {
    let job = held_job(with(&json!({"completionMode": "Indexed", "completions": 2, "parallelism": 2}), spec));
    site.update(&[&job]);
    ["a-0", "a-1"].into_iter().for_each(|name| site.pods().await_running(name));
    job
}

#[test]
fn a_job_says_how_far_it_has_come_and_outlasts_a_failure_that_it_may_retry() {
    let site = Site::with_workloads();
    let job = pair_of_workers(&site, json!({}));
    site.pods().release("a-0");
    await_status(&site, &job, "/succeeded", 1);
    site.pods().exit("a-1", 1);
    await_status(&site, &job, "/failed", 1);
    stays_unready(&site, &job).says("it has not completed: 1 of 2 pods have succeeded, 1 failed");
}

#[test]
fn a_job_whose_outcome_is_settled_is_waited_for_until_its_pods_have_stopped() {
    // An older controller ends such a Job at once.
    if crate::lab::programs::is_older_than(31) {
        return;
    }
    let first_is_enough = json!({"successPolicy": {"rules": [{"succeededCount": 1}]}});
    for (spec, exit_code, condition) in
        [(json!({"backoffLimit": 0}), 1, "FailureTarget"), (first_is_enough, 0, "SuccessCriteriaMet")]
    {
        let site = Site::with_workloads();
        let job = pair_of_workers(&site, spec);
        site.pods().hold_terminating();
        site.pods().exit("a-0", exit_code);
        await_condition(&site, &job, condition);
        stays_unready(&site, &job).says(&format!("its last pods are being stopped: {condition} is True"));
        site.pods().release_terminating();
        site.with("update --wait", &[&job]).exits(exit_code).never_says("is not ready after");
    }
}

#[test]
fn a_suspended_job_and_a_cron_job_are_not_waited_for() {
    let site = Site::with_workloads();
    becomes_ready(&site, &held_job(json!({"suspend": true})));
    stays_unready(&site, &held_job(json!({"suspend": false})));
    let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": held_job(json!({}))["spec"]}});
    becomes_ready(&site.with_tag("cron"), &object("batch/v1", "CronJob", "yearly", json!({"spec": spec})));
}

#[test]
fn a_pod_that_keeps_restarting_gives_its_last_exit() {
    let site = Site::with_workloads();
    let greedy = pod("a", running(image("oom")));
    site.update(&[&greedy]);
    await_status(&site, &greedy, "/containerStatuses/0/lastState/terminated/exitCode", 137);
    stays_unready(&site, &greedy).says("OOMKilled: exit code 137");
    becomes_ready(&site, &pod("a", running(image("2"))));
}

#[test]
fn a_pod_that_fails_for_good_ends_the_wait() {
    let failing_init =
        json!({"restartPolicy": "Never", "initContainers": [{"name": "init", "image": "example.test/init:crash"}]});
    let run = Site::with_workloads()
        .with("update --wait --timeout 1h", &[&pod("a", with(&running(json!({})), failing_init))]);
    run.exits(1).says("/a has failed").says("container init: Error: exit code 1");
}
