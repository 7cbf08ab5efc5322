//! The wait for a hook: it must run to its end, and its log is shown meanwhile.

use serde_json::{Value, json};

use super::{Watched, printing};
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site, eventually};

const WAIT: &str = "update --wait --timeout 90s";

fn hook(object: &Value) -> Value {
    annotated(object, "helm.sh/hook", "post-install,post-upgrade")
}

fn hook_job(container: Value, spec: Value) -> Value {
    let job = with(&job("a", ""), json!({"spec": {"template": {"spec": running(container)}}}));
    hook(&with(&job, json!({"spec": spec})))
}

/// The lines of containers that were shown before any error.
fn log_of(run: &Run) -> Vec<&str> {
    let lines = run.stderr.lines().take_while(|line| !line.starts_with("error: "));
    lines.filter_map(|line| line.strip_prefix("  | ")).collect()
}

#[test]
fn a_hooks_log_is_shown_as_it_runs_with_secrets_masked() {
    let site = Site::with_workloads();
    site.create(&secret("theirs", json!({"KEY": "correct-horse-battery"})));
    let container = with(&printing("hold", "using $(KEY)"), json!({"envFrom": [{"secretRef": {"name": "theirs"}}]}));
    let mut run = Watched::start(&site, WAIT, &[&hook_job(container, json!({}))]);
    run.hears(&format!("Job {}/a: log of pod a-", site.name)).hears("| using (hidden)\n");
    site.pods().print("a", "wrapped correct-h");
    run.hears("| wrapped ");
    site.pods().print("a", "orse-battery!\nlast");
    site.pods().release("a");
    assert_eq!(log_of(&run.finish().ok()), ["using (hidden)", "wrapped (hidden)", "(hidden)!", "last"]);
}

#[test]
fn a_hook_that_is_over_at_once_shows_its_whole_log_in_order() {
    let site = Site::with_workloads();
    let lines: Vec<String> = (0..3000).map(|n| format!("line {n}")).collect();
    let init = with(&printing("1", &lines[..1500].join("\n")), json!({"name": "setup"}));
    let job =
        hook_job(printing("1", &lines[1500..].join("\n")), json!({"template": {"spec": {"initContainers": [init]}}}));
    let path = site.path(&job);
    let proxy = Proxy::once(&site, "GET", "metadata.name%3Da&watch=true", move |site| {
        eventually("the Job is complete", || site.lab.api.get(&path)["status"]["completionTime"].is_string());
        Fault::None
    });
    assert_eq!(log_of(&proxy.site.with(WAIT, &[&job]).ok()), lines);
}

#[test]
fn every_retry_is_shown_in_order() {
    for policy in ["Never", "OnFailure"] {
        let site = Site::with_workloads();
        let job = hook_job(printing("hold", "start"), json!({"template": {"spec": {"restartPolicy": policy}}}));
        let mut run = Watched::start(&site, WAIT, &[&job]);
        run.hears("| start");
        site.pods().print("a", "first fails");
        site.pods().exit("a", 1);
        site.pods().print("a", "second works");
        site.pods().release("a");
        assert_eq!(log_of(&run.finish().ok()), ["start", "first fails", "start", "second works"], "{policy}");
    }
}

#[test]
fn a_log_that_fails_to_open_is_tried_again_and_a_flood_is_cut() {
    let site = Site::with_workloads();
    let proxy = Proxy::once(&site, "GET", "/log?", |_| Fault::Answer(500));
    let run = proxy.site.with(WAIT, &[&hook_job(printing("1", &"x\n".repeat(12_000)), json!({}))]).ok();
    assert_eq!(log_of(&run).len(), 10_000);
    run.says("its log is too long");
}

#[test]
fn a_failure_or_a_timeout_ends_with_the_last_lines() {
    let log: String = (1..=15).map(|n| format!("step {n}.\n")).collect();
    for (tag, timeout, what) in [("crash", "90s", "has failed"), ("hold", "5s", "has not finished after 5s")] {
        let job = hook_job(printing(tag, &log), json!({"backoffLimit": 0}));
        let site = Site::with_workloads();
        if tag == "hold" {
            // The next run resumes this Job, so its timeout does not race with the pod's start.
            site.with("update --timeout 1s", &[&job]).exits(1);
            site.pods().await_running("a");
        }
        let run = site.with(&format!("update --wait --timeout {timeout} -o json"), &[&job]).exits(1);
        let error = run.json()["errors"][0].to_string();
        assert!(error.contains(what) && error.matches("| step").count() == 10 && error.contains("step 15."), "{error}");
        assert_eq!(log_of(&run).len(), 15, "{}", run.stderr);
    }
    let job = hook_job(printing("crash", &log), json!({"backoffLimit": 0}));
    Site::with_workloads().with("update --wait --logs=false", &[&job]).exits(1).says("exit code 1").never_says("step");
}

#[test]
fn a_ready_pod_and_a_suspended_job_are_not_finished() {
    let site = Site::with_workloads();
    let suspended = hook_job(json!({}), json!({"suspend": true}));
    site.with("update --wait --timeout 1s", &[&suspended]).exits(1).says("has not finished after 1s: it is suspended");
    let site = Site::with_workloads();
    let mut run = Watched::start(&site, WAIT, &[&hook(&pod("a", running(json!({}))))]);
    run.hears("it is still running");
    run.interrupt();
    let once = pod("a", with(&running(printing("1", "done")), json!({"restartPolicy": "Never"})));
    let once = annotated(&once, "argocd.argoproj.io/hook", "PostSync");
    assert_eq!(log_of(&Site::with_workloads().with(WAIT, &[&once]).ok()), ["done"]);
}

#[test]
fn a_hook_that_vanishes_has_failed_unless_it_had_finished() {
    let site = Site::with_workloads();
    let job = hook_job(printing("hold", "started"), json!({}));
    let mut run = Watched::start(&site, WAIT, &[&job]);
    run.hears("| started");
    site.remove(&job);
    run.finish().exits(1).says("has failed: it was deleted before it was seen to finish").never_says("did not come");

    for (tag, fault, code) in [("1", Fault::None, 0), ("1", Fault::Drop, 0), ("crash", Fault::None, 1)] {
        let site = Site::with_workloads();
        let brief = hook_job(image(tag), json!({"ttlSecondsAfterFinished": 0, "backoffLimit": 0}));
        let path = site.path(&brief);
        let proxy = Proxy::once(&site, "GET", "metadata.name%3Da&watch=true", move |site| {
            eventually("the Job is swept", || site.lab.api.get(&path).is_null());
            fault
        });
        proxy.site.with(WAIT, &[&brief]).exits(code).never_says("before it was seen");
    }
}
