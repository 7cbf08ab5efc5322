//! Checks an object against its schema: unknown fields, types and required fields.
//!
//! No message quotes a value, since it may be a Secret's.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde_json::{Map, Value};

use super::document::{Additional, Schema};
use super::{Node, built_in, quantity};
use crate::object::Object;
use crate::problem::Problem;

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Without the object's name or place.
    pub problem: Problem,
    /// The last part of the field's path.
    pub field: String,
    /// The server fails on this when it decodes the object. Any other fault may be mended by admission, or tolerated
    /// because the stored object has it too.
    pub is_certain: bool,
}

/// Everything that is wrong with `object`.
pub fn validate(object: &Object, node: Node) -> Vec<Finding> {
    let mut walk = Walk::default();
    walk.value(object, node);
    walk.findings
}

enum Step<'a> {
    Field(&'a str),
    Index(usize),
}

#[derive(Default)]
struct Walk<'a> {
    path: Vec<Step<'a>>,
    findings: Vec<Finding>,
}

impl<'a> Walk<'a> {
    fn value(&mut self, value: &'a Value, node: Node) {
        if let Some(expected) = node.schema().and_then(|schema| mismatch(value, node, schema)) {
            let problem = Problem::new(format!("{} must be {expected}", self.path_to(None)));
            let needs_quotes = expected.starts_with("a string") && (value.is_number() || value.is_boolean());
            let problem = if needs_quotes { problem.hint("put the value in quotes") } else { problem };
            let name = |step: &Step| if let Step::Field(name) = step { Some((*name).to_owned()) } else { None };
            let field = self.path.iter().rev().find_map(name).unwrap_or_default();
            return self.findings.push(Finding { problem, field, is_certain: node.is_built_in() });
        }
        match value {
            Value::Object(fields) if node.schema().is_some() || node.is_resource() => self.fields(fields, node),
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.descend(Step::Index(index), item, node.item());
                }
            }
            _ => {}
        }
    }

    fn descend(&mut self, step: Step<'a>, value: &'a Value, node: Node) {
        self.path.push(step);
        self.value(value, node);
        self.path.pop();
    }

    fn fields(&mut self, fields: &'a Map<String, Value>, node: Node) {
        for (key, value) in fields {
            match node.schema().filter(|schema| !allows(node, schema, key)) {
                Some(schema) => self.unknown(key, schema),
                None => self.descend(Step::Field(key), value, node.field(key)),
            }
        }
        for field in node.schema().map_or(&[][..], |schema| &schema.required) {
            let is_missing = fields.get(field).is_none_or(|it| it.is_null() && !node.field(field).keeps_null());
            if is_missing && !may_be_left_out(node, field) {
                let problem = Problem::new(format!("missing required field {}", self.path_to(Some(field))));
                self.findings.push(Finding { problem, field: field.clone(), is_certain: false });
            }
        }
    }

    fn unknown(&mut self, key: &str, schema: &Schema) {
        let problem = Problem::new(format!("unknown field {}", self.path_to(Some(key))));
        let known: Vec<&str> = schema.properties.keys().map(String::as_str).collect();
        let same_letters = known.iter().copied().find(|name| name.eq_ignore_ascii_case(key));
        let suggestion = same_letters.or_else(|| similar::get_close_matches(key, &known, 1, 0.7).first().copied());
        let problem = match suggestion {
            Some(name) => problem.hint(format!("did you mean {}?", self.path_to(Some(name)))),
            None => problem,
        };
        self.findings.push(Finding { problem, field: key.to_owned(), is_certain: true });
    }

    fn path_to(&self, last: Option<&str>) -> String {
        let steps = self.path.iter().map(|step| match step {
            Step::Field(name) => format!(".{name}"),
            Step::Index(index) => format!("[{index}]"),
        });
        let path: String = steps.chain(last.map(|name| format!(".{name}"))).collect();
        path.trim_start_matches('.').to_owned()
    }
}

fn allows(node: Node, schema: &Schema, key: &str) -> bool {
    // Built-in types without properties, such as RawExtension, take anything; a CRD's take nothing.
    let is_open =
        schema.properties.is_empty() && (node.is_built_in() || node.is_resource() || schema.json_type.is_empty());
    schema.properties.contains_key(key)
        || node.preserves_unknown()
        || is_open
        || !matches!(schema.additional_properties, None | Some(Additional::Allowed(false)))
        || (node.is_resource() && matches!(key, "apiVersion" | "kind" | "metadata"))
}

fn may_be_left_out(node: Node, field: &str) -> bool {
    // Built-in schemas give Go's zero value as the default of fields that the server insists on.
    let is_zero = |value: &Value| value == "" || value == 0 || value.as_object().is_some_and(Map::is_empty);
    let has_default = node.default_of(field).is_some_and(|default| !node.is_built_in() || !is_zero(default));
    let is_scalar = node.field(field).schema().is_some_and(|it| !matches!(it.json_type.as_str(), "object" | "array"));
    let is_lenient = node.is_built_in() && !built_in::insists_on(node.type_name(), field, is_scalar);
    has_default || is_lenient || (node.is_resource() && field == "status")
}

/// What the value should have been, if it is not that.
fn mismatch(value: &Value, node: Node, schema: &Schema) -> Option<&'static str> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (fits, expected) = match (schema.json_type.as_str(), node.type_name()) {
        _ if value.is_null() => return None,
        (_, "Quantity") => (
            value.is_number() || value.as_str().is_some_and(|text| !quantity::has_bad_unit(text)),
            "a quantity such as 500m, 2 or 512Mi",
        ),
        (_, name) if name == "IntOrString" || schema.int_or_string => {
            (is_integer || value.is_string(), "an integer or a string")
        }
        ("string", _) if schema.format == "byte" => (value.as_str().is_some_and(is_base64), "a string in base64"),
        ("string", _) => (value.is_string(), "a string"),
        ("integer", _) => (is_integer, "an integer"),
        ("number", _) => (value.is_number(), "a number"),
        ("boolean", _) => (value.is_boolean(), "true or false"),
        ("array", _) => (value.is_array(), "a list"),
        (_, "RawExtension") => return None,
        ("object", _) => (value.is_object(), "a map"),
        _ => return None,
    };
    (!fits).then_some(expected)
}

fn is_base64(text: &str) -> bool {
    // As lenient as Go's decoder.
    let config = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    GeneralPurpose::new(&base64::alphabet::STANDARD, config).decode(text.replace(['\n', '\r'], "")).is_ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::sample::{schemas, thing};
    use super::*;

    fn problems(object: &Object) -> Vec<String> {
        validate(object, schemas().of(object)).iter().map(|it| it.problem.to_string()).collect()
    }

    #[test]
    fn every_fault_is_reported_at_once() {
        let mut object = thing(json!({"replcas": 1, "text": 5, "keyed": [{"name": "a"}, {"value": "b"}], "map": []}));
        object.set(&["metadata", "lables"], json!({}));
        assert_eq!(
            problems(&object),
            [
                "unknown field metadata.lables\n  hint: did you mean metadata.labels?",
                "missing required field spec.keyed[1].name",
                "spec.map must be a map",
                "unknown field spec.replcas\n  hint: did you mean spec.replicas?",
                "spec.text must be a string\n  hint: put the value in quotes",
            ]
        );
    }

    #[test]
    fn free_form_fields_and_nulls_pass() {
        let object = thing(json!({"free": {"any": [{"thing": 1}]}, "text": null, "map": {"a": "b"}, "replicas": 2.0}));
        assert_eq!(problems(&object), [""; 0]);
    }
}
