//! Namespaces and CRDs take their contents with them, and operators finalize theirs.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{Run, Site, eventually};

#[test]
fn a_dropped_namespace_stays_while_the_input_has_something_in_it() {
    let site = Site::new();
    let home = namespace(&site.unique("home"));
    let [old, new] = ["old", "new"].map(|name| inside(&config_map(name), &site.unique("home")));
    site.update(&[&home, &old]);
    site.sorts(&[&home, &old], &[], || site.with("update --allow-cascade", &[&old]).ok().says("which is in the input"));
    site.sorts(&[&home], &[&old], || site.update(&[&new]));
}

#[test]
fn a_dropped_namespace_is_spared_for_a_foreign_object_and_goes_once_empty() {
    let site = Site::new();
    let name = site.unique("home");
    let (home, app, web) =
        (namespace(&name), inside(&deployment("app"), &name), inside(&service("web", json!({})), &name));
    site.update(&[&config_map("a"), &home, &app, &web]);
    let set =
        site.create(&owned_by(&inside(&workload("ReplicaSet", "app-1", running(json!({}))), &name), &site.live(&app)));
    site.await_object(&inside(&object("v1", "ServiceAccount", "default", json!({})), &name));
    site.await_object(&inside(&object("v1", "Endpoints", "web", json!({})), &name));
    site.create(&owned_by(&inside(&pod("app-1-a", running(json!({}))), &name), &set));
    site.create(&inside(&object("coordination.k8s.io/v1", "Lease", "leader", json!({})), &name));
    site.create(&inside(&config_map("kube-root-ca.crt"), &name));
    let foreign = site.create(&inside(&secret("backup-key", json!({})), &name));

    assert_eq!(
        site.with("diff -o json", &[&config_map("a")]).exits(10).spared(),
        [format!("Namespace {name}: foreign")]
    );
    site.remove(&foreign);
    site.sorts(&[], &[&home, &app, &web], || site.update(&[&config_map("a")]));
    site.assert_settled(&[&config_map("a")]);
}

#[test]
fn allow_cascade_waives_foreign_objects_and_never_marked_ones() {
    let site = Site::new();
    let names = ["foreign", "marked", "named"].map(|name| site.unique(name));
    let [foreign, marked, named] = names.each_ref().map(|name| namespace(name));
    site.update(&[&config_map("a"), &foreign, &marked, &named]);
    site.create(&inside(&config_map("theirs"), &names[0]));
    site.create(&inside(&annotated(&config_map("theirs"), "kots.io/keep", "true"), &names[1]));
    let line = format!("update --keep-namespace {}", names[2]);
    site.sorts(&[&foreign, &marked, &named], &[], || site.with(&line, &[&config_map("a")]).ok());
    site.sorts(&[&marked, &named], &[&foreign], || {
        site.with(&format!("{line} --allow-cascade"), &[&config_map("a")]).ok()
    });
}

#[test]
fn kubernetes_own_namespaces_never_go() {
    let site = Site::new();
    let system = namespace(&format!("kube-{}", site.name));
    site.update(&[&config_map("a"), &system]);
    site.sorts(&[&system], &[], || site.with("update --allow-cascade", &[&config_map("a")]).ok().says("never deleted"));
    site.run(&format!("delete --dry-run --allow-cascade {}", site.input(&[&namespace("default")])))
        .says("! Namespace default");
}

#[test]
fn a_dropped_crd_is_spared_for_a_wanted_or_foreign_resource_and_goes_once_empty() {
    let site = Site::new();
    let (crd, ours) = (widget_crd(&site.name, json!({})), widget(&site.name, "ours", json!({})));
    site.update(&[&crd, &ours]);
    site.sorts(&[&crd, &ours], &[], || site.update(&[&ours]).says("which is in the input"));
    let theirs = site.create(&widget(&site.name, "theirs", json!({})));
    site.sorts(&[&crd, &theirs], &[&ours], || site.update(&[&config_map("a")]).says("holds Widget"));
    site.remove(&theirs);
    site.sorts(&[], &[&crd], || site.update(&[&config_map("a")]));
}

#[test]
fn an_object_that_arrives_during_the_wait_saves_its_namespace() {
    let site = Site::new();
    let home = namespace(&site.unique("home"));
    site.update(&[&home]);
    let run = site.start("update --wait", &[&deployment("a")]);
    site.await_object(&deployment("a"));
    let late = site.create(&inside(&config_map("late"), &site.unique("home")));
    site.sorts(&[&home, &late], &[], || {
        site.make_ready(&deployment("a"));
        Run::of_child(run).ok().says("spared: it holds ConfigMap")
    });
}

#[test]
fn an_operator_outlives_the_resource_that_it_finalizes() {
    let site = Site::new();
    let (crd, operator) = (widget_crd(&site.name, json!({})), deployment("operator"));
    let resource = finalized(&widget(&site.name, "a", json!({})));
    site.update(&[&config_map("a"), &crd, &operator, &resource]);
    for _ in ["deleting it", "finding it terminating"] {
        let (run, requests) = site.requests(|| site.with("update --timeout 1s", &[&config_map("a")]));
        run.exits(1).says("held by the finalizer example.test/hold");
        assert!(requests.iter().all(|it| it.verb != "delete" || it.uri.contains("/widgets/")), "{requests:#?}");
    }
    assert!(site.uid(&resource).is_none() && site.uid(&operator).is_some() && site.uid(&crd).is_some());

    let run = site.start("update", &[&config_map("a")]);
    site.edit(&resource, json!({"metadata": {"finalizers": null}}));
    Run::of_child(run).ok().says("2 deleted");
    eventually("the CRD is gone", || site.live(&crd).is_null());
}

#[test]
fn deletion_goes_by_phase_then_webhooks_then_in_reverse() {
    let site = Site::new();
    let hooks = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", &site.name, json!({}));
    let phased = |name, phase| annotated(&config_map(name), "kots.io/deletion-phase", phase);
    site.update(&[&phased("last", "1"), &config_map("plain"), &deployment("app"), &hooks, &phased("first", "-1")]);
    let (_, requests) = site.requests(|| site.on_tag("delete").ok());
    let deleted: Vec<_> =
        requests.iter().filter(|it| it.verb == "delete").filter_map(|it| it.uri.rsplit('/').next()).collect();
    assert_eq!(deleted[..5], ["first", &site.name, "app", "plain", "last"]);
}
