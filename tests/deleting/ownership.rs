//! What the tag owns, and what only looks as if it did.

use serde_json::json;

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{RECORD, STRATEGY, Site, TAG};

#[test]
fn a_dropped_object_goes_and_nothing_else_does() {
    let site = Site::new();
    let (kept, dropped, theirs) = (config_map("kept"), config_map("dropped"), config_map("theirs"));
    let marks = [(STRATEGY, "ignore"), ("kots.io/keep", "true"), ("helm.sh/resource-policy", "keep")];
    let [a, b, c] = [0, 1, 2].map(|at| annotated(&config_map(&format!("marked-{at}")), marks[at].0, marks[at].1));
    site.update(&[&kept, &dropped, &a, &b, &c]);
    site.with_tag("other").update(&[&theirs]);
    let untagged = site.create(&config_map("untagged"));
    let owned = site.create(&owned_by(&tagged(&config_map("owned"), &site.tag), &untagged));

    let expected = [
        "delete ConfigMap dropped",
        "spare ConfigMap marked-0",
        "spare ConfigMap marked-1",
        "spare ConfigMap marked-2",
    ];
    assert_eq!(site.with("diff -o json", &[&kept]).exits(10).changes(), expected);
    site.sorts(&[&dropped], &[], || site.with("update --skip-gc", &[&kept]).ok());
    site.sorts(&[&kept, &theirs, &untagged, &owned, &a, &b, &c], &[&dropped], || {
        site.update(&[&kept]).says("3 spared")
    });
    site.assert_settled(&[&kept]);
}

#[test]
fn an_object_that_inherited_our_metadata_stays_and_is_not_in_the_plan() {
    let site = Site::new();
    let (original, away) = (config_map("original"), site.unique("away"));
    site.update(&[&original, &service("web", json!({}))]);
    site.create_namespace(&away);
    let metadata = site.live(&original)["metadata"].take();
    let (labels, both) = (
        json!({"labels": metadata["labels"]}),
        json!({"labels": metadata["labels"], "annotations": metadata["annotations"]}),
    );
    let copies = [
        with(&config_map("labels-only"), json!({"metadata": labels})),
        with(&config_map("other-name"), json!({"metadata": both})),
        with(&inside(&original, &away), json!({"metadata": both})),
        with(&secret("original", json!({})), json!({"metadata": both})),
    ]
    .map(|copy| site.create(&copy));
    site.await_object(&object("v1", "Endpoints", "web", json!({})));
    let run = site
        .sorts(&copies.each_ref(), &[&original], || site.with("update -o json", &[&service("web", json!({}))]).ok());
    assert_eq!(run.changes(), ["delete ConfigMap original"]);
}

#[test]
fn a_record_that_proves_nothing_spares_the_object() {
    let site = Site::new();
    let away = site.unique("away");
    site.create_namespace(&away);
    let unplaced = site.create(&inside(&as_kubecfg_left_it(&config_map("unplaced"), &site.tag), &away));
    let damaged = site.create(&annotated(&tagged(&config_map("damaged"), &site.tag), RECORD, "damaged"));
    let role = inside(&object("rbac.authorization.k8s.io/v1", "ClusterRole", &site.name, json!({})), "ignored");
    site.create(&as_kubecfg_left_it(&role, &site.tag));
    site.sorts(&[&unplaced, &damaged], &[&role], || {
        site.update(&[&config_map("a")]).says("names no namespace").says("does not decode")
    });
    site.sorts(&[&damaged], &[&unplaced], || site.update(&[&inside(&config_map("b"), &away)]));
}

#[test]
fn a_changed_api_version_is_the_same_object() {
    let site = Site::new();
    site.update(&[&autoscaler("v1", "a")]);
    site.sorts(&[&autoscaler("v2", "a")], &[], || site.update(&[&autoscaler("v2", "a")]).never_says("deleted"));
    site.assert_settled(&[&autoscaler("v2", "a")]);
}

#[test]
fn the_last_object_of_a_namespace_or_of_a_kind_is_collected() {
    let site = Site::new();
    let away = site.unique("away");
    site.create_namespace(&away);
    let (last_there, last_of_kind) = (inside(&config_map("a"), &away), service("a", json!({})));
    site.update(&[&config_map("a"), &last_there, &last_of_kind]);
    site.sorts(&[&last_there], &[&last_of_kind], || {
        site.with("update --gc-all-namespaces=false", &[&config_map("a")]).ok()
    });
    site.sorts(&[], &[&last_there], || site.update(&[&config_map("a")]));
}

#[test]
fn a_full_scan_also_finds_objects_without_the_label() {
    let site = Site::new();
    let old = site.create(&annotated(&config_map("old"), TAG, &site.tag));
    site.sorts(&[&old], &[], || site.update(&[&config_map("a")]));
    site.sorts(&[&config_map("a")], &[&old], || site.with("update --gc-scan full", &[&config_map("a")]).ok());
}

#[test]
fn tags_can_come_from_the_input() {
    let site = Site::new();
    let [a1, a2, b1, b2, c1] =
        ["a1", "a2", "b1", "b2", "c1"].map(|name| annotated(&config_map(name), TAG, &site.unique(&name[..1])));
    let update = |objects: &[_]| site.run(&format!("update --gc-tags-from-input {}", site.input(objects))).ok();
    update(&[&a1, &a2, &b1, &b2, &c1]);
    site.sorts(&[&a1, &b1, &c1], &[&a2, &b2], || update(&[&a1, &b1]));
}

#[test]
fn a_filter_restricts_changes_and_deletions() {
    let site = Site::new();
    let [a, b, c] = ["web-a", "web-b", "db"].map(config_map);
    let front = labelled(&config_map("front"), "tier", "front");
    site.update(&[&a, &b, &c, &front]);
    let run =
        site.sorts(&[&a, &c, &front], &[&b], || site.with("update -t ConfigMap/web-*", &[&a, &config_map("new")]).ok());
    run.never_says("/new");
    // The live object matches and the configured one no longer does, yet it is in the input.
    site.sorts(&[&a, &c, &front], &[], || site.with("update -l tier=front", &[&config_map("front")]).ok());
    site.sorts(&[&a, &c], &[&front], || site.with("update -l tier=front", &[&a]).ok());
}

#[test]
fn an_object_that_changes_hands_just_before_the_delete_stays() {
    let changes: [fn(&Site); 3] = [
        |site| drop(site.edit(&config_map("old"), tagged(&json!({}), "other"))),
        |site| drop(site.edit(&config_map("old"), annotated(&json!({}), "kots.io/keep", "true"))),
        |site| {
            site.remove(&config_map("old"));
            site.create(&tagged(&config_map("old"), &site.tag));
        },
    ];
    for change in changes {
        let site = Site::new();
        site.update(&[&config_map("a"), &config_map("old")]);
        let proxy = Proxy::once(&site, "DELETE", "configmaps/old", move |site| {
            change(site);
            Fault::None
        });
        proxy.site.update(&[&config_map("a")]);
        assert!(site.uid(&config_map("old")).is_some());
    }
}

#[test]
fn the_owner_of_a_wanted_object_is_spared() {
    let site = Site::new();
    let (owner, dependent) = (config_map("owner"), config_map("dependent"));
    site.update(&[&owner, &dependent]);
    site.edit(&dependent, owned_by(&json!({}), &site.live(&owner)));
    site.sorts(&[&owner, &dependent], &[], || site.update(&[&dependent]).says("it owns ConfigMap"));
}
