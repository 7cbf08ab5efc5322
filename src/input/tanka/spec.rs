//! The settings of a Tanka environment, and what they add to its objects.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::binding::Binding;
use crate::format::encode;
use crate::object::{Object, entries, kinds, text};
use crate::problem::Problem;

const LABEL: &str = "tanka.dev/environment";
const LABEL_LENGTH: usize = 48;
/// Says whether an object gets the environment's namespace, where Tanka's list of kinds would have it wrong.
const NAMESPACED: &str = "tanka.dev/namespaced";

pub struct Spec {
    /// The `Environment` as `tk.env` gives it: with Tanka's defaults, and without fields that it does not know.
    pub environment: Value,
    pub binding: Binding,
    label: Option<String>,
}

impl Spec {
    /// `given` is an `Environment`, and `entry` the path of its `main.jsonnet` from the project's root.
    pub fn new(given: &Value, name: &str, entry: &str) -> Result<Self, Problem> {
        let string = |path| field::<String>(given, path, "a string").map(Option::unwrap_or_default);
        let list = |path| field::<Vec<String>>(given, path, "a list of strings").map(Option::unwrap_or_default);
        let map =
            |path| field::<BTreeMap<String, String>>(given, path, "a map of strings").map(Option::unwrap_or_default);
        let server = match string("spec.apiServer")? {
            server if server.is_empty() || server.contains("://") => server,
            server => format!("https://{server}"),
        };
        let namespace = field(given, "spec.namespace", "a string")?.unwrap_or_else(|| "default".to_owned());
        let (context_names, label_fields) = (list("spec.contextNames")?, list("spec.tankaEnvLabelFromFields")?);
        let injects_label = field(given, "spec.injectLabels", "a boolean")?.unwrap_or(false);
        let mut environment = Object(json!({
            "apiVersion": given["apiVersion"].as_str().unwrap_or("tanka.dev/v1alpha1"),
            "kind": "Environment",
            "metadata": {"name": name, "namespace": entry},
            "spec": {"namespace": namespace, "resourceDefaults": {}, "expectVersions": {}},
        }));
        let mut optional = vec![
            ("spec.apiServer", json!(server)),
            ("spec.contextNames", json!(context_names)),
            ("spec.injectLabels", json!(injects_label)),
            ("spec.tankaEnvLabelFromFields", json!(label_fields)),
        ];
        for path in ["metadata.labels", "spec.resourceDefaults.labels", "spec.resourceDefaults.annotations"] {
            optional.push((path, json!(map(path)?)));
        }
        for path in
            ["spec.diffStrategy", "spec.applyStrategy", "spec.expectVersions.tanka", "spec.exportJsonnetImplementation"]
        {
            optional.push((path, json!(string(path)?)));
        }
        let empty = [json!(""), json!(false), json!([]), json!({})];
        for (path, value) in optional.into_iter().filter(|(_, value)| !empty.contains(value)) {
            environment.set(&path.split('.').collect::<Vec<_>>(), value);
        }
        let label = injects_label.then(|| label(&environment, &label_fields)).transpose()?;
        let binding = Binding::new(name, &namespace, &server, &context_names)?;
        Ok(Self { environment: environment.0, binding, label })
    }

    /// Gives each object in `value` the namespace, the label and the defaults.
    pub fn apply(&self, value: &mut Value) {
        // ksonnet's libraries leave this field, which is no part of any object.
        value.as_object_mut().map(|map| map.remove("__ksonnet"));
        if is_typed(value) && is_list(value) {
            *value = Value::from_iter([("items", value["items"].take())]);
        }
        match value {
            _ if is_typed(value) => {
                let mut object = Object(value.take());
                self.complete(&mut object);
                *value = object.0;
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.apply(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.apply(item)),
            _ => {}
        }
    }

    fn complete(&self, object: &mut Object) {
        // What is not a map is left for the checks of the input to report, where setting a key would replace it.
        let is_map = |value: &Value| value.is_null() || value.is_object();
        let metadata = &object["metadata"];
        if !metadata.is_object() || !is_map(&metadata["labels"]) || !is_map(&metadata["annotations"]) {
            return;
        }
        let is_namespaced = match object.annotation(NAMESPACED) {
            Some(choice) => choice == "true",
            None => !kinds::is_cluster_scoped(object.group(), object.kind()),
        };
        let has_namespace = !metadata["namespace"].is_null() && metadata["namespace"] != "";
        if let Some(namespace) = self.binding.namespace.as_deref().filter(|_| is_namespaced && !has_namespace) {
            object.set(&["metadata", "namespace"], namespace);
        }
        if let Some(label) = &self.label {
            object.set(&["metadata", "labels", LABEL], label.as_str());
        }
        for (section, defaults) in entries(&self.environment["spec"]["resourceDefaults"]) {
            for (key, value) in entries(defaults) {
                if object["metadata"][section].get(key).is_none() {
                    object.set(&["metadata", section, key], text(value));
                }
            }
        }
        if entries(&object["metadata"]["annotations"]).next().is_none() {
            object.remove(&["metadata", "annotations"]);
        }
    }
}

fn is_typed(value: &Value) -> bool {
    value["apiVersion"].is_string() && value["kind"].is_string()
}

/// Tanka goes by `items` and not by the kind, so repositories have lists of the kind `list`.
fn is_list(value: &Value) -> bool {
    let is_named = ["name", "generateName"].iter().any(|key| value["metadata"][key].is_string());
    value["items"].is_array() && (!is_named || is_typed(&value["items"][0]))
}

/// As in Go's JSON, the case of a key does not count, and `null` is no value.
fn field<T: DeserializeOwned>(given: &Value, path: &str, wanted: &str) -> Result<Option<T>, Problem> {
    let mistyped = || Problem::new(format!("the Tanka environment's {path} must be {wanted}"));
    let mut value = given;
    for key in path.split('.') {
        let map = value.as_object().ok_or_else(mistyped)?;
        match map.iter().rfind(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null()) {
            Some((_, found)) => value = found,
            None => return Ok(None),
        }
    }
    T::deserialize(value).map(Some).map_err(|_| mistyped())
}

fn label(environment: &Value, fields: &[String]) -> Result<String, Problem> {
    let usual = [".metadata.name", ".metadata.namespace"].map(str::to_owned);
    let part = |path: &String| match path.trim_start_matches('.').split('.').fold(environment, |it, key| &it[key]) {
        Value::String(text) => Ok(text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => Err(Problem::new(format!("tankaEnvLabelFromFields names {path}, which is no string of the environment"))),
    };
    let parts = if fields.is_empty() { &usual } else { fields }.iter().map(part).collect::<Result<Vec<_>, _>>()?;
    Ok(encode::sha256(parts.join(":"))[..LABEL_LENGTH].to_owned())
}
