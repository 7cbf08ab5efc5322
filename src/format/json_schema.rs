//! Checks a value against a JSON Schema.

use boon::{Compiler, ErrorKind, SchemaIndex, Schemas, SchemeUrlLoader, ValidationError};
use serde_json::Value;

const URL: &str = "deploy:///schema.json";

pub struct JsonSchema(Schemas, SchemaIndex);

impl JsonSchema {
    pub fn new(schema: Value) -> Result<Self, String> {
        let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
        // The default loader would let a `$ref` read any file.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let root = compiler.add_resource(URL, schema).and_then(|()| compiler.compile(URL, &mut schemas));
        root.map(|root| Self(schemas, root)).map_err(|error| format!("{error:#}"))
    }

    /// Each rule that `value` breaks.
    pub fn faults<'a>(&'a self, value: &'a Value) -> Vec<ValidationError<'a, 'a>> {
        let (mut faults, mut open) = (Vec::new(), Vec::from_iter(self.0.validate(value, self.1).err()));
        while let Some(error) = open.pop() {
            match error.kind {
                ErrorKind::Schema { .. } | ErrorKind::Group | ErrorKind::Reference { .. } | ErrorKind::AllOf => {
                    open.extend(error.causes.into_iter().rev());
                }
                _ => faults.push(error),
            }
        }
        faults
    }
}

/// Without the value, which may be a Secret's.
pub fn describe(kind: &ErrorKind) -> String {
    use ErrorKind::*;
    match kind {
        Type { .. } | Enum { .. } | Const { .. } | Required { .. } | AdditionalProperties { .. } => kind.to_string(),
        Pattern { want, .. } => format!("does not match the pattern {want:?}"),
        Minimum { want, .. } => format!("must be at least {want}"),
        Maximum { want, .. } => format!("must be at most {want}"),
        _ => kind.keyword_path().map_or("is not allowed".to_owned(), |rule| format!("breaks the schema's `{rule}`")),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_fault_quotes_the_value() {
        for (rule, value) in [
            (json!({"type": "integer"}), json!("4711")),
            (json!({"enum": ["a"]}), json!("4711")),
            (json!({"const": "a"}), json!("4711")),
            (json!({"pattern": "^a"}), json!("4711")),
            (json!({"format": "email"}), json!("4711")),
            (json!({"allOf": [{"anyOf": [{"pattern": "^a"}]}]}), json!("4711")),
            (json!({"minimum": 5000}), json!(4711)),
            (json!({"maximum": 1}), json!(4711)),
            (json!({"exclusiveMaximum": 1}), json!(4711)),
            (json!({"multipleOf": 2}), json!(4711)),
            (json!(false), json!(4711)),
        ] {
            let schema = json!({"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"a": rule}});
            let (schema, value) = (JsonSchema::new(schema).unwrap(), json!({"a": value}));
            let [fault] = &schema.faults(&value)[..] else { panic!("{rule}") };
            assert_eq!(fault.instance_location.to_string(), "/a");
            assert!(!describe(&fault.kind).contains("4711"), "{rule}");
        }
    }

    #[test]
    fn a_reference_reads_no_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "{}").unwrap();
        assert!(JsonSchema::new(json!({"$ref": format!("file://{}", file.path().display())})).is_err());
    }
}
