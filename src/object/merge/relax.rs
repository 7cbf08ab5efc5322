//! Takes out of a config what would only undo the work of admission or of a controller, on every run.

use serde_json::Value;

use super::list;
use crate::object::schema::{ListKind, Node};
use crate::object::{Object, items, kinds};

/// The config to merge in place of `config`. `bases` are the earlier configs, the last-applied record first.
pub fn relaxed(config: &Object, bases: &[&Object], live: &Object, node: Node) -> Object {
    let walk = Walk { is_pod: config.is("", "Pod"), is_custom: !kinds::is_built_in(config.group()) };
    let mut config = config.clone();
    walk.value(&mut config.0, &Vec::from_iter(bases.iter().map(|base| &base.0)), live, node);
    config
}

struct Walk {
    is_pod: bool,
    is_custom: bool,
}

impl Walk {
    fn value(&self, config: &mut Value, bases: &[&Value], live: &Value, node: Node) {
        match config {
            Value::Object(fields) => fields.retain(|key, value| {
                let (below, found) = (Vec::from_iter(bases.iter().map(|base| &base[key])), &live[key]);
                let is_left_blank = || is_blank(value) && below.iter().all(|old| is_blank(old)) && !node.is_map();
                if self.is_pod && !found.is_null() && is_left_blank() {
                    // Admission and the scheduler fill in a Pod's blanks, and the server lets nobody empty them again.
                    value.clone_from(found);
                    return true;
                }
                self.value(value, &below, found, node.field(key));
                !value.is_null() || found.is_null() || !is_bare_key(key, bases, node)
            }),
            Value::Array(entries) => {
                let positions: Vec<_> = bases.iter().map(|base| list::positions(items(base), node)).collect();
                let (in_live, length) = (list::positions(items(live), node), entries.len());
                for (index, entry) in entries.iter_mut().enumerate() {
                    let counterpart = |positions: &Option<list::Positions>, list: &Value| match positions {
                        Some(positions) => positions.get(&list::key(entry, node)).copied(),
                        None => (items(list).len() == length).then_some(index),
                    };
                    let Some(found) = counterpart(&in_live, live).map(|at| &live[at]) else { continue };
                    let old = bases.iter().zip(&positions);
                    let old = old.map(|(base, it)| counterpart(it, base).map_or(&Value::Null, |at| &base[at]));
                    let old = Vec::from_iter(old);
                    // A list that is replaced whole would lose a null that is data.
                    if in_live.is_some() || !has_null(entry) {
                        self.value(entry, &old, found, node.item());
                    }
                }
            }
            // A new spelling in the config is still written, once.
            scalar if self.is_custom && bases.first() == Some(&&*scalar) && node.is_respelled(scalar, live) => {
                scalar.clone_from(live);
            }
            _ => {}
        }
    }
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn has_null(value: &Value) -> bool {
    value.is_null()
        || items(value).iter().any(has_null)
        || value.as_object().is_some_and(|it| it.values().any(has_null))
}

/// Whether a null for `key` is what a template leaves when it has no entries, rather than an order to remove everyone's.
fn is_bare_key(key: &str, bases: &[&Value], parent: Node) -> bool {
    let node = parent.field(key);
    let is_shared = node.is_map() || node.list_kind() != ListKind::Whole;
    let is_filled_by_others = matches!(key, "metadata" | "labels" | "annotations")
        || matches!(parent.type_name(), "ConfigMap" | "Secret" | "ServiceAccount") && is_shared;
    !parent.is_map() && (is_filled_by_others || (is_shared && bases.iter().any(|base| base.get(key).is_some())))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::schema::sample::{schemas, thing};

    fn relax(base: Value, config: Value, live: Value) -> Value {
        let config = thing(config);
        relaxed(&config, &[&thing(base)], &thing(live), schemas().of(&config))["spec"].clone()
    }

    #[test]
    fn a_null_empties_a_shared_collection_only_when_it_is_new() {
        let (nulls, live) = (json!({"map": null, "text": null}), json!({"map": {"theirs": "1"}, "text": "theirs"}));
        assert_eq!(relax(json!({}), nulls.clone(), live.clone()), nulls);
        assert_eq!(relax(nulls.clone(), nulls, live), json!({"text": null}));
        let entry = json!({"map": {"labels": null}});
        assert_eq!(relax(entry.clone(), entry.clone(), json!({"map": {"labels": "1"}})), entry);
    }

    #[test]
    fn a_respelling_stands_until_the_config_changes() {
        let with = |text: &str| json!({"text": text, "whole": [{"name": "a", "value": text}]});
        assert_eq!(relax(with("2h"), with("2h"), with("2h0m0s")), with("2h0m0s"));
        assert_eq!(relax(with("2h"), with("120m"), with("2h0m0s")), with("120m"));
        assert_eq!(relax(with("2h"), with("2h"), with("3h0m0s")), with("2h"));
    }
}
