//! Who keeps a StatefulSet with `whenScaled: Delete` from being scaled down.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

const HOOK: &str = "helm.sh/hook";

#[test]
fn a_set_is_not_scaled_down_if_a_claim_would_go_that_another_pod_mounts() {
    let (site, set) = (Site::new(), set_that_deletes_claims);
    site.update(&[&set(3)]);
    for (name, disk) in [("db-1", claim("data-db-1")), ("db-2", claim("data-db-2"))] {
        site.create(&disk);
        site.create(&owned_by(&pod(name, mounting(&disk)), &site.live(&set(3))));
    }
    site.create(&pod("backup", mounting(&claim("data-db-1"))));
    for line in ["diff", "update"] {
        site.without_writes(|| site.with(line, &[&set(1)])).exits(1).says("/data-db-1, but Pod").says("/backup");
    }
    site.update(&[&set(2)]).says("1 updated");
}

#[test]
fn a_set_is_not_scaled_down_if_a_claim_would_go_that_the_input_names() {
    let (site, set, disk) = (Site::new(), set_that_deletes_claims, claim("data-db-1"));
    let reader = workload("Deployment", "app", with(&mounting(&disk), running(image("1"))));
    site.update(&[&set(2), &reader]);
    site.create(&disk);
    site.without_writes(|| site.with("update", &[&set(1), &reader])).exits(1).says("/app still names it");
}

fn user_of_the_claim(kind: &str, moment: &str, tag: &str) -> Value {
    let spec = with(&mounting(&claim("data-db-1")), running(image(tag)));
    let once = with(&spec, json!({"restartPolicy": "Never"}));
    let object = match kind {
        "Pod" => pod("drain", once),
        "Job" => with(&job("drain", ""), json!({"spec": {"template": {"spec": once}}})),
        _ => workload(kind, "drain", spec),
    };
    annotated(&object, HOOK, moment)
}

fn with_two_replicas() -> Site {
    let site = Site::with_workloads();
    site.with("update --wait", &[&set_that_deletes_claims(2)]).ok();
    site
}

#[test]
fn a_hook_keeps_the_claim_unless_it_has_ended_before_the_set_is_applied() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims(1));
    let job = |moment| user_of_the_claim("Job", moment, "1");
    let in_wave = |wave| {
        let sync = json!({HOOK: null, "argocd.argoproj.io/hook": "Sync", "argocd.argoproj.io/sync-wave": wave});
        with(&job(""), json!({"metadata": {"annotations": sync}}))
    };
    let reference = format!("apps/namespaces/{}/StatefulSet/db", site.name);
    let after_the_set = annotated(&job("pre-upgrade"), "config.kubernetes.io/depends-on", &reference);
    let endless = user_of_the_claim("Deployment", "pre-upgrade", "1");
    let on_failure = annotated(&in_wave("-1"), "argocd.argoproj.io/hook", "SyncFail");
    for hook in [job("post-upgrade"), in_wave("0"), on_failure, after_the_set, endless] {
        site.with("diff --delete-data */data-db-1", &[&set, &hook]).exits(1).says("/drain still names it");
    }
    for hook in [job("pre-upgrade"), in_wave("-1"), job("post-rollback")] {
        site.with("diff --delete-data */data-db-1", &[&set, &hook]).exits(10).says("DESTROYS DATA");
    }
    site.with("diff --hooks skip --delete-data */data-db-1", &[&set, &job("post-upgrade")]).exits(10);
}

#[test]
fn only_the_hooks_of_a_rollback_keep_it_from_scaling_down() {
    for (moment, status) in [("post-rollback", 1), ("post-upgrade", 0)] {
        let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
        site.with("update --hooks skip --delete-data */data-db-1", &[&set(1), &user_of_the_claim("Job", moment, "1")])
            .ok();
        site.with("update --wait", &[&set(2)]).ok();
        let run = site.on_tag("rollback --dry-run --delete-data */data-db-1").exits(status);
        assert_eq!(run.stderr.contains("/drain still names it"), status == 1, "{}", run.stderr);
    }
}

#[test]
fn the_pod_of_a_hook_that_does_not_run_again_keeps_the_claim() {
    let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
    let hook = user_of_the_claim("Deployment", "post-install", "1");
    site.with("update --wait", &[&set(2), &hook]).ok();
    site.pods().await_running("drain");
    site.without_writes(|| site.with("update --delete-data */data-db-1", &[&set(1), &hook]))
        .exits(1)
        .says("/drain still names it");

    let (site, hook) = (with_two_replicas(), user_of_the_claim("Job", "pre-upgrade", "hold"));
    site.with("update --timeout 2s --delete-data */data-db-1", &[&set(1), &hook]).exits(1);
    site.pods().await_running("drain");
    site.without_writes(|| site.with("update --hooks skip --delete-data */data-db-1", &[&set(1), &hook]))
        .exits(1)
        .says("/drain still names it");
}

#[test]
fn a_hook_that_has_failed_to_drain_the_claim_may_try_again() {
    let generated = json!({"metadata": {"name": null, "generateName": "drain-"}});
    for (kind, naming) in [("Pod", json!({})), ("Job", generated)] {
        let (site, set) = (with_two_replicas(), set_that_deletes_claims(1));
        let hook = |tag| with(&user_of_the_claim(kind, "pre-upgrade", tag), naming.clone());
        site.with("update --timeout 3s --delete-data */data-db-1", &[&set, &hook("missing")])
            .exits(1)
            .never_says("still names");
        site.with("update --delete-data */data-db-1", &[&set, &hook("1")]).ok().says("1 hook run");
    }
}

#[test]
fn a_draining_hook_that_stays_gets_a_warning_since_its_pod_holds_the_claim() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims(1));
    let hook = user_of_the_claim("Job", "pre-upgrade", "1");
    site.with("diff --delete-data */data-db-1", &[&set, &hook]).exits(10).says("hook-succeeded");
    let fleeting = with(&hook, json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    site.with("diff --delete-data */data-db-1", &[&set, &fleeting]).exits(10).never_says("hook-succeeded");
    let tidy = annotated(&hook, "helm.sh/hook-delete-policy", "hook-succeeded");
    site.with("update --wait --delete-data */data-db-1", &[&set, &tidy]).ok().never_says("hook-succeeded");
    site.on_tag("rollback --wait").ok();
}

#[test]
fn a_later_hook_that_is_stuck_does_not_block_the_update_that_takes_the_claim_out_of_it() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims);
    site.with("update --timeout 3s", &[&set(2), &user_of_the_claim("Job", "post-upgrade", "missing")]).exits(1);
    let mended = annotated(&job("drain", "example.test/app:1"), HOOK, "post-upgrade");
    site.with("diff --hooks skip --delete-data */data-db-1", &[&set(1), &mended]).exits(1).says("stop that use");
    site.with("update --delete-data */data-db-1", &[&set(1), &mended]).ok().says("1 hook run");
}

#[test]
fn a_pod_that_has_ended_gets_a_warning_since_it_holds_the_claim() {
    let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
    let hook = user_of_the_claim("Job", "post-install", "1");
    site.with("update --wait", &[&set(2), &hook]).ok();
    site.with("diff --delete-data */data-db-1", &[&set(1), &hook]).exits(10).says("/drain-").says("cannot grow back");
}

#[test]
fn scaling_down_destroys_only_the_claims_that_it_has_consent_for() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims);
    site.without_writes(|| site.with("update -o json", &[&set(1)])).exits(1).reports("needs-consent");
    let consenting = |line: &str| format!("{line} --delete-data PersistentVolumeClaim/data-db-1");
    site.with(&consenting("diff"), &[&set(1)])
        .exits(10)
        .says("DESTROYS DATA: PersistentVolumeClaim")
        .never_says("db-0");

    // Someone scales the set up while the run is under way.
    let proxy = Proxy::once(&site, "POST", "/configmaps", |site| {
        site.edit(&set_that_deletes_claims(2), json!({"spec": {"replicas": 3}}));
        super::pod_claims::await_bound(site, &claim("data-db-2"));
        Fault::None
    });
    proxy.site.with(&consenting("update -o json"), &[&set(1), &config_map("a")]).exits(1).reports("needs-consent");
    assert_eq!(site.live(&set(1))["spec"]["replicas"], 3);

    site.with("update --wait --keep-pvcs=false", &[&set(1)]).ok();
    eventually("Kubernetes has deleted the claims", || site.uid(&claim("data-db-1")).is_none());
}
