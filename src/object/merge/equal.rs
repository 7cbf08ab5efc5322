//! Whether a live value is just the server's way of storing a configured one.

use serde_json::{Map, Value};

use crate::object::schema::Node;

/// Compares values that are replaced whole, so a field that only `live` has must be a default.
pub fn stored_as(config: &Value, live: &Value, node: Node) -> bool {
    match (config, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let holds = |(key, value): (&String, &Value)| match theirs.get(key) {
                Some(found) if is_filled_in(ours, key, value, found, node) => true,
                Some(found) => stored_as(value, found, node.field(key)),
                None if value.is_null() => true,
                None => node.omits(key, value),
            };
            ours.iter().all(holds)
                && theirs.iter().all(|(key, found)| ours.contains_key(key) || node.fills_in(ours, key, found))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| stored_as(a, b, node.item()))
        }
        _ => node.same_scalar(config, live),
    }
}

/// Whether `value` says nothing to the server, which then fills in just what is live.
pub fn is_filled_in(parent: &Map<String, Value>, key: &str, value: &Value, found: &Value, node: Node) -> bool {
    (value.is_null() || node.omits(key, value)) && node.fills_in(parent, key, found)
}
