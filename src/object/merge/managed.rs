//! Reads `managedFields`, the server's note of which manager has set which field.

use serde_json::{Map, Value};

use super::difference::{Step, label};
use super::list;
use crate::object::schema::{ListKind, Node};
use crate::object::{entries, items, managers, text};

/// The fields of the chosen managers and those of all others, at one place of an object.
pub struct Owners<'a> {
    chosen: Vec<&'a Value>,
    others: Vec<&'a Value>,
}

impl<'a> Owners<'a> {
    /// What a manager has set through a subresource, as `kubectl scale` does, counts as someone else's. Ours are
    /// never among the others, since all that we own beyond the config are defaults.
    pub fn new(managed_fields: &'a [Value], is_chosen: impl Fn(&str) -> bool) -> Self {
        let (chosen, mut others): (Vec<_>, Vec<_>) =
            managed_fields.iter().partition(|it| it["subresource"].is_null() && is_chosen(text(&it["manager"])));
        others.retain(|it| !managers::is_ours(text(&it["manager"])));
        let fields = |managers: Vec<&'a Value>| managers.into_iter().map(|it| &it["fieldsV1"]).collect();
        Self { chosen: fields(chosen), others: fields(others) }
    }

    fn below(&self, find: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let narrow = |sets: &[&'a Value]| sets.iter().filter_map(|set| find(set)).collect();
        Self { chosen: narrow(&self.chosen), others: narrow(&self.others) }
    }

    fn field(&self, name: &str) -> Self {
        let key = format!("f:{name}");
        self.below(|set| set.get(&key))
    }

    /// `is_it` gets the key fields of a list's entry, or the value of a set's.
    fn entry(&self, is_it: impl Fn(&Value) -> bool) -> Self {
        let names_it = |key: &str| {
            let json = key.strip_prefix("k:").or_else(|| key.strip_prefix("v:"));
            json.and_then(|json| serde_json::from_str(json).ok()).is_some_and(|key: Value| is_it(&key))
        };
        self.below(|set| entries(set).find(|(key, _)| names_it(key)).map(|(_, below)| below))
    }

    fn is_exclusive(&self) -> bool {
        !self.chosen.is_empty() && self.others.is_empty()
    }

    /// A scalar has no parts, and neither has a list or a map that the server treats as one value.
    fn has_parts(&self) -> bool {
        any_has_parts(&self.chosen)
    }

    /// Whoever creates an object owns its empty structs, such as `resources`, and so has no share in their content.
    fn own_all_content(&self) -> bool {
        self.is_exclusive() || (self.has_parts() && !any_has_parts(&self.others))
    }

    fn at(&self, path: &[Step], node: Node) -> Self {
        match path.split_first() {
            Some((Step::Field(name), rest)) if self.has_parts() => self.field(name).at(rest, node.field(name)),
            Some((Step::Entry(name), rest)) if self.has_parts() => {
                self.entry(|key| label(key, node).as_ref() == Some(name)).at(rest, node.item())
            }
            Some((Step::Order, _)) if self.has_parts() => self.below(|_| None),
            _ => self.below(Some),
        }
    }

    /// Whether the chosen managers, and no others, have set the value at `path`.
    pub fn have_set(&self, path: &[Step], node: Node) -> bool {
        self.at(path, node).is_exclusive()
    }

    pub fn have_share_in(&self, path: &[Step], node: Node) -> bool {
        !self.at(path, node).chosen.is_empty()
    }

    /// A base for a merge that drops what the chosen managers have set and `config` lacks. As in server-side apply,
    /// a field stays while another manager has a share in it.
    pub fn base(&self, config: &Value, live: &Value, node: Node) -> Value {
        match live {
            Value::Object(fields) => {
                let base = |key: &String| {
                    Some((key.clone(), self.field(key).base_of_field(config, fields, key, node, false)?))
                };
                fields.keys().filter_map(base).collect()
            }
            _ => items(live).iter().filter_map(|entry| self.base_of_entry(items(config), entry, node)).collect(),
        }
    }

    fn base_of_field(
        &self,
        config: &Value,
        live: &Map<String, Value>,
        key: &str,
        parent: Node,
        in_atomic: bool,
    ) -> Option<Value> {
        let (wanted, value, node) = (&config[key], &live[key], parent.field(key));
        let is_shared = node.is_map() || node.list_kind() != ListKind::Whole;
        if self.has_parts() && (is_shared || wanted.is_object()) {
            return Some(self.base(wanted, value, node));
        }
        // The server would only put these back. It keeps an address that it has allocated, but `None` is no address.
        let is_allocated = parent.leaves_open(key, &Value::Null) && value != "None";
        let is_default = parent.fills_in(live, key, value) || value.as_object().is_some_and(Map::is_empty);
        match value {
            _ if !self.own_all_content() || is_default || is_allocated => None,
            // The owner of an atomic map or struct, such as a selector, owns all that is in it. One who applied an
            // empty struct is recorded in the same way, but does not own what a webhook has put there.
            Value::Object(fields) if wanted.is_object() && (in_atomic || node.is_atomic()) => {
                let base = |key: &String| Some((key.clone(), self.base_of_field(wanted, fields, key, node, true)?));
                Some(fields.keys().filter_map(base).collect())
            }
            _ => (wanted.is_null() || value.is_array()).then(|| value.clone()),
        }
    }

    fn base_of_entry(&self, config: &[Value], entry: &Value, node: Node) -> Option<Value> {
        let key = list::key(entry, node);
        let owners = self.entry(|owned| list::key(owned, node) == key);
        match (config.iter().find(|wanted| list::key(wanted, node) == key), node.list_kind()) {
            (None, _) => owners.is_exclusive().then(|| entry.clone()),
            (Some(wanted), ListKind::Keyed(names)) if entry.is_object() => {
                let mut base = owners.base(wanted, entry, node.item());
                names.iter().filter(|name| !wanted[*name].is_null()).for_each(|name| base[name] = wanted[name].clone());
                Some(base)
            }
            (Some(_), _) => None,
        }
    }
}

fn any_has_parts(sets: &[&Value]) -> bool {
    sets.iter().any(|set| entries(set).any(|(key, _)| key != "."))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::schema::sample::{schemas, thing};

    fn managers() -> [Value; 2] {
        let (a, b) = (r#"k:{"name":"a","protocol":"TCP"}"#, r#"k:{"name":"b","protocol":"TCP"}"#);
        let entry = json!({".": {}, "f:name": {}, "f:value": {}});
        let kubectl = json!({
            "f:text": {}, "f:other": {}, "f:map": {"f:old": {}}, "f:struct": {"f:name": {}},
            "f:keyed": {a: entry, b: entry}, "f:set": {"v:\"old\"": {}}, "f:whole": {},
        });
        let operator = json!({"f:other": {}, "f:map": {"f:theirs": {}}, "f:struct": {"f:extra": {}}});
        [("kubectl", kubectl), ("operator", operator)]
            .map(|(manager, fields)| json!({"manager": manager, "fieldsV1": {"f:spec": fields}}))
    }

    #[test]
    fn a_managers_fields_go_unless_another_has_a_share_in_them() {
        let entry = |name| json!({"name": name, "protocol": "TCP", "value": "1"});
        let mut live = thing(json!({
            "text": "1", "other": "1", "map": {"old": "1", "theirs": "1"}, "struct": {"name": "a", "extra": "1"},
            "keyed": [entry("a"), entry("b"), entry("c")], "set": ["old", "theirs"], "whole": [entry("a")],
        }));
        let (config, schemas, managers) = (thing(json!({"keyed": [{"name": "a"}]})), schemas(), managers());
        let base = Owners::new(&managers, |name| name == "kubectl").base(&config, &live, schemas.of(&config));
        crate::object::merge::merge(&base, &config, &mut live.0, schemas.of(&config));
        let expected = json!({
            "other": "1", "map": {"theirs": "1"}, "struct": {"name": "a", "extra": "1"},
            "keyed": [{"name": "a", "protocol": "TCP"}, entry("c")], "set": ["theirs"],
        });
        assert_eq!(live["spec"], expected);
    }

    #[test]
    fn what_nobody_owns_stays_in_a_struct_that_the_manager_applied_empty() {
        let (config, mut live) = (thing(json!({"struct": {}})), thing(json!({"struct": {"extra": "injected"}})));
        let (schemas, managers) =
            (schemas(), [json!({"manager": "kubectl", "fieldsV1": {"f:spec": {"f:struct": {}}}})]);
        let base = Owners::new(&managers, |name| name == "kubectl").base(&config, &live, schemas.of(&config));
        crate::object::merge::merge(&base, &config, &mut live.0, schemas.of(&config));
        assert_eq!(live["spec"], json!({"struct": {"extra": "injected"}}));
    }

    #[test]
    fn a_path_is_looked_up_through_keyed_and_whole_lists() {
        let (schemas, managers) = (schemas(), managers());
        let has_set = |path: &str| {
            let step = |it: &str| it.strip_prefix('#').map_or(Step::Field(it.into()), |it| Step::Entry(it.into()));
            let path: Vec<Step> = path.split('.').map(step).collect();
            Owners::new(&managers, |name| name == "kubectl").have_set(&path, schemas.of(&thing(json!({}))))
        };
        assert_eq!(["spec.text", "spec.keyed.#a/TCP.value", "spec.whole.#a.value"].map(has_set), [true; 3]);
        assert_eq!(["spec.other", "spec.keyed.#c/TCP.value", "spec.replicas"].map(has_set), [false; 3]);
    }
}
