//! What a reviewer is shown of a change: its differences, without the server's noise.

use std::collections::HashSet;

use serde_json::Value;

use super::{Apply, Check, change};
use crate::merge::{self, Difference, Step};
use crate::object::record::ABRIDGED;
use crate::object::{Object, marks, secret};
use crate::schema::{Node, Schemas};

pub struct Hunk {
    pub difference: Difference,
    /// This undoes an edit that was made in the cluster.
    pub is_drift: bool,
}

/// The object as it will be after a create.
pub fn created(apply: &Apply) -> Object {
    let Check::Passed(stored) = &apply.check else { return quiet(&apply.change.body) };
    let mut stored = super::input::clean(stored.clone());
    hide_allocations(&mut stored, &apply.change.body);
    stored
}

/// How the live object will change. Empty if only the record does.
pub fn hunks(apply: &Apply, schemas: &Schemas) -> Vec<Hunk> {
    let Some(live) = &apply.live else { return Vec::new() };
    let node = schemas.of(&apply.desired.config);
    let mut after = quiet(if let Check::Passed(stored) = &apply.check { stored } else { &apply.change.body });
    hide_allocations(&mut after, &apply.change.body);
    let drifted = drifted_paths(live, node);
    let hunk = |difference: Difference| Hunk { is_drift: drifted.contains(&difference.path), difference };
    merge::differences(&quiet(live), &after, node).into_iter().map(hunk).collect()
}

/// How the config differs from the record, whatever has happened in the cluster since.
pub fn against_record(apply: &Apply, schemas: &Schemas) -> Vec<Hunk> {
    let Some(live) = &apply.live else { return Vec::new() };
    let node = schemas.of(&apply.desired.config);
    let mut config = apply.desired.config.clone();
    let recorded = change::recorded_config(live, node);
    if let (None, Some(tag)) = (marks::tag(&config), marks::tag(&recorded)) {
        marks::set_tag(&mut config, tag);
    }
    let differences = merge::differences(&recorded, &config, node);
    differences.into_iter().map(|difference| Hunk { difference, is_drift: false }).collect()
}

/// Whether the server would store `stored` and `live` alike, records aside.
pub fn is_same(live: &Object, stored: &Object) -> bool {
    quiet(live) == quiet(stored)
}

/// Where the live object has left its record.
fn drifted_paths(live: &Object, node: Node) -> HashSet<Vec<Step>> {
    let mut base = change::base_of(live);
    // Without the old values, an edit cannot be told from a change of the config.
    if base.is_null() || base.annotation(ABRIDGED).is_some() {
        return HashSet::new();
    }
    if secret::is_secret(&base) {
        base.remove(&["data"]);
    }
    let mut restored = live.clone();
    merge::merge(&base, &base, &mut restored.0, node);
    merge::differences(live, &restored, node).into_iter().map(|difference| difference.path).collect()
}

fn quiet(object: &Object) -> Object {
    let mut object = object.clone().without_server_fields();
    // A DaemonSet counts its templates in an annotation, much as `generation` does.
    for key in [marks::RECORD, marks::KUBECTL_RECORD, "deprecated.daemonset.template.generation"] {
        object.remove_annotation(key);
    }
    object
}

/// A dry run makes up addresses that the real run will not get.
fn hide_allocations(stored: &mut Object, sent: &Object) {
    if !stored.is("", "Service") {
        return;
    }
    let is_open = |value: &Value| value.is_null() || value == "" || value == 0;
    if is_open(&sent["spec"]["clusterIP"]) {
        stored.remove(&["spec", "clusterIP"]);
        stored.remove(&["spec", "clusterIPs"]);
    }
    if is_open(&sent["spec"]["healthCheckNodePort"]) {
        stored.remove(&["spec", "healthCheckNodePort"]);
    }
    let ports = stored.0.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
    for (_, port) in ports.enumerate().filter(|(at, _)| is_open(&sent["spec"]["ports"][at]["nodePort"])) {
        port.as_object_mut().map(|port| port.remove("nodePort"));
    }
}
