//! What a reviewer is shown of a change: its differences, without the server's noise.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::hooks::HookRun;
use super::{Action, Apply, Check, Depth, Draft, Facts, Purpose, change, input, replace};
use crate::object::merge::{self, Difference, Owners, Step};
use crate::object::record::ABRIDGED;
use crate::object::schema::{Node, Schemas, same_quantity};
use crate::object::{Id, Object, managers, marks, secret};

pub struct Hunk {
    pub difference: Difference,
    /// This undoes an edit that was made in the cluster.
    pub is_drift: bool,
}

/// The object as it will be after a create.
pub fn created(apply: &Apply) -> Object {
    let body = apply.change.body.open();
    let Check::Passed(stored) = &apply.check else { return quiet(&body) };
    let mut stored = input::clean(stored.open().into_owned());
    hide_allocations(&mut stored, &body, &Value::Null);
    stored
}

/// How the live object will change. Empty if only the record does.
pub fn hunks(apply: &Apply, schemas: &Schemas) -> Vec<Hunk> {
    let Some(live) = &apply.live else { return Vec::new() };
    let live = &*live.open();
    let node = schemas.of(&apply.desired.config.open());
    let is_replaced = apply.change.action == Action::Replace;
    // What is generated for each new object differs every time.
    let view = |object: &Object| if is_replaced { input::clean(quiet(object)) } else { quiet(object) };
    let mut after = view(&apply.result().open());
    hide_allocations(&mut after, &apply.change.body.open(), if is_replaced { &Value::Null } else { live });
    let drifted = &drifted_paths(live, node) - &apply.change.admitted;
    // If the whole config is as recorded and the server still sees a change, the cluster has moved.
    let has_values = || !secret::is_secret(live) && change::base_of(live).annotation(ABRIDGED).is_none();
    let is_as_recorded = apply.change.in_doubt && !apply.change.inherits;
    let is_all_drift = is_as_recorded && matches!(apply.check, Check::Passed(_)) && has_values();
    let hunk =
        |difference: Difference| Hunk { is_drift: is_all_drift || drifted.contains(&difference.path), difference };
    merge::differences(&view(live), &after, node).into_iter().map(hunk).collect()
}

/// How the config differs from the record, whatever has happened in the cluster since.
pub fn against_record(apply: &Apply, schemas: &Schemas) -> Vec<Hunk> {
    let Some(live) = &apply.live else { return Vec::new() };
    let live = &*live.open();
    let mut config = apply.desired.config.open().into_owned();
    let node = schemas.of(&config);
    let recorded = change::recorded_config(live, node);
    if let (None, Some(tag)) = (marks::tag(&config), marks::tag(&recorded)) {
        marks::set_tag(&mut config, tag);
    }
    let differences = merge::differences(&recorded, &config, node);
    differences.into_iter().map(|difference| Hunk { difference, is_drift: false }).collect()
}

/// How a hook differs from the last good release's. One from history has been seen before, and shows nothing.
pub fn of_hook(run: &HookRun, facts: &Facts) -> Vec<Hunk> {
    let config = &run.desired.config;
    let differences = match &run.previous {
        _ if !matches!(facts.purpose(), Purpose::Deploy { .. }) => Vec::new(),
        // History may not hold its values.
        Some(previous) if secret::is_secret(config) || !secret::fields::missing(previous).is_empty() => {
            let [before, after] = [previous, config].map(|secret| secret::fields::redacted(secret.clone()));
            merge::differences(&before, &after, facts.schemas.of(config))
        }
        Some(previous) => merge::differences(previous, config, facts.schemas.of(config)),
        None => vec![Difference { path: Vec::new(), before: None, after: Some(config.0.clone()) }],
    };
    differences.into_iter().map(|difference| Hunk { difference, is_drift: false }).collect()
}

/// Whether the server would store `stored` and `live` alike, records aside.
pub fn is_same(live: &Object, stored: &Object) -> bool {
    quiet(live) == quiet(stored)
}

/// What `other` has wherever it differs from `sent`, records aside.
pub(super) fn departures(sent: &Object, other: &Object, node: Node) -> HashMap<Vec<Step>, Option<Value>> {
    merge::differences(&quiet(sent), &quiet(other), node).into_iter().map(|it| (it.path, it.after)).collect()
}

impl Draft {
    /// The live objects that a preview would show as edited in the cluster, although their config has changed.
    pub fn seemingly_edited(&self) -> impl Iterator<Item = &Object> {
        let changes = self.changes().filter(|apply| self.depth == Depth::Preview && !apply.change.in_doubt);
        let has_left_record = |live: &Object| !drifted_paths(live, self.facts.schemas.of(live)).is_empty();
        let lives = changes.filter_map(|apply| apply.live.as_ref());
        lives.filter(move |live| has_left_record(&live.open())).map(|live| &**live)
    }

    /// An edit moves a field to the editor's manager. What admission does to a write stays with the writer.
    pub fn tell_admission_from_edits(&mut self, managed_fields: &HashMap<Id, Vec<Value>>) {
        for apply in self.waves.iter_mut().flat_map(|wave| &mut wave.applies) {
            let Some((live, managers)) = apply.live.as_ref().zip(managed_fields.get(&apply.desired.id)) else {
                continue;
            };
            let owners = Owners::new(managers, managers::is_ours);
            let node = self.facts.schemas.of(live);
            apply.change.admitted =
                drifted_paths(live, node).into_iter().filter(|it| owners.have_set(it, node)).collect();
        }
    }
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
    merge::merge(&base, &merge::relaxed(&base, &[&base], live, node), &mut restored.0, node);
    // Where a list was put back whole, the server's own additions and spellings show up too.
    let is_edit = |it: &Difference| {
        it.after.as_ref().is_some_and(|ours| !it.before.as_ref().is_some_and(|live| same_quantity(live, ours)))
    };
    merge::differences(live, &restored, node).into_iter().filter(is_edit).map(|difference| difference.path).collect()
}

fn quiet(object: &Object) -> Object {
    let mut object = object.clone().without_server_fields();
    // A DaemonSet counts its templates in an annotation, much as `generation` does.
    for key in [marks::RECORD, marks::KUBECTL_RECORD, "deprecated.daemonset.template.generation"] {
        object.remove_annotation(key);
    }
    object
}

/// A dry run makes up addresses that the real run will not get. Those that `live` holds are real.
fn hide_allocations(stored: &mut Object, sent: &Object, live: &Value) {
    let real: Vec<Value> = [&sent.0, live].into_iter().flat_map(replace::addresses).cloned().collect();
    let made_up: Vec<Value> = replace::addresses(stored).into_iter().filter(|it| !real.contains(it)).cloned().collect();
    replace::drop_addresses(stored, &made_up);
}
