//! Whether a live value is just the server's way of storing a configured one.

use serde_json::Value;

use crate::schema::Node;

/// Compares values that are replaced whole, so a field that only `live` has must be a default.
pub fn stored_as(config: &Value, live: &Value, node: Node) -> bool {
    match (config, live) {
        (Value::Object(ours), Value::Object(theirs)) => {
            let holds = |(key, value): (&String, &Value)| match theirs.get(key) {
                Some(found) if value.is_null() => found.is_null() || node.fills_in(config, key, found),
                Some(found) => stored_as(value, found, node.field(key)),
                None if value.is_null() => true,
                None => node.omits(key, value),
            };
            ours.iter().all(holds)
                && theirs.iter().all(|(key, found)| ours.contains_key(key) || node.fills_in(config, key, found))
        }
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| stored_as(a, b, node.item()))
        }
        _ => node.same_scalar(config, live),
    }
}
