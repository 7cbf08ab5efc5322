use serde_json::Value;

use super::*;
use crate::history::{Content, Summary};
use crate::object::schema::Schemas;
use crate::plan::change;

fn config(kind: &str, name: &str) -> Object {
    let metadata = json!({"name": name, "namespace": "home"});
    let mut config = Object(json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"key": "AA=="}}));
    marks::set_tag(&mut config, "web");
    config
}

fn live(config: &Object, version: u32, patch: Value) -> Object {
    let mut live = change::creation(config, Schemas::default().of(config));
    live.set(&["metadata", "resourceVersion"], version.to_string());
    json_patch::merge(&mut live.0, &patch);
    live
}

/// A tag whose revision, of resourceVersion 10, has these objects, which are all there.
fn released(configs: &[&Object]) -> Tag {
    let (mut tag, home) = (Tag::default(), Home { tag: "web".to_owned(), namespace: "home".to_owned() });
    let content = Content { objects: configs.iter().map(|it| (*it).clone().into()).collect(), ..Content::default() };
    let mut head = Revision::pack(&home, 1, Status::Succeeded, Summary::default(), content).remove(0);
    head.set(&["metadata", "resourceVersion"], "10");
    tag.set_head((home.namespace, 1), Some(Head::of(Revision::from_head(1, head))), Instant::now());
    configs.iter().for_each(|config| see(&mut tag, &live(config, 9, json!({}))));
    tag
}

fn see(tag: &mut Tag, object: &Object) {
    tag.see("web", object, &Facts::default(), Instant::now());
}

/// What it would look at, after a look that finds nothing.
fn suspected(tag: &mut Tag) -> String {
    let Some(suspicion) = tag.suspicion("web") else { return String::new() };
    let objects = tag.members.keys().map(|id| (id.clone(), Default::default())).collect();
    tag.take(&suspicion, &Findings { objects, ..Findings::default() }, Instant::now());
    suspicion.ids.map_or("all".to_owned(), |ids| ids.into_iter().map(|id| id.name).collect())
}

#[test]
fn only_what_may_be_drift_costs_a_look() {
    let (map, key) = (config("ConfigMap", "map"), config("Secret", "key"));
    let untagged = json!({"metadata": {"annotations": {marks::TAG: null}}});
    let mut other = map.clone();
    other.set(&["data", "key"], "other");
    let mut copy = live(&map, 11, json!({"data": null}));
    copy.set(&["metadata", "name"], "copy");
    for (object, expected) in [
        (live(&map, 11, json!({"status": {"ready": true}})), ""),
        (live(&map, 11, json!({"data": {"theirs": "1"}})), ""),
        (live(&key, 11, json!({})), ""),
        (copy, ""),
        (live(&map, 11, json!({"data": {"key": "edited"}})), "map"),
        (live(&map, 9, json!({"data": {"key": null}})), "map"),
        (live(&key, 11, json!({"data": {"key": "BB=="}})), "key"),
        (live(&other, 11, json!({})), "map"),
        // The run that stored the revision has written these.
        (live(&other, 9, json!({})), ""),
        (live(&key, 9, json!({"data": {"key": "BB=="}})), ""),
        (live(&map, 11, untagged), "all"),
    ] {
        let mut tag = released(&[&map, &key]);
        assert_eq!(suspected(&mut tag), "");
        see(&mut tag, &object);
        assert_eq!(suspected(&mut tag), expected, "{}", object.0);
        see(&mut tag, &object);
        assert_eq!(suspected(&mut tag), "", "twice: {}", object.0);
    }
}

#[test]
fn each_deletion_is_looked_at_with_the_last_record_at_hand() {
    let map = config("ConfigMap", "map");
    let mut tag = released(&[&map]);
    for version in [11, 12] {
        tag.lose(&map.id(), Instant::now());
        assert_eq!(change::base_of(&tag.members[&map.id()].stand_in(&map.id())), map);
        assert_eq!([suspected(&mut tag), suspected(&mut tag)], ["all", ""]);
        see(&mut tag, &live(&map, version, json!({})));
    }
}

#[test]
fn a_look_waits_for_the_debounce_a_lock_and_a_pause_after_failures() {
    let (mut tag, now) = (released(&[]), Instant::now());
    assert!(tag.suspicion("web").is_none() && tag.next_look().is_none());
    tag.wake(now);
    tag.wake(now + DEBOUNCE / 2);
    assert_eq!(tag.next_look(), Some(now + DEBOUNCE));
    tag.lock = Some(Lock { namespace: "home".to_owned(), created: String::new(), held_until: Some(now + REST) });
    assert_eq!((tag.next_look(), tag.is_pending()), (Some(now + REST), false));
    let home = Home { tag: "web".to_owned(), namespace: "home".to_owned() };
    let suspicion = Suspicion { home, ids: None, records: HashMap::new() };
    (0..40).for_each(|_| tag.look_again(&suspicion, true, now));
    assert_eq!(tag.next_look(), Some(now + LONGEST_RETRY));
}
