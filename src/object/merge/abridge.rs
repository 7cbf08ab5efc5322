//! What a record holds when the whole config is too large for an annotation.

use serde_json::Value;

use super::list;
use crate::object::record::{self, ABRIDGED};
use crate::object::schema::{ListKind, Node};
use crate::object::{Object, items, marks, secret};

/// The record of `config` and its encoding: as much of it as fits into `room` bytes, and never a Secret's values.
pub fn record_that_fits(config: &Object, room: usize, node: Node) -> (Object, String) {
    let encoded = |record: Object| {
        let text = record::encode(&record);
        (record, text)
    };
    let abridged = |body: Value| {
        let mut record = Object(body);
        for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
            if let Some(value) = path.iter().try_fold(&config.0, |value, key| value.get(key)) {
                record.set(path, value.clone());
            }
        }
        if let Some(tag) = marks::tag(config) {
            marks::set_tag(&mut record, tag);
        }
        record.set_annotation(ABRIDGED, "true");
        encoded(record)
    };
    let fits = |candidate: (Object, String)| (candidate.1.len() <= room).then_some(candidate);
    fits(encoded(secret::without_values(config.clone())))
        .or_else(|| fits(abridged(shape(config, node))))
        // Even the keys are too many. The record still proves ownership.
        .unwrap_or_else(|| abridged(Value::Null))
}

/// All that a merge reads from its base: which fields there are, and the keys of list entries.
fn shape(value: &Value, node: Node) -> Value {
    match (value, node.list_kind()) {
        (Value::Object(fields), _) => {
            let field = |key: &str, value| {
                if node.leaves_open(key, value) { Value::Null } else { shape(value, node.field(key)) }
            };
            fields.iter().map(|(key, value)| (key.clone(), field(key, value))).collect()
        }
        (Value::Array(entries), ListKind::Keyed(keys)) => {
            let keyed = |entry: &Value| {
                let mut shaped = shape(entry, node.item());
                for key in keys.iter().filter(|key| entry.get(key).is_some()) {
                    shaped[key] = entry[key].clone();
                }
                shaped
            };
            entries.iter().map(keyed).collect()
        }
        (Value::Array(_), ListKind::Whole) => Value::Array(Vec::new()),
        (Value::String(_), _) => "".into(),
        _ => value.clone(),
    }
}

/// Gives a record that lacks values those of `live`. What is no longer live is left out.
pub fn fill_in(record: &Value, live: &Value, node: Node) -> Value {
    match (record, live) {
        (Value::Object(fields), Value::Object(live)) => {
            let field =
                |(key, value): (&String, _)| Some((key.clone(), fill_in(value, live.get(key)?, node.field(key))));
            fields.iter().filter_map(field).collect()
        }
        (Value::Array(entries), _) if let Some(positions) = list::positions(items(live), node) => {
            let entry = |entry| Some(fill_in(entry, &live[*positions.get(&list::key(entry, node))?], node.item()));
            entries.iter().filter_map(entry).collect()
        }
        _ => live.clone(),
    }
}
