//! The cluster moves on between the read and the write.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::json;

use crate::support::Site;
use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};

#[test]
fn a_controller_that_writes_status_before_every_request_cannot_starve_the_run() {
    let site = Site::new();
    let (app, old) = (deployment("app"), deployment("old"));
    site.update(&[&app, &old]);
    let (direct, count) = (site.clone(), AtomicU64::new(1));
    let proxy = Proxy::new(&site, move |request| {
        for name in ["app", "old"]
            .into_iter()
            .filter(|name| request.method != "GET" && request.target.contains(&format!("deployments/{name}")))
        {
            direct.set_status(&deployment(name), json!({"collisionCount": count.fetch_add(1, Ordering::SeqCst)}));
        }
        Fault::None
    });
    site.sorts(&[&app], &[&old], || proxy.site.update(&[&deployment_of("app", json!({"image": "new"}))]));
    assert_eq!(site.live(&app)["spec"]["template"]["spec"]["containers"][0]["image"], "new");
}

#[test]
fn an_edit_just_before_the_write_is_merged_in() {
    let site = Site::new();
    site.update(&[&deployment("a")]);
    let proxy = Proxy::once(&site, "PATCH", "deployments/a", |site| {
        let sidecar = json!({"name": "sidecar", "image": "mesh"});
        site.edit(
            &deployment("a"),
            json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": sidecar}]),
        );
        Fault::None
    });
    proxy.site.update(&[&deployment_of("a", json!({"image": "new"}))]);
    let containers = site.live(&deployment("a"))["spec"]["template"]["spec"]["containers"].take();
    assert_eq!([&containers[0]["image"], &containers[1]["image"]], ["new", "mesh"]);
}

#[test]
fn an_object_that_appears_just_before_the_create_is_merged_unless_another_tag_has_it() {
    for (owner, code, data) in [("", 0, json!({"theirs": "1", "key": "value"})), ("other", 1, json!({"theirs": "1"}))] {
        let site = Site::new();
        let proxy = Proxy::once(&site, "POST", "configmaps", move |site| {
            site.create(&tagged(&config_map_of("a", json!({"theirs": "1"})), owner));
            Fault::None
        });
        proxy.site.with("update", &[&config_map("a")]).exits(code);
        assert_eq!(site.live(&config_map("a"))["data"], data);
    }
}

#[test]
fn an_object_that_is_being_deleted_is_created_again_once_it_is_gone() {
    let site = Site::new();
    let map = config_map("a");
    site.update(&[&map]);
    site.edit(&map, finalized(&json!({})));
    site.remove(&map);
    site.with("update --timeout 1s", &[&map]).exits(1).says("example.test/hold");
    let proxy = Proxy::once(&site, "GET", "watch=true", |site| {
        site.edit(&config_map("a"), json!({"metadata": {"finalizers": null}}));
        Fault::None
    });
    proxy.site.update(&[&map]).says("1 created");
    assert!(site.uid(&map).is_some());
}

#[test]
fn an_account_that_may_update_but_not_patch_sends_a_put() {
    let site = Site::new();
    let limited = site
        .restricted(json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get", "create", "update"]}]));
    for map in [config_map("a"), config_map_of("a", json!({"new": "1"}))] {
        limited.with("update --require-lock=false", &[&map]).ok();
    }
    assert_eq!(site.live(&config_map("a"))["data"], json!({"new": "1"}));
}
