//! The ownership rules, case by case.

use serde_json::json;

use super::*;
use crate::object::record;

fn config_map(namespace: &str, name: &str, tag: Option<&str>) -> Object {
    let metadata = json!({"namespace": namespace, "name": name});
    let mut object = Object(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    tag.into_iter().for_each(|tag| marks::set_tag(&mut object, tag));
    object
}

fn with_record(mut live: Object, recorded: &Object) -> Object {
    live.set_annotation(marks::RECORD, record::encode(recorded));
    live
}

fn verdict(object: &Object, basis: Basis) -> &'static str {
    let rules = Rules { tags: ["web".to_owned()].into(), home: ["home".to_owned()].into(), ..Rules::default() };
    match ownership(object, basis, &rules) {
        Ownership::Ours => "ours",
        Ownership::NotOurs => "not ours",
        Ownership::Unproven(_) => "spared",
    }
}

#[test]
fn the_tag_must_be_in_the_annotation_or_the_record() {
    let tagged = config_map("away", "a", Some("web"));
    let mut label_only = tagged.clone();
    label_only.remove_annotation(marks::TAG);
    assert_eq!(verdict(&tagged, Basis::Tag), "ours");
    assert_eq!(verdict(&label_only, Basis::Tag), "not ours");
    assert_eq!(verdict(&with_record(label_only, &tagged), Basis::Tag), "ours");
    assert_eq!(verdict(&with_record(config_map("away", "a", Some("db")), &tagged), Basis::Tag), "not ours");
}

#[test]
fn the_record_must_name_the_object() {
    let judge = |live: &str, namespace: &str, name: &str| {
        verdict(&with_record(config_map(live, "a", Some("web")), &config_map(namespace, name, Some("web"))), Basis::Tag)
    };
    assert_eq!(judge("home", "home", "b"), "not ours");
    assert_eq!(judge("home", "away", "a"), "not ours");
    assert_eq!(judge("home", "", "a"), "ours");
    assert_eq!(judge("away", "", "a"), "spared");
    assert_eq!(judge("", "any", "a"), "ours");
}

#[test]
fn a_damaged_record_or_a_contrary_label_spares() {
    let (mut damaged, mut relabelled) = (config_map("home", "a", Some("web")), config_map("home", "a", Some("web")));
    damaged.set_annotation(marks::RECORD, "?");
    relabelled.set(&["metadata", "labels", marks::TAG], "db");
    assert_eq!([verdict(&damaged, Basis::Tag), verdict(&relabelled, Basis::Tag)], ["spared"; 2]);
}

#[test]
fn no_basis_reaches_another_tags_object() {
    for basis in [Basis::Previous, Basis::Named, Basis::Selector, Basis::Claim] {
        assert_eq!(verdict(&config_map("home", "a", Some("db")), basis), "spared");
        assert_eq!(verdict(&config_map("home", "a", None), basis), "ours");
    }
}
