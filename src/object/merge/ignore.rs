//! Fields that are set on creation and then left to others.

use serde_json::{Map, Value};

use super::list;
use crate::object::items;
use crate::object::schema::Node;

/// Edits `base` and `config` so that a merge leaves the field at `pointer` as it is live.
///
/// An index counts in the config. The live entry is found by its key, as a sidecar may have shifted it.
pub fn hold_field(pointer: &str, base: &mut Value, config: &mut Value, live: &Value, node: Node) {
    hold(&tokens(pointer), base, config, live, node);
}

fn hold(path: &[String], base: &mut Value, config: &mut Value, live: &Value, node: Node) {
    let Some((token, rest)) = path.split_first() else { return };
    let mut nothing = Value::Null;
    match config {
        Value::Object(fields) if rest.is_empty() => {
            base.as_object_mut().map(|base| base.remove(token));
            match live.get(token) {
                Some(value) => fields.insert(token.clone(), value.clone()),
                None => fields.remove(token),
            };
        }
        Value::Object(fields) => {
            let base = base.get_mut(token).unwrap_or(&mut nothing);
            let is_live = rest.iter().try_fold(&live[token], |value, key| value.as_object()?.get(key)).is_some();
            if is_live && !base.is_null() && !fields.contains_key(token) {
                // The config has dropped what holds the field, so only the rest of that may go.
                fields.insert(token.clone(), Value::Object(Map::new()));
            }
            if let Some(config) = fields.get_mut(token) {
                hold(rest, base, config, &live[token], node.field(token));
            }
        }
        Value::Array(entries) => {
            let Some(index) = token.parse::<usize>().ok().filter(|index| *index < entries.len()) else { return };
            let counterpart = |other: &Value| match list::positions(items(other), node) {
                Some(positions) => positions.get(&list::key(&entries[index], node)).copied(),
                None => Some(index),
            };
            let (in_base, in_live) = (counterpart(base), counterpart(live));
            // An entry that is not live yet is being created, so it gets the config's value.
            let Some(live) = in_live.and_then(|at| live.get(at)) else { return };
            let base = in_base.and_then(|at| base.get_mut(at)).unwrap_or(&mut nothing);
            if rest.is_empty() {
                entries[index] = live.clone();
                base.clone_from(live);
            } else {
                hold(rest, base, &mut entries[index], live, node.item());
            }
        }
        _ => {}
    }
}

/// `value` with the field at `pointer` blanked, for comparing records.
pub fn without_field(mut value: Value, pointer: &str) -> Value {
    fn child<'a>(value: &'a mut Value, token: &String) -> Option<&'a mut Value> {
        if value.is_array() { value.get_mut(token.parse::<usize>().ok()?) } else { value.get_mut(token) }
    }
    if let Some(field) = tokens(pointer).iter().try_fold(&mut value, child) {
        field.take();
    }
    value
}

fn tokens(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|token| token.replace("~1", "/").replace("~0", "~")).collect()
}
