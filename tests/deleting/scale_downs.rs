//! Who keeps a StatefulSet with `whenScaled: Delete` from being scaled down.

use serde_json::{Value, json};

use crate::support::Site;
use crate::support::objects::*;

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

#[test]
fn a_scale_down_says_if_it_cannot_see_the_pods() {
    let (site, set) = (Site::new(), set_that_deletes_claims);
    let kinds = ["statefulsets", "persistentvolumeclaims", "secrets", "leases"];
    let limited = site.restricted(json!([{"apiGroups": ["*"], "resources": kinds, "verbs": ["*"]}]));
    limited.update(&[&set(2)]);
    site.create(&claim("data-db-1"));
    limited.update(&[&set(1)]).says("pods cannot be listed");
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
        site.with("diff", &[&set, &hook]).exits(1).says("/drain still names it");
    }
    for hook in [job("pre-upgrade"), in_wave("-1"), job("post-rollback")] {
        site.with("diff", &[&set, &hook]).exits(10).says("DESTROYS DATA");
    }
    site.with("diff --hooks skip", &[&set, &job("post-upgrade")]).exits(10);
}

#[test]
fn only_the_hooks_of_a_rollback_keep_it_from_scaling_down() {
    for (moment, status) in [("post-rollback", 1), ("post-upgrade", 0)] {
        let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
        site.with("update --hooks skip", &[&set(1), &user_of_the_claim("Job", moment, "1")]).ok();
        site.with("update --wait", &[&set(2)]).ok();
        let run = site.on_tag("rollback --dry-run").exits(status);
        assert_eq!(run.stderr.contains("/drain still names it"), status == 1, "{}", run.stderr);
    }
}

#[test]
fn the_pod_of_a_hook_that_does_not_run_again_keeps_the_claim() {
    let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
    let hook = user_of_the_claim("Deployment", "post-install", "1");
    site.with("update --wait", &[&set(2), &hook]).ok();
    site.pods().await_running("drain");
    site.without_writes(|| site.with("update", &[&set(1), &hook])).exits(1).says("but Pod").says("/drain-");

    let (site, hook) = (with_two_replicas(), user_of_the_claim("Job", "pre-upgrade", "hold"));
    site.with("update --timeout 2s", &[&set(1), &hook]).exits(1);
    site.pods().await_running("drain");
    site.without_writes(|| site.with("update --hooks skip", &[&set(1), &hook])).exits(1).says("but Pod");
}

#[test]
fn a_hook_that_has_failed_to_drain_the_claim_may_try_again() {
    let generated = json!({"metadata": {"name": null, "generateName": "drain-"}});
    for (kind, naming) in [("Pod", json!({})), ("Job", generated)] {
        let (site, set) = (with_two_replicas(), set_that_deletes_claims(1));
        let hook = |tag| with(&user_of_the_claim(kind, "pre-upgrade", tag), naming.clone());
        site.with("update --timeout 3s", &[&set, &hook("missing")]).exits(1).never_says("still names");
        site.update(&[&set, &hook("1")]).says("1 hook run");
    }
}

#[test]
fn a_draining_hook_that_stays_gets_a_warning_since_its_pod_holds_the_claim() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims(1));
    let hook = user_of_the_claim("Job", "pre-upgrade", "1");
    site.with("diff", &[&set, &hook]).exits(10).says("hook-succeeded");
    let fleeting = with(&hook, json!({"spec": {"ttlSecondsAfterFinished": 0}}));
    site.with("diff", &[&set, &fleeting]).exits(10).never_says("hook-succeeded");
    let tidy = annotated(&hook, "helm.sh/hook-delete-policy", "hook-succeeded");
    site.with("update --wait", &[&set, &tidy]).ok().never_says("hook-succeeded");
    site.on_tag("rollback --wait").ok();
}

#[test]
fn a_later_hook_that_is_stuck_does_not_block_the_update_that_takes_the_claim_out_of_it() {
    let (site, set) = (with_two_replicas(), set_that_deletes_claims);
    site.with("update --timeout 3s", &[&set(2), &user_of_the_claim("Job", "post-upgrade", "missing")]).exits(1);
    let mended = annotated(&job("drain", "example.test/app:1"), HOOK, "post-upgrade");
    site.with("diff --hooks skip", &[&set(1), &mended]).exits(1).says("stop that use");
    site.update(&[&set(1), &mended]).says("1 hook run");
}

#[test]
fn a_pod_that_has_ended_gets_a_warning_since_it_holds_the_claim() {
    let (site, set) = (Site::with_workloads(), set_that_deletes_claims);
    let hook = user_of_the_claim("Job", "post-install", "1");
    site.with("update --wait", &[&set(2), &hook]).ok();
    site.with("diff", &[&set(1), &hook]).exits(10).says("/drain-").says("cannot grow back");
}
