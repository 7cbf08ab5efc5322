//! The one place that masks Secret values: by structure in objects, and by value in what a server said.

mod index;
mod lines;
mod listed;
mod nested;

use std::cell::LazyCell;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::Regex;
use serde_json::Value;

use self::index::Index;
use self::listed::ListedFields;
use self::nested::NestedSecrets;
use crate::object::merge::{Difference, Step};
use crate::object::{Id, Object, entries, marks, secret};

const MASK: &str = secret::fields::HIDDEN;

/// Other encodings of a value: a packed record, and bytes as Go prints them.
static PACKED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"H4sI[A-Za-z0-9+/=]{16,}|\[\](?:byte|uint8)\{[^}]*\}").expect("the literal is a regular expression")
});

/// The values that a run has seen.
#[derive(Default)]
pub struct Secrets {
    /// The first `scrub` after a `learn` brings it up to date.
    index: Mutex<Index>,
}

impl Secrets {
    pub fn learn(&mut self, object: &Object) {
        self.index.get_mut().unwrap_or_else(PoisonError::into_inner).add(secret::spellings(object));
    }

    /// Masks every known value in `text`, however it is quoted.
    pub fn scrub(&self, text: &str) -> String {
        if text.is_empty() {
            return String::new();
        }
        let mut ranges = self.index.lock().unwrap_or_else(PoisonError::into_inner).find(text);
        ranges.extend(PACKED.find_iter(text).map(|found| found.range()));
        masked(text, ranges)
    }
}

fn masked(text: &str, mut ranges: Vec<Range<usize>>) -> String {
    ranges.sort_unstable_by_key(|range| range.start);
    // Ranges that overlap or touch share one mask.
    let (mut scrubbed, mut copied) = (String::new(), 0);
    for range in ranges {
        if range.start > copied || scrubbed.is_empty() {
            scrubbed.extend([&text[copied..range.start], MASK]);
        }
        copied = copied.max(range.end);
    }
    scrubbed + &text[copied..]
}

/// Masks the differences in the object `id`. `versions` are that object before and after.
pub fn mask_differences<'a, 'd>(
    id: &Id,
    differences: impl IntoIterator<Item = &'d mut Difference>,
    versions: impl Iterator<Item = &'a Object>,
) {
    let versions: Vec<&Object> = versions.collect();
    let nested = LazyCell::new(|| NestedSecrets::of(&versions));
    let listed = ListedFields::of(&versions);
    // Only an annotation needs the object's values.
    let own = LazyCell::new(|| {
        let mut own = Secrets::default();
        versions.iter().for_each(|version| own.learn(version));
        let has_secret =
            secret::resembles_secret(&id.kind) || versions.iter().any(|it| !secret::spellings(it).is_empty());
        has_secret.then_some(own)
    });
    for Difference { path, before, after } in differences {
        let masks = if before.is_some() && after.is_some() { ["(hidden, old)", "(hidden, new)"] } else { [MASK; 2] };
        for (side, mask) in [before, after].into_iter().zip(masks) {
            let Some(value) = side else { continue };
            let mut fields: Vec<&str> =
                path.iter().map(|step| if let Step::Field(name) = step { name } else { "" }).collect();
            let masker = Masker { id, mask, own: &|| own.as_ref() };
            if masker.holds_own_values(&fields) || nested.hold(&fields, value) {
                hide(value, mask);
            } else {
                masker.visit(value, &mut fields);
            }
            listed.mask(path, value, mask);
        }
        listed.mask_steps(path);
    }
}

struct Masker<'a> {
    id: &'a Id,
    mask: &'a str,
    /// The object's own values, if it is or holds a Secret.
    own: &'a dyn Fn() -> Option<&'a Secrets>,
}

impl Masker<'_> {
    /// `path` has the fields that lead to `value`, and an empty name for each step into a list.
    fn visit<'v>(&self, value: &'v mut Value, path: &mut Vec<&'v str>) {
        if self.holds_own_values(path) {
            return hide(value, self.mask);
        }
        let nested: Vec<String> = entries(value)
            .map(|(key, _)| key)
            .filter(|key| secret::is_nested_value_field(value, key))
            .cloned()
            .collect();
        nested.iter().for_each(|key| hide(&mut value[key], self.mask));
        let mut descend = |key, child| {
            path.push(key);
            self.visit(child, path);
            path.pop();
        };
        match value {
            Value::Object(fields) => fields.iter_mut().for_each(|(key, child)| descend(key.as_str(), child)),
            Value::Array(items) => items.iter_mut().for_each(|item| descend("", item)),
            Value::String(text) => {
                if let [.., "metadata", "annotations", key] = path[..]
                    && ![marks::TAG, secret::fields::ANNOTATION].contains(&key)
                    && let Some(own) = (self.own)()
                {
                    // Other tools keep a copy of the whole object here, perhaps with values that are no longer live.
                    let is_copy = text.contains("\"data\"") || text.contains("\"stringData\"");
                    *text = if is_copy { self.mask.to_owned() } else { own.scrub(text) };
                }
            }
            _ => {}
        }
    }

    /// Whether the object is a Secret, perhaps with a slip in its type or its indentation, and has values at `path`.
    fn holds_own_values(&self, path: &[&str]) -> bool {
        let [first, ..] = path else { return false };
        let is_below_data = || path[..path.len() - 1].iter().any(|field| secret::is_data_field(field));
        secret::is_value_field(&self.id.group, &self.id.kind, first)
            || (secret::resembles_secret(&self.id.kind) && is_below_data())
    }
}

/// Keys stay, so that a diff can name them.
fn hide(value: &mut Value, mask: &str) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|child| hide(child, mask)),
        leaf => *leaf = mask.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn knowing(values: Value) -> Secrets {
        let mut secrets = Secrets::default();
        secrets.learn(&Object(json!({"apiVersion": "v1", "kind": "Secret", "stringData": values})));
        secrets
    }

    #[test]
    fn a_value_is_scrubbed_however_it_is_quoted() {
        let secrets = knowing(json!({"key": "top/secret\"<1>\nsecond line"}));
        for echo in [
            "top/secret\"<1>\nsecond line",
            r#"top/secret\"<1>\nsecond line"#,
            r#"top/secret\\\"\\u003c1\\u003e\\nsecond line"#,
            "dG9wL3NlY3JldCI8MT4Kc2Vjb25kIGxpbmU=",
            "second line",
            "[]byte{0x74, 0x6f}",
        ] {
            assert_eq!(secrets.scrub(&format!("bad value {echo} here")), "bad value (hidden) here");
        }
    }

    #[test]
    fn a_short_value_is_scrubbed_only_as_a_word() {
        assert_eq!(
            knowing(json!({"a": "in", "b": "", "c": "é"})).scrub("invalid: \"in\", é"),
            "invalid: \"(hidden)\", (hidden)"
        );
    }
}
