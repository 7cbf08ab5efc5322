//! An ordinary Job with a TTL, which Kubernetes deletes when it has ended.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::{Site, eventually};

fn expiring(tag: &str, seconds: u32) -> Value {
    let spec = json!({"ttlSecondsAfterFinished": seconds, "backoffLimit": 0});
    with(&job("once", &format!("example.test/app:{tag}")), json!({"spec": spec}))
}

fn runs(site: &Site) -> usize {
    site.pods().journal().iter().filter(|entry| entry.exit_code.is_none()).count()
}

fn await_sweep(site: &Site, expected_runs: usize) {
    eventually("the Job is swept", || runs(site) == expected_runs && site.live(&expiring("", 0)).is_null());
}

fn creates_it(site: &Site, input: &[&Value]) -> bool {
    site.with("diff -o json", input).changes().contains(&"create Job once".to_owned())
}

#[test]
fn it_does_not_run_again_until_its_config_changes() {
    let (site, first) = (Site::with_workloads(), expiring("1", 0));
    site.update(&[&first]);
    await_sweep(&site, 1);
    site.assert_settled(&[&first]);
    site.with("diff --save-plan plan", &[&first, &config_map("a")]).exits(10);
    site.run("update --plan plan --wait --timeout 60s").ok();
    site.with("update -t ConfigMap/b", &[&first, &config_map("b")]).ok();
    site.on_tag("rollback 1").ok();
    site.assert_settled(&[&first]);
    assert_eq!(runs(&site), 1);
    site.update(&[&expiring("2", 0)]);
    await_sweep(&site, 2);
}

#[test]
fn it_runs_again_if_its_own_run_or_a_later_one_saw_it_fail() {
    for waits in [true, false] {
        let (site, job) = (Site::with_workloads(), expiring("crash", 3600));
        site.with(&format!("update --wait={waits} --timeout 60s"), &[&job]).exits(waits.into());
        eventually("it has failed", || site.live(&job)["status"]["conditions"].to_string().contains("\"Failed\""));
        if !waits {
            site.update(&[&job]);
            site.assert_settled(&[&job]);
        }
        site.remove(&job);
        assert!(creates_it(&site, &[&job]), "{waits}");
    }
}

#[test]
fn a_release_that_fails_for_another_reason_owes_it_only_if_it_did_not_get_to_it() {
    for (phase, is_owed) in [("-1", true), ("1", false)] {
        let (site, job) = (Site::with_workloads(), expiring("1", 0));
        let invalid = annotated(&service("invalid", json!({"ports": [{"port": 0}]})), "kots.io/creation-phase", phase);
        site.with("update --preflight=false", &[&job, &invalid]).exits(1);
        await_sweep(&site, usize::from(!is_owed));
        assert_eq!(creates_it(&site, &[&job]), is_owed);
    }
}

#[test]
fn one_that_is_gone_before_its_ttl_can_have_passed_was_not_swept() {
    let (site, job) = (Site::new(), expiring("1", 86400));
    site.update(&[&job]);
    site.update(&[&job, &config_map("a")]);
    site.kubectl("delete job once").ok();
    assert!(creates_it(&site, &[&job, &config_map("a")]));
}
