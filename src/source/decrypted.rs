//! Finds the fields that decrypted values have landed in.
//!
//! Code can do anything to a value: encode it, hash it, or put it inside a URL. So the input is read a second time with
//! other values, and a field that then differs depends on them. Where that reading fails, the values are searched for.

use std::collections::{BTreeSet, HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::secret::fields::{self, HIDDEN, Pointer};
use crate::object::{Id, Manifest, Object, entries, items, secret, text};
use crate::problem::Problem;

/// A value of this length is not in a field by chance.
const DISTINCTIVE: usize = 8;

/// What reading a source has decrypted.
#[derive(Debug, Default)]
pub struct Findings {
    pub values: BTreeSet<String>,
    /// The fields of each Secret that hold such values. No annotation lists them.
    in_secrets: HashMap<Id, Vec<Pointer>>,
}

impl Findings {
    /// The object lists all that is hidden, so that it cannot be applied in this form.
    pub fn hide(&self, object: &mut Object) {
        let hidden = self.in_secrets.get(&object.id()).cloned().unwrap_or_default();
        fields::mark(object, hidden);
        *object = fields::hidden(std::mem::take(object));
    }
}

pub fn hidden_warning() -> Problem {
    Problem::new("decrypted values are hidden, so this output cannot be applied").hint("--show-secrets prints them")
}

/// Decrypted values, in each spelling that is searched for.
pub struct Decrypted(BTreeSet<String>);

impl Decrypted {
    pub fn new(values: &BTreeSet<String>) -> Self {
        let mut spellings = BTreeSet::new();
        for value in values {
            let quoted = Value::from(value.as_str()).to_string();
            spellings.extend([value.trim().to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
            spellings.extend(value.lines().map(|line| line.trim().to_owned()).filter(|it| it.len() >= DISTINCTIVE));
            spellings.extend(from_base64(value).filter(|decoded| !decoded.contains('\u{fffd}')));
        }
        spellings.remove("");
        Self(spellings)
    }

    /// Lists the secret fields of each object in its annotation. `altered` are the objects of the second reading.
    pub fn mark(&self, manifests: &mut [Manifest], altered: &[Manifest], findings: &mut Findings) {
        let altered: HashMap<_, _> = altered.iter().map(|it| (it.object.id(), &it.object)).collect();
        // A generated name changes with the values, but reports print every name, and guards follow it.
        let names: HashSet<String> = manifests.iter().map(|it| it.object.name().to_owned()).collect();
        for Manifest { object, .. } in manifests {
            let twin = altered.get(&object.id());
            let is_secret = |value: &Value, other: &Value| self.is_secret(value, twin.map(|_| other));
            let is_secret = |value: &Value, other: &Value| is_secret(value, other) && !names.contains(text(value));
            let mut found = Vec::new();
            find(object, twin.map_or(&Value::Null, |twin| twin), &mut Vec::new(), &is_secret, &mut found);
            if secret::is_secret(object) {
                let values = found.iter().filter(|pointer| secret::holds_values(&pointer[0])).cloned();
                findings.in_secrets.entry(object.id()).or_default().extend(values);
            }
            found.retain(|pointer| needs_mark(object, pointer));
            fields::mark(object, found);
        }
    }

    /// Hides what is secret in any value. Returns whether there was something.
    pub fn hide(&self, value: &mut Value, altered: Option<&Value>) -> bool {
        let is_secret = |value: &Value, other: &Value| self.is_secret(value, altered.map(|_| other));
        let mut found = Vec::new();
        find(value, altered.unwrap_or(&Value::Null), &mut Vec::new(), &is_secret, &mut found);
        found.iter().for_each(|it| fields::get_mut(value, it).into_iter().for_each(|field| *field = HIDDEN.into()));
        !found.is_empty()
    }

    /// A value that is the same in both readings may still be a decrypted one, which a chart has looked up.
    fn is_secret(&self, value: &Value, altered: Option<&Value>) -> bool {
        match altered {
            Some(altered) => value != altered || self.is_in(value, DISTINCTIVE),
            None => self.is_in(value, 1) || self.has_part(value),
        }
    }

    /// The problem without any of the values, which an error of jsonnet or helm may quote.
    pub fn scrub(&self, problem: Problem) -> Problem {
        let mut longest_first = Vec::from_iter(&self.0);
        longest_first.sort_by_key(|value| std::cmp::Reverse(value.len()));
        let hide = |mut text: String, value: &&String| {
            for at in occurrences(&text, value).collect::<Vec<_>>().into_iter().rev() {
                text.replace_range(at..at + value.len(), HIDDEN);
            }
            text
        };
        let scrub = |text: String| longest_first.iter().fold(text, hide);
        Problem {
            what: scrub(problem.what),
            relayed: problem.relayed.map(scrub),
            details: problem.details.into_iter().map(scrub).collect(),
            hint: problem.hint.map(scrub),
            place: problem.place,
        }
    }

    /// Whether a scalar holds a value of at least `length` bytes: as it is, in base64, or escaped for a URL.
    fn is_in(&self, scalar: &Value, length: usize) -> bool {
        let Some(text) = spell(scalar) else { return false };
        let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c)).filter_map(from_base64);
        let unescaped = percent_encoding::percent_decode_str(&text).decode_utf8_lossy().into_owned();
        let readings: Vec<String> = words.chain([unescaped, text.clone()]).collect();
        let mut values = self.0.iter().filter(|value| value.len() >= length);
        values.any(|value| readings.iter().any(|reading| occurrences(reading, value).next().is_some()))
    }

    /// Whether a scalar is a part of a value, as after code has parsed or split that.
    fn has_part(&self, scalar: &Value) -> bool {
        spell(scalar).is_some_and(|part| !part.is_empty() && self.0.iter().any(|it| occurrences(it, &part).count() > 0))
    }
}

/// A short value counts only as a word of its own.
fn occurrences<'a>(text: &'a str, value: &'a str) -> impl Iterator<Item = usize> {
    let is_word = move |at: usize| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + value.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(value).map(|(at, _)| at).filter(move |at| value.len() >= DISTINCTIVE || is_word(*at))
}

fn spell(scalar: &Value) -> Option<String> {
    scalar.as_str().map(str::to_owned).or_else(|| scalar.as_number().map(ToString::to_string))
}

fn from_base64(text: &str) -> Option<String> {
    let bare = text.trim_end_matches('=');
    let padded = format!("{bare}{}", "=".repeat(bare.len().wrapping_neg() % 4));
    Some(String::from_utf8_lossy(&BASE64_STANDARD.decode(padded).ok()?).into_owned())
}

fn find(
    value: &Value,
    other: &Value,
    pointer: &mut Pointer,
    is_secret: &impl Fn(&Value, &Value) -> bool,
    found: &mut Vec<Pointer>,
) {
    if (value.is_string() || value.is_number()) && is_secret(value, other) {
        found.push(pointer.clone());
    }
    let members = entries(value).map(|(key, child)| (key.clone(), child, &other[key]));
    let entries = items(value).iter().enumerate().map(|(at, entry)| {
        let (name, twin) = (&entry["name"], &other[at]);
        let is_key = name.is_string() && items(value).iter().filter(|it| it["name"] == *name).count() == 1;
        let is_key = is_key && !is_secret(name, &twin["name"]);
        (if is_key { format!("name={}", text(name)) } else { at.to_string() }, entry, twin)
    });
    for (step, child, twin) in members.chain(entries) {
        pointer.push(step);
        find(child, twin, pointer, is_secret, found);
        pointer.pop();
    }
}

/// A Secret's own values are secret anyway.
fn needs_mark(object: &Object, pointer: &[String]) -> bool {
    fields::can_be_secret(pointer) && (pointer[0] == "metadata" || !secret::is_secret(object))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::object::Origin;

    fn marks(values: &[&str], spec: Value, altered: Option<Value>) -> String {
        let manifest = |spec| {
            let object = Object(json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "spec": spec}));
            Manifest { object, origin: Origin::new("") }
        };
        let (mut manifests, values) = ([manifest(spec)], values.iter().map(|it| (*it).to_owned()).collect());
        Decrypted::new(&values).mark(&mut manifests, altered.map(manifest).as_slice(), &mut Findings::default());
        manifests[0].object.annotation(fields::ANNOTATION).unwrap_or_default().to_owned()
    }

    #[test]
    fn a_field_that_follows_the_values_is_secret_and_one_that_only_looks_like_a_short_value_is_not() {
        let spec = |hash| json!({"env": [{"name": "A", "value": hash}], "replicas": 1, "kept": "is correct-horse"});
        let found = marks(&["1", "correct-horse"], spec("f00"), Some(spec("ba4")));
        assert_eq!(found, "/spec/env/name=A/value,/spec/kept");
    }

    #[test]
    fn without_a_second_reading_values_are_found_encoded_embedded_and_in_parts() {
        let spec = json!({
            "auth": format!("Basic {}", BASE64_STANDARD.encode("me:p@ss")),
            "part": "hunter2",
            "plain": "p@ssage",
            "url": "db://me:p%40ss@host",
        });
        assert_eq!(marks(&["p@ss", "token: hunter2"], spec, None), "/spec/auth,/spec/part,/spec/url");
    }
}
