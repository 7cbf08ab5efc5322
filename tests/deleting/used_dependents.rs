//! What a pod uses does not go along with its owner either.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

fn app(pod_spec: Value, tag: &str) -> Value {
    workload("Deployment", "app", with(&pod_spec, running(image(tag))))
}

fn shared_by(site: &Site, dependent: &Value, owners: [&Value; 2]) -> Value {
    let reference = |owner| owned_by(dependent, &site.live(owner))["metadata"]["ownerReferences"][0].take();
    let references = owners.map(|owner| with(&reference(owner), json!({"controller": false})));
    with(dependent, json!({"metadata": {"ownerReferences": references}}))
}

#[test]
fn a_token_that_a_foreign_pod_mounts_keeps_its_account_until_the_pod_has_ended() {
    let (site, [account, token]) = (Site::new(), account_and_token("robot"));
    site.update(&[&account, &config_map("a")]);
    site.create(&token);
    let user = site.create(&pod("theirs", mounting(&token)));
    site.with("diff", &[&config_map("a")]).ok().says("/theirs still names");
    site.sorts(&[&account], &[], || site.update(&[&config_map("a")])).says("/theirs still names");
    site.sorts(&[&account], &[], || site.with("delete", &[&account]).exits(1));
    site.set_status(&user, json!({"phase": "Succeeded"}));
    site.sorts(&[], &[&account], || site.update(&[&config_map("a")]));
}

#[test]
fn a_pod_that_starts_after_the_plan_was_made_counts_too() {
    let (site, [account, token]) = (Site::new(), account_and_token("robot"));
    site.update(&[&account]);
    site.create(&token);
    let proxy = Proxy::once(&site, "POST", "/configmaps", move |site| {
        site.create(&pod("late", mounting(&token)));
        Fault::None
    });
    site.sorts(&[&account], &[], || proxy.site.update(&[&config_map("a")]));
}

#[test]
fn a_claim_that_a_controller_made_keeps_it_for_any_user_but_its_own_pods() {
    let site = Site::new();
    let [of_foreign, of_input, of_own] =
        ["foreign", "input", "own"].map(|name| workload("StatefulSet", name, running(json!({}))));
    site.update(&[&of_foreign, &of_input, &of_own]);
    for (name, set) in [("foreign", &of_foreign), ("input", &of_input), ("own", &of_own)] {
        site.create(&owned_by(&claim(name), &site.live(set)));
        site.create(&owned_by(&pod(name, mounting(&claim(name))), &site.live(set)));
    }
    site.create(&pod("backup", mounting(&claim("foreign"))));
    let reader = workload("Deployment", "reader", mounting(&claim("input")));
    site.sorts(&[&of_foreign, &of_input], &[&of_own], || site.with("update --allow-data-loss", &[&reader]).ok())
        .says("/backup still names")
        .says("/reader still names");
}

#[test]
fn a_pod_that_goes_along_with_the_same_owner_keeps_nothing() {
    let (site, owner) = (Site::new(), config_map("owner"));
    site.update(&[&owner, &config_map("a")]);
    for dependent in [claim("disk"), pod("user", mounting(&claim("disk")))] {
        let mut dependent = owned_by(&dependent, &site.live(&owner));
        dependent["metadata"]["ownerReferences"][0]["controller"] = json!(false);
        site.create(&dependent);
    }
    site.sorts(&[], &[&owner], || site.update(&[&config_map("a")]));
}

#[test]
fn an_old_pod_keeps_the_account_of_its_token_and_wait_outlasts_it() {
    let (site, [account, token]) = (Site::with_workloads(), account_and_token("robot"));
    site.update(&[&account]);
    site.create(&token);
    site.with("update --wait", &[&account, &app(mounting(&token), "1")]).ok();
    let without = app(running(json!({})), "2");
    site.with("diff", &[&without]).exits(10).says("ServiceAccount").says("once that pod has gone");
    site.with("diff --wait", &[&without]).exits(10).says("1 to delete");
    site.sorts(&[], &[&account], || site.with("update --wait", &[&without]).ok());
}

#[test]
fn an_old_pod_that_outlasts_the_wait_keeps_the_owner_of_its_claim() {
    let (site, owner, disk) = (Site::with_workloads(), config_map("owner"), claim("disk"));
    site.update(&[&owner]);
    site.create(&owned_by(&disk, &site.live(&owner)));
    site.with("update --wait", &[&owner, &app(mounting(&disk), "1")]).ok();
    site.pods().hold_terminating();
    let without = app(running(json!({})), "2");
    site.sorts(&[&owner, &disk], &[], || site.with("update --wait --timeout 10s", &[&without]).ok())
        .says("/disk, which Pod");
    site.pods().release_terminating();
}

#[test]
fn a_claim_that_a_stateful_set_will_use_keeps_its_owner() {
    let site = Site::new();
    let [of_ours, of_theirs, of_named] = ["ours", "theirs", "named"].map(config_map);
    site.update(&[&of_ours, &of_theirs, &of_named]);
    for (name, owner) in [("data-db-0", &of_ours), ("data-theirs-0", &of_theirs), ("named", &of_named)] {
        site.create(&owned_by(&claim(name), &site.live(owner)));
    }
    site.create(&with(&set_that_deletes_claims(0), json!({"metadata": {"name": "theirs"}})));
    site.create(&workload("Deployment", "idle", mounting(&claim("named"))));
    site.sorts(&[&of_ours, &of_theirs, &of_named], &[], || site.update(&[&set_that_deletes_claims(0)]))
        .says("/db still names")
        .says("/theirs still names")
        .says("/idle still names");
}

#[test]
fn the_pod_of_another_owner_of_a_shared_dependent_keeps_nothing() {
    let site = Site::new();
    let [leaving, staying] = ["leaving", "staying"].map(|name| workload("StatefulSet", name, running(json!({}))));
    site.update(&[&leaving, &staying]);
    site.create(&shared_by(&site, &claim("shared"), [&leaving, &staying]));
    site.create(&owned_by(&pod("user", mounting(&claim("shared"))), &site.live(&staying)));
    site.sorts(&[&claim("shared")], &[&leaving], || site.update(&[&staying]));
}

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
    let reader = app(mounting(&disk), "1");
    site.update(&[&set(2), &reader]);
    site.create(&disk);
    site.without_writes(|| site.with("update", &[&set(1), &reader])).exits(1).says("/app still names it");
}

#[test]
fn a_hook_may_drain_a_claim_before_a_scale_down_but_cannot_use_it_afterwards() {
    let (site, set, disk) = (Site::with_workloads(), set_that_deletes_claims, claim("data-db-1"));
    let hook = |moment, tag| annotated(&hook_pod(with(&mounting(&disk), running(image(tag)))), "helm.sh/hook", moment);
    site.with("update --wait", &[&set(2)]).ok();
    site.with("diff", &[&set(1), &hook("post-upgrade", "1")]).exits(1).says("/check still names it");
    site.with("update --timeout 3s", &[&set(1), &hook("pre-upgrade", "missing")]).exits(1).never_says("still names");
    site.update(&[&set(1), &hook("pre-upgrade", "1")]).says("1 hook run");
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

#[test]
fn a_dependent_that_an_owner_in_the_input_uses_does_not_keep_its_other_owner() {
    let site = Site::new();
    let [leaving, staying] = ["leaving", "staying"].map(|it| workload("Deployment", it, mounting(&claim("shared"))));
    site.update(&[&leaving, &staying]);
    site.create(&shared_by(&site, &claim("shared"), [&leaving, &staying]));
    site.sorts(&[&claim("shared")], &[&leaving], || site.update(&[&staying]));
}

fn with_scratch() -> Value {
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}});
    with(&running(json!({})), json!({"volumes": [volume]}))
}

fn await_bound(site: &Site, disk: &Value) {
    eventually("the claim is bound", || site.uid(disk).is_some() && site.live(disk)["status"]["phase"] == "Bound");
}

fn hook_pod(pod_spec: Value) -> Value {
    let spec = with(&pod_spec, json!({"restartPolicy": "Never"}));
    annotated(&pod("check", spec), "helm.sh/hook", "pre-install,pre-upgrade")
}

#[test]
fn a_hook_that_owns_a_marked_claim_or_data_is_refused_by_the_plan() {
    let job = annotated(&job("migrate", "example.test/app:1"), "helm.sh/hook", "pre-install,pre-upgrade");
    let marked = annotated(&claim("disk"), "kots.io/keep", "true");
    for (hook, disk, why) in
        [(job, marked, "is marked"), (hook_pod(running(json!({}))), claim("check-disk"), "holds data")]
    {
        let site = Site::with_workloads();
        site.update(&[&hook, &config_map("a")]);
        await_bound(&site, &site.create(&owned_by(&disk, &site.live(&hook))));
        for line in ["diff", "update"] {
            site.without_writes(|| site.with(line, &[&hook, &config_map("b")])).exits(1).says("disk, which").says(why);
        }
        site.edit(&disk, json!({"metadata": {"ownerReferences": null}}));
        site.sorts(&[&disk], &[], || site.update(&[&hook, &config_map("b")]));
    }
}

#[test]
fn the_ephemeral_volume_of_a_hooks_pod_does_not_keep_it_from_running_again() {
    let site = Site::with_workloads();
    let (hook, disk) = (hook_pod(with_scratch()), claim("check-scratch"));
    site.update(&[&hook, &config_map("a")]);
    await_bound(&site, &disk);
    let before = site.uid(&hook);
    site.with("update --keep-pvcs", &[&hook, &config_map("b")]).ok();
    assert_ne!(site.uid(&hook), before);
}

#[test]
fn a_custom_resource_hook_is_made_afresh_despite_an_ephemeral_volume_and_warns_if_data_prevents_that() {
    let site = Site::with_workloads();
    let crd = widget_crd(&site.name, json!({}));
    let hook = annotated(&widget(&site.name, "flow", json!({})), "helm.sh/hook", "post-install,post-upgrade");
    site.update(&[&crd, &hook, &config_map("a")]);
    site.create(&owned_by(&pod("step", with_scratch()), &site.live(&hook)));
    await_bound(&site, &claim("step-scratch"));
    let before = site.uid(&hook);
    site.update(&[&crd, &hook, &config_map("b")]);
    assert_ne!(site.uid(&hook), before);

    await_bound(&site, &site.create(&owned_by(&claim("disk"), &site.live(&hook))));
    site.sorts(&[&hook, &claim("disk")], &[], || site.update(&[&crd, &hook, &config_map("c")]))
        .says("is not created afresh")
        .says("/disk, which");
}

#[test]
fn what_delete_removes_as_planned_is_not_in_the_way_of_a_hook_that_runs_afterwards() {
    let site = Site::with_workloads();
    let hook = annotated(&job("register", "example.test/app:1"), "helm.sh/hook", "post-install,post-delete");
    site.update(&[&hook, &config_map("a")]);
    await_bound(&site, &site.create(&owned_by(&claim("work"), &site.live(&hook))));
    site.on_tag("delete --dry-run").ok().says("DESTROYS DATA");
    site.on_tag("delete").ok().says("1 hook run");
}

#[test]
fn a_hook_that_a_later_one_needs_is_deleted_last_and_so_is_in_its_own_way() {
    let site = Site::with_workloads();
    let hook = annotated(&job("register", "example.test/app:1"), "helm.sh/hook", "post-install,post-delete");
    let later = annotated(&job("report", "example.test/app:1"), "helm.sh/hook", "post-delete");
    let reference = format!("batch/namespaces/{}/Job/register", site.name);
    site.update(&[&hook, &annotated(&later, "config.kubernetes.io/depends-on", &reference), &config_map("a")]);
    await_bound(&site, &site.create(&owned_by(&claim("work"), &site.live(&hook))));
    for line in ["delete --dry-run", "delete"] {
        site.without_writes(|| site.on_tag(line)).exits(1).says("/work, which").says("holds data");
    }
}

#[test]
fn a_custom_resource_hook_with_a_generated_name_is_made_afresh_beside_one_that_owns_data() {
    let site = Site::with_workloads();
    let crd = widget_crd(&site.name, json!({}));
    let named = |name: &str| widget(&site.name, name, json!({}));
    let hook = with(&named(""), json!({"metadata": {"name": null, "generateName": "flow-"}}));
    let hook = annotated(&hook, "helm.sh/hook", "post-install,post-upgrade");
    let names = || site.kubectl(&format!("get widgets.{}.test -o jsonpath={{..metadata.name}}", site.name)).ok().stdout;
    site.update(&[&crd, &hook, &config_map("a")]);
    let first = named(&names());
    await_bound(&site, &site.create(&owned_by(&claim("disk"), &site.live(&first))));
    site.sorts(&[&first, &claim("disk")], &[], || site.update(&[&crd, &hook, &config_map("b")]))
        .never_says("is not created afresh");
    assert_eq!(names().split(' ').count(), 2);
}
