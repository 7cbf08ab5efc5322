//! Claims that would go along with a workload, since one of its pods owns them.

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Site, eventually};

pub fn with_scratch() -> Value {
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}});
    with(&running(json!({})), json!({"volumes": [volume]}))
}

pub fn await_bound(site: &Site, disk: &Value) {
    eventually("the claim is bound", || site.uid(disk).is_some() && site.live(disk)["status"]["phase"] == "Bound");
}

/// The one pod in the site's namespace, once it is there.
pub fn only_pod(site: &Site) -> Value {
    let names = || site.kubectl("get pods -o jsonpath={.items[*].metadata.name}").ok().stdout;
    eventually("there is a pod", || !names().is_empty());
    site.live(&pod(&names(), json!({})))
}

pub fn scratch_of(pod: &Value) -> Value {
    claim(&format!("{}-scratch", pod["metadata"]["name"].as_str().unwrap()))
}

fn mark(site: &Site, disk: &Value, value: Option<&str>) {
    site.edit(disk, json!({"metadata": {"annotations": {"helm.sh/resource-policy": value}}}));
}

/// Deploys `app`, and returns its pod.
fn started(site: &Site, app: &Value) -> Value {
    site.with("update --wait", &[app, &config_map("a")]).ok();
    only_pod(site)
}

#[test]
fn a_workload_stays_for_a_marked_claim_of_its_pod_but_not_for_a_plain_ephemeral_volume() {
    let (site, app) = (Site::with_workloads(), workload("Deployment", "app", with_scratch()));
    let disk = scratch_of(&started(&site, &app));
    mark(&site, &disk, Some("keep"));
    site.sorts(&[&app, &disk], &[], || site.update(&[&config_map("a")])).says("-scratch, which");
    mark(&site, &disk, None);
    site.sorts(&[], &[&app], || site.with("update", &[&config_map("a")])).ok();
}

#[test]
fn a_mark_that_an_ephemeral_volume_gets_after_the_plan_was_made_counts_too() {
    let (site, app) = (Site::with_workloads(), workload("Deployment", "app", with_scratch()));
    let disk = scratch_of(&started(&site, &app));
    let proxy = Proxy::once(&site, "POST", "/configmaps", move |site| {
        mark(site, &disk, Some("keep"));
        Fault::None
    });
    site.sorts(&[&app], &[], || proxy.site.update(&[&config_map("b")]));
}

#[test]
fn an_ephemeral_volume_is_not_data_to_a_replacement_either_unless_it_is_marked() {
    let site = Site::with_workloads();
    let app = annotated(&workload("Deployment", "app", with_scratch()), "deploy.gitops/on-immutable", "replace");
    let disk = scratch_of(&started(&site, &app));
    let labels = json!({"tier": "web"});
    let spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    let input = [&with(&app, json!({"spec": spec})), &config_map("a")];
    mark(&site, &disk, Some("keep"));
    site.with("diff", &input).exits(1).says("-scratch, which");
    mark(&site, &disk, None);
    site.with("diff", &input).exits(10).never_says("DESTROYS DATA");
    site.with("update", &input).ok().says("1 replaced");
}

#[test]
fn a_namespace_goes_as_planned_after_a_workload_with_an_ephemeral_volume_unless_that_is_marked() {
    for flags in ["", "--wait"] {
        let site = Site::with_workloads();
        let name = site.unique("own");
        let (home, app) = (namespace(&name), inside(&workload("Deployment", "app", with_scratch()), &name));
        site.with("update --wait", &[&home, &app]).ok();
        let mark = |change| site.kubectl(&format!("annotate pvc --all -n {name} helm.sh/resource-policy{change}")).ok();
        mark("=keep");
        site.sorts(&[&home, &app], &[], || site.on_tag(&format!("delete {flags}")));
        mark("-");
        for line in ["delete --dry-run", "delete"] {
            site.on_tag(&format!("{line} {flags}")).ok().never_says("spared");
        }
        assert_eq!(site.uid(&app), None);
    }
}

#[test]
fn an_ephemeral_volume_that_is_taken_from_its_pod_during_the_run_is_data_from_then_on() {
    let site = Site::with_workloads();
    let name = site.unique("own");
    let (home, app) = (namespace(&name), inside(&workload("StatefulSet", "app", with_scratch()), &name));
    site.with("update --wait", &[&home, &app]).ok();
    let disk = inside(&claim("app-0-scratch"), &name);
    let rescued = disk.clone();
    let proxy = Proxy::once(&site, "DELETE", "/statefulsets", move |site| {
        site.edit(&rescued, json!({"metadata": {"ownerReferences": null}}));
        Fault::None
    });
    site.sorts(&[&home, &disk], &[&app], || proxy.site.on_tag("delete --allow-cascade")).says("holds data");
}
