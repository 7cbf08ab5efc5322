//! Finds the Kubernetes objects in a value, at any depth of maps, arrays and lists.

use std::fmt::Write;

use serde_json::{Map, Value};

use crate::format::decode::sops;
use crate::input::jsonnet::push_key;
use crate::object::{Manifest, Object, Origin, entries, hook, items, text};
use crate::problem::Problem;

/// A file that is no manifest at all would otherwise give a problem for each of its leaves.
const PROBLEMS_PER_DOCUMENT: usize = 5;

pub struct Found {
    refuses_ciphertext: bool,
    pub manifests: Vec<Manifest>,
    pub problems: Vec<Problem>,
}

impl Found {
    pub fn new(refuses_ciphertext: bool) -> Self {
        Self { refuses_ciphertext, manifests: Vec::new(), problems: Vec::new() }
    }

    pub fn search(&mut self, document: Value, mut origin: Origin) {
        let enough = self.problems.len() + PROBLEMS_PER_DOCUMENT;
        self.visit(document, &mut origin, enough);
    }

    fn visit(&mut self, value: Value, origin: &mut Origin, enough: usize) {
        let length = origin.path.len();
        match value {
            _ if self.problems.len() >= enough => {}
            Value::Null => {}
            Value::Array(items) => {
                for (index, item) in items.into_iter().enumerate() {
                    let _ = write!(origin.path, "[{index}]");
                    self.visit(item, origin, enough);
                    origin.path.truncate(length);
                }
            }
            Value::Object(_) if self.refuses_ciphertext && sops::has_refused_metadata(&value) => {
                self.problems.push(sops::refusal().at(origin))
            }
            Value::Object(map) if !claims_to_be_object(&map) => {
                for (key, item) in map {
                    push_key(&mut origin.path, &key);
                    self.visit(item, origin, enough);
                    origin.path.truncate(length);
                }
            }
            Value::Object(_) if is_list(&value) => {
                if let Some((key, _)) = entries(&value).find(|(key, item)| *key != "items" && holds_object(item)) {
                    push_key(&mut origin.path, key);
                    let problem = Problem::new("this stands beside a List's items, where it would be lost").at(&origin);
                    self.problems.push(problem.hint("add it to `items`"));
                    origin.path.truncate(length);
                }
                origin.path += ".items";
                self.visit(list_items(value), origin, enough);
                origin.path.truncate(length);
            }
            Value::Object(_) if self.refuses_ciphertext && sops::holds_refused_ciphertext(&value) => {
                self.problems.push(sops::refusal().at(origin))
            }
            Value::Object(_) => match check(Object(value)) {
                Ok(object) => self.manifests.push(Manifest { object, origin: origin.clone() }),
                Err(problem) => self.problems.push(problem.at(origin)),
            },
            leaf => self.problems.push(
                Problem::new(format!("expected a Kubernetes object, found {}", type_name(&leaf)))
                    .at(origin)
                    .hint("an object has apiVersion, kind and metadata.name; in jsonnet, hide other fields with `::`"),
            ),
        }
    }
}

/// One of the two fields is enough, so that the error can name the other. A map under such a key may be an object.
fn claims_to_be_object(map: &Map<String, Value>) -> bool {
    let is_scalar = |value: &Value| !(value.is_null() || value.is_object() || value.is_array());
    let has_name = map.get("metadata").is_some_and(|metadata| metadata["name"].is_string());
    has_name || ["apiVersion", "kind"].iter().any(|key| map.get(*key).is_some_and(is_scalar))
}

fn holds_object(value: &Value) -> bool {
    let is_object = value["kind"].is_string() && value["metadata"]["name"].is_string();
    is_object || entries(value).map(|(_, child)| child).chain(items(value)).any(holds_object)
}

/// A custom kind may end in `List` too, but then it has a name, and its items are no objects.
pub fn is_list(value: &Value) -> bool {
    let kind = text(&value["kind"]);
    let is_named = ["name", "generateName"].iter().any(|field| !text(&value["metadata"][field]).is_empty());
    let holds_objects = || items(&value["items"]).first().is_some_and(|item| item["apiVersion"].is_string());
    kind.ends_with("List") && value.get("items").is_some() && (kind == "List" || !is_named || holds_objects())
}

/// The API server leaves the type out of the items of a `ConfigMapList` and the like.
fn list_items(mut list: Value) -> Value {
    let mut items = list["items"].take();
    let kind = text(&list["kind"]).strip_suffix("List").unwrap_or_default();
    for item in items.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        if !kind.is_empty() && !item.contains_key("kind") && !item.contains_key("apiVersion") {
            item.insert("kind".to_owned(), kind.into());
            item.insert("apiVersion".to_owned(), list["apiVersion"].clone());
        }
    }
    items
}

fn check(object: Object) -> Result<Object, Problem> {
    let metadata = &object["metadata"];
    let (kind, name) = (text(&object["kind"]), text(&metadata["name"]));
    let subject = || format!("{} {name}", if kind.is_empty() { "the object" } else { kind }).trim_end().to_owned();
    let fields = [
        ("apiVersion", &object["apiVersion"]),
        ("kind", &object["kind"]),
        ("metadata.name", &metadata["name"]),
        ("metadata.namespace", &metadata["namespace"]),
    ];
    for (field, value) in fields {
        if !value.is_string() && !value.is_null() {
            let problem = Problem::new(format!("{}: {field} must be a string, not {}", subject(), type_name(value)));
            return Err(problem.hint("quote it; YAML reads words such as `no`, `on` and `123` as other types"));
        }
        let is_generated =
            || !object.id().name.is_empty() && (hook::is_hook(&object) || hook::is_never_applied(&object));
        if text(value).is_empty() && field != "metadata.namespace" && !(field == "metadata.name" && is_generated()) {
            let missing = Problem::new(format!("{} has no {field}", subject()));
            return Err(match (field, kind) {
                ("metadata.name", "List") => Problem::new("List has no items").hint("put its objects under `items`"),
                ("metadata.name", "Kustomization") => missing.hint("to build a kustomization, name its directory"),
                ("metadata.name", _) if metadata["generateName"].is_string() => Problem::new(format!(
                    "{kind} has only metadata.generateName, and no metadata.name"
                ))
                .hint("give it a name; a later run could not find a generated one again. Only a hook may do without"),
                _ => missing.hint("every object needs apiVersion, kind and metadata.name"),
            });
        }
    }
    Ok(object)
}

fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a map",
    }
}
