//! The changes to a CRD's schemas, summed up. Only what can break a resource or its users is spelled out.

use std::collections::BTreeMap;

use serde_json::Value;

use super::counted;
use crate::object::merge::{Difference, Step};
use crate::object::{entries, items, text};
use crate::problem::some_of;
use crate::report::hunks;
use crate::report::text::Line;

#[derive(Default)]
pub struct SchemaChanges {
    removed_versions: Vec<String>,
    unserved_versions: usize,
    versions: BTreeMap<String, Version>,
}

#[derive(Default)]
struct Version {
    removed: Vec<String>,
    required: Vec<String>,
    retyped: Vec<String>,
    /// The fields by what happens to them: a new or stricter check, another default, or anything unknown.
    constrained: BTreeMap<String, Vec<String>>,
    added: Vec<String>,
    loosened: usize,
    described: usize,
}

impl SchemaChanges {
    /// Takes in one difference of a CRD. Returns whether `lines` stands for it. `old_crd` is not masked, so
    /// nothing of it is printed.
    pub fn absorb(&mut self, difference: &Difference, old_crd: &Value) -> bool {
        let Some((version, rest)) = in_version(&difference.path) else { return false };
        match rest {
            [] if difference.after.is_none() => self.removed_versions.push(version.to_owned()),
            [Step::Field(served)] if served == "served" => {
                self.unserved_versions += usize::from(difference.after != Some(Value::Bool(true)));
                return false;
            }
            [Step::Field(schema), Step::Field(root), rest @ ..]
                if schema == "schema" && root == "openAPIV3Schema" && !rest.is_empty() =>
            {
                let old = items(&old_crd["spec"]["versions"]).iter().find(|it| it["name"] == version);
                let old_schema = old.map_or(&Value::Null, |it| &it["schema"]["openAPIV3Schema"]);
                self.versions.entry(version.to_owned()).or_default().absorb(rest, difference, old_schema);
            }
            _ => return false,
        }
        true
    }

    /// How much of each kind can break, if anything can.
    pub fn risks(&self) -> Option<String> {
        let sum = |count: fn(&Version) -> usize| self.versions.values().map(count).sum();
        let risks = [
            (self.removed_versions.len(), "version", "removed"),
            (self.unserved_versions, "version", "no longer served"),
            (sum(|it| it.removed.len()), "field", "removed"),
            (sum(|it| it.required.len()), "field", "newly required"),
            (sum(|it| it.retyped.len()), "type", "changed"),
            (sum(|it| it.constrained.values().map(Vec::len).sum()), "constraint", "added or changed"),
        ];
        Some(tally(&risks)).filter(|it| !it.is_empty())
    }

    /// Whether nothing but descriptions changed.
    pub fn is_cosmetic(&self) -> bool {
        self.risks().is_none() && self.versions.values().all(|it| it.added.is_empty() && it.loosened == 0)
    }

    pub fn lines(&self) -> Vec<Line> {
        let mut lines: Vec<Line> =
            self.removed_versions.iter().map(|name| Line::new('!', format!("  removes version {name}"))).collect();
        for (name, version) in &self.versions {
            let harmless = tally(&[
                (version.described, "description", "changed"),
                (version.loosened, "constraint", "loosened"),
                (version.added.len(), "field", "added"),
            ]);
            let colon = if harmless.is_empty() { "" } else { ": " };
            lines.push(Line::new(' ', format!("  schema of {name}{colon}{harmless}")));
            let risks = (version.removed.iter().map(|field| format!("removes {field}")))
                .chain(version.required.iter().map(|field| format!("requires {field}")))
                .chain(version.retyped.iter().cloned())
                .chain(version.constrained.iter().map(|(what, fields)| format!("{what}  at {}", some_of(fields))));
            lines.extend(risks.map(|risk| Line::new('!', format!("    {risk}"))));
        }
        lines
    }
}

impl Version {
    /// `steps` lead from the root of the schema to the difference.
    fn absorb(&mut self, steps: &[Step], Difference { before, after, .. }: &Difference, old_schema: &Value) {
        let (field, rest) = field_of(steps);
        let child = |name: &str| hunks::path(&[&field[..], &[Step::Field(name.to_owned())]].concat());
        let name = if field.is_empty() { "the top level".to_owned() } else { hunks::path(&field) };
        let [old, new] = [before, after].map(|side| side.as_ref().unwrap_or(&Value::Null));
        let keywords: Vec<&str> = rest.iter().map(|step| if let Step::Field(it) = step { it } else { "" }).collect();
        match keywords[..] {
            [] if after.is_none() => self.removed.push(name),
            [] if before.is_none() => self.add(name, new, keeps_unknown(old_schema, &steps[..steps.len() - 2])),
            ["properties"] if before.is_none() || after.is_none() => {
                self.removed.extend(entries(old).map(|(name, _)| child(name)));
                let was_free = keeps_unknown(old_schema, &steps[..steps.len() - 1]);
                entries(new).for_each(|(name, schema)| self.add(child(name), schema, was_free));
            }
            ["description" | "title" | "example" | "externalDocs", ..]
            | ["x-kubernetes-validations", "", "message" | "messageExpression"] => self.described += 1,
            ["required"] => {
                let known = self.required.len();
                self.required.extend(gained(old, new).map(|name| child(text(name))));
                self.loosened += usize::from(self.required.len() == known);
            }
            ["type"] => self.retyped.push(format!("changes the type of {name}: {}", transition(before, after))),
            [keyword] if is_looser(keyword, old, new) => self.loosened += 1,
            ["x-kubernetes-validations"] => {
                let changes: Vec<String> = items(new).iter().filter_map(|it| rule_change(it, items(old))).collect();
                self.loosened += usize::from(changes.is_empty());
                changes.into_iter().for_each(|what| self.constrained.entry(what).or_default().push(name.clone()));
            }
            _ => {
                let what = format!("{}: {}", hunks::path(rest), transition(before, after));
                self.constrained.entry(what).or_default().push(name);
            }
        }
    }

    /// Takes in a new field. With `was_free`, resources may hold any value in it already.
    fn add(&mut self, name: String, schema: &Value, was_free: bool) {
        let int_or_string = (schema["x-kubernetes-int-or-string"] == true).then(|| r#""integer" or "string""#.into());
        if let Some(new) = schema.get("type").map(Value::to_string).or(int_or_string).filter(|_| was_free) {
            self.retyped.push(format!("changes the type of {name}: (any) -> {new}"));
        }
        // The server gives the default to every resource that exists.
        if let Some(default) = schema.get("default") {
            self.constrained.entry(format!("default: (none) -> {default}")).or_default().push(name.clone());
        }
        self.added.push(name);
    }
}

/// Whether the object that `steps` lead to in `schema` keeps the fields that it does not list.
fn keeps_unknown(schema: &Value, steps: &[Step]) -> bool {
    let object =
        steps.iter().fold(schema, |it, step| if let Step::Field(name) = step { &it[name] } else { &Value::Null });
    object["x-kubernetes-preserve-unknown-fields"] == true
}

/// What a CEL rule checks that the `old` rules did not.
fn rule_change(new: &Value, old: &[Value]) -> Option<String> {
    let rule = text(&new["rule"]);
    let Some(old) = old.iter().find(|it| it["rule"] == new["rule"]) else { return Some(format!("new rule: {rule}")) };
    let [before, after] = [old, new].map(|it| it.get("optionalOldSelf").cloned());
    (before != after).then(|| format!("optionalOldSelf: {} in the rule {rule}", transition(&before, &after)))
}

/// A new CRD or version, with the size of each schema in place of the schema.
pub fn abridge(Difference { path, before, after }: &mut Difference) {
    let (None, Some(new)) = (before, after) else { return };
    let versions = match in_version(path) {
        Some((_, [])) => std::slice::from_mut(new),
        _ if path.is_empty() => {
            new.pointer_mut("/spec/versions").and_then(Value::as_array_mut).map_or(&mut [][..], |it| it)
        }
        _ => return,
    };
    for schema in versions.iter_mut().filter_map(|version| version.pointer_mut("/schema/openAPIV3Schema")) {
        *schema = format!("({}; --full shows them)", counted(count_fields(schema), "field")).into();
    }
}

fn count_fields(schema: &Value) -> usize {
    let nested = ["items", "additionalProperties"].into_iter().filter_map(|keyword| schema.get(keyword));
    entries(&schema["properties"]).map(|(_, field)| 1 + count_fields(field)).chain(nested.map(count_fields)).sum()
}

fn in_version(path: &[Step]) -> Option<(&str, &[Step])> {
    match path {
        [Step::Field(spec), Step::Field(versions), Step::Entry(name), rest @ ..]
            if spec == "spec" && versions == "versions" =>
        {
            Some((name, rest))
        }
        _ => None,
    }
}

/// Splits a path in a schema into the resource's field and the keyword below it. A field may itself be called
/// `description` or `properties`, so only its position tells.
fn field_of(mut steps: &[Step]) -> (Vec<Step>, &[Step]) {
    let mut field = Vec::new();
    loop {
        let (step, taken) = match steps {
            [Step::Field(keyword), name @ Step::Field(_), ..] if keyword == "properties" => (name.clone(), 2),
            [Step::Field(keyword), Step::Field(_), ..] if keyword == "items" => (Step::Entry(String::new()), 1),
            [Step::Field(keyword), Step::Field(_), ..] if keyword == "additionalProperties" => {
                (Step::Entry("*".to_owned()), 1)
            }
            _ => return (field, steps),
        };
        field.push(step);
        steps = &steps[taken..];
    }
}

/// Whether the keyword now accepts all that it did.
fn is_looser(keyword: &str, old: &Value, new: &Value) -> bool {
    let bounds = old.as_f64().zip(new.as_f64());
    match keyword {
        "minimum" | "minLength" | "minItems" | "minProperties" => new.is_null() || bounds.is_some_and(|(a, b)| b < a),
        "maximum" | "maxLength" | "maxItems" | "maxProperties" => new.is_null() || bounds.is_some_and(|(a, b)| b > a),
        "enum" => new.is_null() || (!items(old).is_empty() && gained(new, old).next().is_none()),
        "pattern" | "format" | "multipleOf" | "allOf" | "anyOf" | "oneOf" | "not" => new.is_null(),
        // A list without a type is atomic already.
        "x-kubernetes-list-type" => old.is_null() && new == "atomic",
        "nullable" => new == true,
        _ => false,
    }
}

/// The entries of the list `new` that the list `old` lacks.
fn gained<'a>(old: &'a Value, new: &'a Value) -> impl Iterator<Item = &'a Value> {
    items(new).iter().filter(|entry| !items(old).contains(entry))
}

fn transition(before: &Option<Value>, after: &Option<Value>) -> String {
    let [before, after] = [before, after].map(|side| side.as_ref().map_or("(none)".to_owned(), Value::to_string));
    format!("{before} -> {after}")
}

fn tally(counts: &[(usize, &str, &str)]) -> String {
    let phrases =
        counts.iter().filter(|it| it.0 > 0).map(|(count, noun, verb)| format!("{} {verb}", counted(*count, noun)));
    phrases.collect::<Vec<_>>().join(", ")
}
