//! The deployfile's JSON Schema. It is what editors get, and what the file is checked with.

use std::sync::LazyLock;

use jsonschema::Validator;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Value, json};

use super::options::Options;
use super::{Project, lines};
use crate::object::{entries, items, text};
use crate::problem::{Problem, suggestion};

const VERSION: u64 = 1;
/// It has no dot, so the three parts of a tag cannot run into each other.
const NAME: &str = "^[A-Za-z0-9]([A-Za-z0-9_-]*[A-Za-z0-9])?$";

/// The keys that may have nothing after their colon, beside a chart's setters.
pub(super) const MAY_BE_EMPTY: [&str; 13] = [
    "options",
    "needs",
    "jpath",
    "values",
    "apiVersions",
    "extStr",
    "tlaStr",
    "extCode",
    "tlaCode",
    "vars",
    "varFiles",
    "patches",
    "images",
];

/// Whether it matches [`NAME`].
pub(super) fn is_name(text: &str) -> bool {
    let is_end = |c: char| c.is_ascii_alphanumeric();
    text.starts_with(is_end) && text.ends_with(is_end) && text.chars().all(|c| is_end(c) || "-_".contains(c))
}

/// The schema for editors.
pub fn published() -> Value {
    let mut schema = schema(&json!({"$ref": "#/definitions/options"}));
    schema["definitions"]["options"] = Options::schema();
    schema
}

/// `options` is the schema of that key.
fn schema(options: &Value) -> Value {
    let string = |description: &str| json!({"type": "string", "minLength": 1, "description": description});
    let list = |description: &str| json!({"type": "array", "items": {"type": "string", "minLength": 1}, "description": description});
    let strings = |description: &str| json!({"type": "object", "additionalProperties": {"type": "string"}, "description": description});
    let code = |description: &str| json!({"type": "object", "description": description});
    let object = |required: &[&str], properties: Value| json!({"type": "object", "required": required, "additionalProperties": false, "properties": properties});
    let named = |pattern: &str, entry: Value| json!({"type": "object", "propertyNames": {"pattern": pattern}, "additionalProperties": entry});
    let with = |mut base: Value, more: Value| {
        json_patch::merge(&mut base, &more);
        base
    };
    let file = json!({"path": {"type": "string", "minLength": 1}, "optional": {"type": "boolean", "description": "Leave it out if it does not exist."}});
    let files = |required: &[&str], keys: Value, description: &str| {
        let item = with(object(required, keys), json!({"type": ["string", "object"], "minLength": 1}));
        json!({"type": "array", "items": item, "description": description})
    };
    let target = ["kind", "group", "version", "namespace", "name", "labelSelector", "annotationSelector"];
    let target = Value::from_iter(target.map(|key| (key, json!({"type": "string"}))));
    let patch = json!({
        "target": with(object(&[], target), json!({"description": "The objects to change. By default it is the one that the patch names."})),
        "patch": {"type": ["object", "array", "string"], "description": "A map is merged by the kind's keys, and a list is a JSON patch."},
        "path": string("A file that holds the patch."),
    });
    let layer = |required: &[&str], own: Value| {
        let shared = json!({
            "options": options,
            "namespace": string("For objects that name none, and for the lock and history. It is created if missing."),
            "vars": code("The values of ${NAME}. One that is null has to be given."),
            "varFiles": files(&["path"], file.clone(), "Files of variables, which may be encrypted. They add up, and vars wins."),
            "patches": {"type": "array", "items": object(&[], patch.clone()), "description": "Changes to the objects. They add up."},
            "images": {"type": "object", "additionalProperties": {"type": ["string", "number", "null"]}, "description": "By an image's name: a tag, an @digest or a whole reference."},
            "extStr": strings("Strings for std.extVar."),
            "extCode": code("Values for std.extVar. A string is jsonnet code."),
            "tlaStr": strings("Strings for a top-level function."),
            "tlaCode": code("Values for a top-level function. A string is jsonnet code."),
        });
        with(object(required, with(shared, own)), json!({"patternProperties": {"^x-": true}}))
    };
    let setter = |values: Value, description: &str| json!({"type": ["object", "array"], "items": {"type": "string"}, "additionalProperties": values, "description": description});
    let scalar = || json!({"type": ["string", "number", "boolean"]});
    let chart = json!({
        "ref": string("A folder, an archive, an oci:// URL, or a name in the repository."),
        "repo": string("The URL of the chart repository."),
        "version": string("The version of a remote chart. With a lock it may be a range."),
        "digest": string("The digest that the chart's archive must have."),
        "values": files(&[], with(file.clone(), json!({"inline": code("The values themselves.")})), "Values files and inline values. The last one wins."),
        "set": setter(json!({}), "Values by their dotted paths, or a list of K=V. They win over the files."),
        "setString": setter(scalar(), "Like set, with every value a string."),
        "setJson": setter(json!({}), "Like set, but a map replaces that of the files. A string is JSON text."),
        "setFile": setter(json!({"type": "string"}), "Like set, with the path of a file that holds each value."),
        "setLiteral": setter(scalar(), "Like setString, and no character in the V of a K=V has a meaning."),
        "kubeVersion": string("The version of Kubernetes that the templates see."),
        "apiVersions": list("Further APIs that the templates see."),
        "skipCrds": {"type": "boolean", "description": "Leave out the objects of crds/."},
        "skipSchemaValidation": {"type": "boolean", "description": "Do not check the values against values.schema.json."},
        "releaseName": string("The name that the templates see. By default it is the release's key."),
    });
    let release = json!({
        "needs": list("The releases that must be ready first."),
        "paths": files(&["path"], file.clone(), "Files, directories and URLs, relative to the deployfile."),
        "jpath": list("Jsonnet library directories. The first that has a file wins."),
        "chart": object(&[], chart),
        "tag": string("An existing tag to carry on, in place of NAME.ENV.RELEASE."),
        "tankaEnv": string("Which of several inline Tanka environments to take."),
        "fromHelm": string("The Helm release to take over."),
    });
    let release = with(layer(&[], release), json!({"type": ["object", "boolean"]}));
    let releases =
        |description: &str| with(named(&format!(r"{NAME}|\*"), release.clone()), json!({"description": description}));
    let cluster = json!({
        "name": string("For {cluster}, --only-cluster and reports. By default it is the context, or the server's host."),
        "context": string("The kubeconfig context."),
        "server": string("The API server's address, which picks the context that has it."),
        "inCluster": {"type": "boolean", "description": "The cluster of the pod that deploy runs in."},
        "stage": {"type": "integer", "minimum": 0, "description": "Lower stages go first. The default is 1."},
        "releases": releases("Changes to releases on this cluster, and releases that only it has."),
    });
    let environment = json!({
        "clusters": {"type": "array", "minItems": 1, "items": layer(&[], cluster)},
        "releases": releases("Maps merge, lists replace, and false leaves a release out."),
        "extends": string("The environment to start from."),
        "instances": {"type": "boolean", "description": "It exists once for each --instance."},
    });
    let top = json!({
        "$schema": {"type": "string"},
        "version": {"const": VERSION},
        "name": {"type": "string", "pattern": NAME, "description": "The project's name, which starts every tag."},
        "releases": releases("By name. A key with * gives a release for each folder that it matches."),
        "environments": named(NAME, layer(&[], environment)),
    });
    let header = json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "deployfile"});
    with(layer(&["version", "name", "releases", "environments"], top), header)
}

/// Where the file does not have the shape of a deployfile.
pub(super) fn faults(project: &Project) -> Vec<Problem> {
    if let Some(later) = project.value["version"].as_u64().filter(|version| *version > VERSION) {
        let problem = Problem::new(format!("the deployfile has version {later}, and this deploy reads {VERSION}"));
        return vec![problem.at(project.place("/version")).hint("upgrade deploy")];
    }
    static CHECKED: LazyLock<(Value, Validator)> = LazyLock::new(|| {
        let schema = schema(&json!({"type": "object"}));
        let validator = jsonschema::validator_for(&schema).expect("the schema above is valid");
        (schema, validator)
    });
    let (schema, validator) = &*CHECKED;
    let mut faults = Vec::new();
    for error in validator.iter_errors(&project.value) {
        let (pointer, found) = (error.instance_path().as_str(), &**error.instance());
        let rule = error.schema_path().as_str().rsplit_once('/').and_then(|(parent, _)| schema.pointer(parent));
        let rule = rule.unwrap_or(&Value::Null);
        let at = |problem: Problem, pointer: &str| problem.at(project.place(pointer));
        let bad_name = |name: &str| {
            Problem::new(format!("{name:?} is not a valid name"))
                .hint("use letters, digits, '-' and '_', with a letter or digit at each end")
        };
        let problem = match error.kind() {
            Kind::AdditionalProperties { unexpected } => {
                let known: Vec<&str> = entries(&rule["properties"]).map(|(key, _)| key.as_str()).collect();
                let unknown = |key: &String| {
                    Problem::new(format!("unknown key {key:?}")).hint(match suggestion(key, &known) {
                        choices if known.contains(&"options") && !choices.ends_with('?') => {
                            format!("{choices}; a flag such as wait goes under options")
                        }
                        suggestion => suggestion,
                    })
                };
                faults.extend(unexpected.iter().map(|key| at(unknown(key), &lines::child(pointer, key))));
                continue;
            }
            Kind::PropertyNames { error } => {
                let name = text(error.instance());
                faults.push(at(bad_name(name), &lines::child(pointer, name)));
                continue;
            }
            Kind::Pattern { .. } => bad_name(text(found)),
            Kind::Required { property } => Problem::new(format!("the key {property} is missing"))
                .hint(if property == "version" { "start the file with `version: 1`" } else { "add it" }),
            Kind::Constant { .. } => Problem::new("this is no version of the deployfile").hint("write `version: 1`"),
            Kind::Type { .. } => wrong_type(&rule["type"], found),
            Kind::MinLength { .. } | Kind::MinItems { .. } => Problem::new("this is empty").hint("fill it in"),
            _ => Problem::new(error.masked_with("this")),
        };
        faults.push(at(problem, pointer));
    }
    faults
}

fn wrong_type(expected: &Value, found: &Value) -> Problem {
    let expected = items(expected).first().unwrap_or(expected);
    let noun = match text(expected) {
        "object" => "a map",
        "array" => "a list",
        "integer" => "a whole number",
        "boolean" => "true or false",
        _ => "a string",
    };
    let problem = Problem::new(format!("this must be {noun}"));
    match (text(expected), found) {
        (_, Value::Null) => problem.hint("nothing follows the key; check the indentation of the lines below it"),
        ("string", Value::Object(_)) => problem.hint("a value that starts with `{` needs quotes"),
        ("string", Value::Number(_) | Value::Bool(_)) => problem.hint("put the value in quotes"),
        ("object", _) => problem.hint("write it as `key: value` lines, or as {key: value}"),
        ("array", _) => problem.hint("put it in [ ], or on a line that starts with `- `"),
        _ => problem,
    }
}
