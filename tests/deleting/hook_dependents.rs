//! Data that would go along with a hook.

use serde_json::{Value, json};

use super::pod_claims::{await_bound, only_pod, scratch_of, with_scratch};
use crate::support::Site;
use crate::support::objects::*;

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
    site.with("update", &[&hook, &config_map("b")]).ok();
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
    let input = [&crd, &hook, &config_map("c")];
    site.with("diff -o json", &input).exits(10).reports("needs-consent");
    site.sorts(&[&hook, &claim("disk")], &[], || site.update(&input))
        .says("is not created afresh")
        .says("/disk, which");
    let (before, input) = (site.uid(&hook), [&crd, &hook, &config_map("d")]);
    site.with("diff --delete-data */disk", &input).exits(10).says("DESTROYS DATA");
    site.with("update --delete-data */disk", &input).ok();
    assert_ne!(site.uid(&hook), before);
}

#[test]
fn what_delete_removes_as_planned_is_not_in_the_way_of_a_hook_that_runs_afterwards() {
    let site = Site::with_workloads();
    let hook = annotated(&job("register", "example.test/app:1"), "helm.sh/hook", "post-install,post-delete");
    site.update(&[&hook, &config_map("a")]);
    await_bound(&site, &site.create(&owned_by(&claim("work"), &site.live(&hook))));
    site.on_tag("delete --dry-run --delete-data */work").ok().says("DESTROYS DATA");
    site.on_tag("delete --delete-data */work").ok().says("1 hook run");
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
        .never_says("is not created afresh")
        .says("of an earlier run is not deleted")
        .says("/disk, which");
    assert_eq!(names().split(' ').count(), 2);
}

#[test]
fn a_job_hook_runs_again_only_if_its_pod_owns_nothing_but_an_unmarked_ephemeral_volume() {
    let site = Site::with_workloads();
    let template = json!({"spec": {"template": {"spec": {"volumes": with_scratch()["volumes"]}}}});
    let hook = with(&job("migrate", "example.test/app:1"), template);
    let hook = annotated(&hook, "helm.sh/hook", "pre-install,pre-upgrade");
    site.update(&[&hook, &config_map("a")]);
    site.with("update", &[&hook, &config_map("b")]).ok().says("1 hook run");

    let pod = only_pod(&site);
    let update = || site.without_writes(|| site.with("update", &[&hook, &config_map("c")])).exits(1);
    await_bound(&site, &site.create(&owned_by(&claim("disk"), &pod)));
    update().says("/disk, which").says("holds data");
    site.edit(&claim("disk"), json!({"metadata": {"ownerReferences": null}}));
    site.edit(&scratch_of(&pod), json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}}));
    update().says("-scratch, which").says("is marked");
}
