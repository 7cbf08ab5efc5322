//! The laws of the merge, on seeded random objects, and its list rules by example.

use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::object::schema::sample::{schemas, thing};
use crate::object::{Object, items};

fn merged(base: &Value, config: &Value, live: &Value) -> (Value, bool) {
    let (schemas, mut live) = (schemas(), thing(live.clone()));
    let node = schemas.of(&live);
    let changed = merge(&thing(base.clone()), &thing(config.clone()), &mut live.0, node);
    (live["spec"].clone(), changed)
}

fn present(fields: Vec<(&str, Option<Value>)>) -> Value {
    fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
}

fn word() -> impl Strategy<Value = Value> {
    prop::sample::select(vec!["", "x", "y"]).prop_map(Value::from)
}

fn names() -> impl Strategy<Value = Vec<&'static str>> {
    subsequence(vec!["a", "b", "c", "d"], 0..=4).prop_shuffle()
}

fn map() -> impl Strategy<Value = Value> {
    btree_map(prop::sample::select(vec!["a", "b", "c"]), word(), 0..3).prop_map(|map| json!(map))
}

fn entries() -> impl Strategy<Value = Value> {
    (names(), vec((option::of(word()), option::of(map())), 4)).prop_map(|(names, bodies)| {
        let entry = |(name, (value, map))| present(vec![("name", Some(json!(name))), ("value", value), ("map", map)]);
        names.into_iter().zip(bodies).map(entry).collect()
    })
}

fn spec() -> impl Strategy<Value = Value> {
    let set = names().prop_map(|names| json!(names));
    (option::of(word()), option::of(map()), option::of(entries()), option::of(set), option::of(entries())).prop_map(
        |(text, map, keyed, set, whole)| {
            present(vec![("text", text), ("map", map), ("keyed", keyed), ("set", set), ("whole", whole)])
        },
    )
}

/// Whether `inner` is in `outer`, with list entries in the same order.
fn holds(outer: &Value, inner: &Value) -> bool {
    match inner {
        Value::Object(fields) => fields.iter().all(|(key, value)| outer.get(key).is_some_and(|it| holds(it, value))),
        Value::Array(entries) => {
            let mut rest = items(outer).iter();
            entries.iter().all(|entry| rest.any(|candidate| holds(candidate, entry)))
        }
        _ => outer == inner,
    }
}

/// `spec` as someone else edited it, in places that no generated config has.
fn with_foreign(mut spec: Value, at: usize) -> Value {
    spec["other"] = json!("foreign");
    spec["map"]["foreign"] = json!("x");
    for (field, entry) in [("keyed", json!({"name": "foreign"})), ("set", json!("foreign"))] {
        let mut list = items(&spec[field]).to_vec();
        list.insert(at.min(list.len()), entry);
        spec[field] = list.into();
    }
    spec
}

proptest! {
    #![proptest_config(Config { cases: 1000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_second_merge_changes_nothing(base in spec(), config in spec(), live in spec()) {
        let (once, _) = merged(&base, &config, &live);
        prop_assert_eq!(merged(&config, &config, &once), (once.clone(), false));
        prop_assert_eq!(merged(&base, &config, &once), (once, false));
    }

    #[test]
    fn the_result_holds_all_of_the_config(base in spec(), config in spec(), live in spec()) {
        let (result, _) = merged(&base, &config, &live);
        prop_assert!(holds(&result, &config), "{}", result);
    }

    #[test]
    fn a_change_is_reported_exactly_when_there_is_one(base in spec(), config in spec(), live in spec()) {
        let (result, changed) = merged(&base, &config, &live);
        prop_assert_eq!(changed, result != live);
        prop_assert_eq!(changed, !differences(&live, &result, schemas().of(&thing(json!({}))).field("spec")).is_empty());
    }

    #[test]
    fn foreign_fields_stay(base in spec(), config in spec(), at in 0..5usize) {
        let (result, _) = merged(&base, &config, &with_foreign(base.clone(), at));
        prop_assert!(holds(&result, &with_foreign(json!({}), 0)), "{}", result);
    }

    #[test]
    fn with_nothing_foreign_the_result_is_the_config(base in spec(), config in spec()) {
        prop_assert_eq!(merged(&base, &config, &base).0, config);
    }

    #[test]
    fn an_abridged_record_merges_like_a_whole_one(base in spec(), config in spec(), live in spec()) {
        let (schemas, mut object) = (schemas(), thing(base.clone()));
        let mut random = fastrand::Rng::with_seed(1);
        object.set_annotation("bulk", (0..4000).map(|_| random.alphanumeric()).collect::<String>());
        let (record, encoded) = record_that_fits(&object, 1000, schemas.of(&object));
        prop_assert!(encoded.len() <= 1000 && record.id() == object.id());
        prop_assert_eq!(merged(&record["spec"], &config, &live), merged(&base, &config, &live));
        prop_assert_eq!(&fill_in(&record, &object, schemas.of(&object))["spec"], &base);
    }
}

fn keyed(names: &str) -> Value {
    json!({"keyed": names.chars().map(|name| json!({"name": name})).collect::<Vec<_>>()})
}

#[test]
fn config_order_wins_and_foreign_entries_keep_their_place() {
    for [base, config, live, result] in [
        ["ab", "ba", "aXb", "bXa"],
        ["ab", "ab", "XaYbZ", "XaYbZ"],
        ["ab", "cab", "Xab", "Xcab"],
        ["ab", "b", "aXb", "Xb"],
        ["a", "ab", "aX", "aXb"],
    ] {
        assert_eq!(merged(&keyed(base), &keyed(config), &keyed(live)).0, keyed(result), "{base} {config} {live}");
    }
}

#[test]
fn a_list_whose_keys_repeat_is_replaced_whole() {
    assert_eq!(merged(&keyed("aba"), &keyed("ab"), &keyed("abaX")).0, keyed("ab"));
    assert_eq!(merged(&keyed("a"), &keyed("aa"), &keyed("aX")).0, keyed("aa"));
}

#[test]
fn null_removes_a_field_and_a_dropped_struct_goes_whole() {
    let live = json!({"other": "x", "struct": {"name": "a", "extra": "foreign"}});
    assert_eq!(merged(&json!({"struct": {"name": "a"}}), &json!({"other": null}), &live).0, json!({}));
}

#[test]
fn defaults_inside_a_whole_list_are_no_change_but_edits_are() {
    let config = json!({"whole": [{"name": "a"}]});
    assert!(!merged(&config, &config, &json!({"whole": [{"name": "a", "protocol": "TCP"}]})).1);
    assert!(merged(&config, &config, &json!({"whole": [{"name": "a", "protocol": "UDP"}]})).1);
}

#[test]
fn a_held_field_is_found_by_key_when_a_foreign_entry_shifts_it() {
    let schemas = schemas();
    let mut base = thing(json!({"keyed": [{"name": "a", "value": "old"}], "text": "old"}));
    let mut config = thing(json!({"keyed": [{"name": "a", "value": "new", "extra": "new"}]}));
    let mut live = thing(json!({"keyed": [{"name": "X"}, {"name": "a", "value": "theirs"}], "text": "theirs"}));
    let node = schemas.of(&live);
    for pointer in ["/spec/keyed/0/value", "/spec/text", "/spec/keyed/9/value", "/spec/none/deeper"] {
        hold_field(pointer, &mut base.0, &mut config.0, &live, node);
    }
    merge(&base, &config, &mut live.0, node);
    let entries = json!([{"name": "X"}, {"name": "a", "value": "theirs", "extra": "new"}]);
    assert_eq!(live, Object(thing(json!({"keyed": entries, "text": "theirs"})).0));
}
