//! `clean`: leftovers by kind and label.

use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site};

fn leftover(site: &Site, object: &Value) -> Value {
    site.create(&labelled(object, "run", &site.name))
}

fn clean(site: &Site, flags: &str) -> Run {
    site.run(&format!("clean -l run={} {flags}", site.name))
}

#[test]
fn matching_objects_of_the_given_kinds_go_unless_owned_or_marked() {
    let site = Site::new();
    let away = site.unique("away");
    site.create_namespace(&away);
    let unlabelled = site.create(&config_map("unlabelled"));
    let [plain, app, other_kind, far, owned, marked, theirs] = [
        config_map("plain"),
        deployment("app"),
        secret("other-kind", json!({})),
        inside(&config_map("far"), &away),
        owned_by(&config_map("owned"), &unlabelled),
        annotated(&config_map("marked"), "helm.sh/resource-policy", "keep"),
        tagged(&config_map("theirs"), &site.tag),
    ]
    .map(|object| leftover(&site, &object));
    let flags = "--kind cm --kind deployments.apps --kind Secret --except-kind secrets --kind Gizmo";
    site.without_writes(|| clean(&site, &format!("{flags} --dry-run"))).ok().says("2 to delete, 3 spared");
    let kept = [&unlabelled, &other_kind, &far, &owned, &marked, &theirs];
    site.sorts(&kept, &[&plain, &app], || {
        clean(&site, flags).ok().says("warning: the server does not serve the kind Gizmo")
    });
    site.sorts(&[&other_kind], &[&far], || clean(&site, "--kind ConfigMap -A").ok());
    site.sorts(&[&other_kind], &[], || clean(&site, "--except-kind Secrte").exits(1));
    site.sorts(&[&owned, &marked], &[&other_kind], || clean(&site, "--except-kind ConfigMap").ok());
}

#[test]
fn an_empty_selector_is_refused() {
    let site = Site::new();
    for selector in ["", " "] {
        site.without_writes(|| Run::of(site.command("clean --kind ConfigMap -l").arg(selector)))
            .exits(1)
            .says("selector is empty");
    }
    site.run("clean --kind ConfigMap").exits(2);
}

#[test]
fn it_retries_passing_errors_carries_on_past_lasting_ones_and_reports_them_all() {
    let site = Site::new();
    let [app, web, map] = [deployment("undeletable"), service("unlistable", json!({})), config_map("flaky")]
        .map(|it| leftover(&site, &it));
    let failures = AtomicU32::new(0);
    let proxy = Proxy::new(&site, move |request| match (request.method.as_str(), &request.target) {
        ("DELETE", target) if target.contains("undeletable") => Fault::Answer(403),
        ("GET", target) if target.contains("/services") => Fault::Answer(403),
        ("DELETE", _) if failures.fetch_add(1, Ordering::SeqCst) < 2 => Fault::Answer(503),
        _ => Fault::None,
    });
    let run = site.sorts(&[&app, &web], &[&map], || clean(&proxy.site, "--kind deploy,svc,cm").exits(1));
    run.says("error: cannot list services").says("/undeletable: cannot delete it");
}

#[test]
fn excepting_claims_spares_an_owner_that_would_take_one_along() {
    let site = Site::new();
    let set = leftover(&site, &workload("StatefulSet", "db", running(json!({}))));
    let disk = site.create(&owned_by(&claim("data-db-0"), &set));
    site.sorts(&[&set, &disk], &[], || clean(&site, "--except-kind pvc").ok().says("it owns PersistentVolumeClaim"));
}
