//! The last-applied record: ours, kubecfg's, kubectl's, too large or damaged.

use serde_json::json;

use crate::support::objects::*;
use crate::support::{KUBECTL_RECORD, RECORD, Site, TAG};

#[test]
fn the_record_is_the_config_with_its_tag_and_namespace() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    assert_eq!(record_of(&site.live(&config_map("a"))), inside(&tagged(&config_map("a"), &site.tag), &site.name));
}

#[test]
fn what_kubecfg_left_behind_is_merged_and_collected() {
    let site = Site::new();
    let (same, changing, dropped) =
        (deployment("same"), config_map_of("changing", json!({"a": "1", "b": "2"})), config_map("dropped"));
    [&same, &changing, &dropped].iter().for_each(|it| drop(site.create(&as_kubecfg_left_it(it, &site.tag))));
    site.assert_settled(&[&same, &changing, &dropped]);

    site.edit(&changing, json!({"data": {"c": "3"}}));
    site.sorts(&[&same, &changing], &[&dropped], || {
        site.update(&[&same, &config_map_of("changing", json!({"a": "1"}))])
    });
    assert_eq!(site.live(&changing)["data"], json!({"a": "1", "c": "3"}));
}

#[test]
fn kubectls_annotation_is_the_base_when_there_is_no_record() {
    let site = Site::new();
    site.write("old.json", &config_map_of("a", json!({"a": "1", "b": "2"})).to_string());
    site.kubectl("apply -f old.json").ok();
    site.edit(&config_map("a"), json!({"data": {"c": "3"}}));
    site.update(&[&config_map_of("a", json!({"a": "1"}))]);
    assert_eq!(site.live(&config_map("a"))["data"], json!({"a": "1", "c": "3"}));
}

#[test]
fn a_damaged_record_is_a_warning_and_an_empty_base() {
    let site = Site::new();
    site.update(&[&config_map_of("a", json!({"old": "1"}))]);
    site.edit(&config_map("a"), json!({"metadata": {"annotations": {RECORD: "damaged"}}}));
    site.update(&[&config_map("a")]).says("warning: ").says("record does not decode");
    assert_eq!(site.live(&config_map("a"))["data"], json!({"old": "1", "key": "value"}));
    site.assert_settled(&[&config_map("a")]);
}

#[test]
fn an_object_too_large_for_its_record_still_loses_a_dropped_key() {
    let site = Site::new();
    let large = config_map_of("a", json!({"a": noise(1, 300_000), "b": noise(2, 300_000), "c": "small"}));
    site.update(&[&large]);
    site.assert_settled(&[&large]);
    let smaller = with(&large, json!({"data": {"c": null}}));
    site.update(&[&smaller]);
    assert_eq!(site.live(&large)["data"], smaller["data"]);

    let changed = with(&smaller, json!({"data": {"a": noise(3, 300_000)}}));
    site.update(&[&changed]);
    assert_eq!(site.live(&large)["data"], changed["data"]);
    site.sorts(&[], &[&large], || site.update(&[&config_map("other")]));
}

#[test]
fn a_run_without_a_tag_leaves_the_tag_alone() {
    let site = Site::new();
    site.update(&[&config_map("a")]);
    site.without_writes(|| site.run(&format!("update {}", site.input(&[&config_map("a")])))).ok();
    let changed = config_map_of("a", json!({"new": "1"}));
    site.run(&format!("diff {}", site.input(&[&changed])))
        .exits(10)
        .says(&format!("pass --gc-tag {}", site.tag))
        .never_says(TAG);
    site.run(&format!("update {}", site.input(&[&changed]))).ok();
    site.assert_settled(&[&changed]);
}

#[test]
fn the_output_of_kubectl_get_applies_and_applies_again_without_writes() {
    let site = Site::new();
    let objects = [
        deployment("a"),
        service("a", json!({"clusterIP": "None"})),
        secret("a", json!({"key": "value"})),
        job("a", "image"),
    ];
    site.write("first.json", &json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string());
    site.kubectl("apply -f first.json").ok();
    site.write("got.yaml", &site.kubectl("get -f first.json -o yaml --show-managed-fields").ok().stdout);
    for _ in ["over the objects that it came from", "where they are gone"] {
        site.on_tag("update got.yaml").ok();
        site.without_writes(|| site.on_tag("update got.yaml")).ok();
        assert!(record_of(&site.live(&objects[0]))["metadata"]["annotations"][KUBECTL_RECORD].is_null());
        site.run("delete got.yaml").ok().says("4 deleted");
    }
}
