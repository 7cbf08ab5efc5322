//! The one place that masks Secret values: by structure in objects, and by value in what a server said.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::merge::{Difference, Step};
use crate::object::{Id, Object, secret};

const MASK: &str = "(hidden)";
/// A shorter value is masked only where it stands as a word of its own, or it would eat into every message.
const DISTINCTIVE: usize = 6;

/// Other encodings of a value: a packed record, and bytes as Go prints them.
static PACKED: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"H4sI[A-Za-z0-9+/=]{16,}|\[\](?:byte|uint8)\{[^}]*\}").expect("the literal is a regular expression")
});

#[derive(Default)]
pub struct Secrets {
    values: BTreeSet<String>,
}

impl Secrets {
    pub fn learn(&mut self, object: &Object) {
        self.values.extend(secret::spellings(object));
    }

    /// Masks every known value in `text`, however it is quoted.
    pub fn scrub(&self, text: &str) -> String {
        let mut spellings = BTreeSet::new();
        for value in &self.values {
            let parts =
                value.lines().map(str::trim).filter(|line| line.len() >= DISTINCTIVE).chain([value, value.trim()]);
            for part in parts.filter(|part| !part.is_empty()) {
                let (once, html_safe) = (
                    quoted(part),
                    quoted(part).replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026"),
                );
                spellings.extend([quoted(&once), quoted(&html_safe), once, html_safe, part.to_owned()]);
            }
        }
        // Ranges are marked first, since values can overlap, and a mask can itself contain one.
        let mut hidden = vec![false; text.len()];
        PACKED.find_iter(text).for_each(|found| hidden[found.range()].fill(true));
        for spelling in &spellings {
            for (start, _) in text.match_indices(spelling.as_str()) {
                let end = start + spelling.len();
                let is_word =
                    !text[..start].ends_with(char::is_alphanumeric) && !text[end..].starts_with(char::is_alphanumeric);
                if spelling.len() >= DISTINCTIVE || is_word {
                    hidden[start..end].fill(true);
                }
            }
        }
        let mut scrubbed = String::new();
        for (at, c) in text.char_indices() {
            match (hidden[at], at > 0 && hidden[at - 1]) {
                (false, _) => scrubbed.push(c),
                (true, false) => scrubbed.push_str(MASK),
                (true, true) => {}
            }
        }
        scrubbed
    }
}

fn quoted(text: &str) -> String {
    let json = Value::from(text).to_string();
    json[1..json.len() - 1].to_owned()
}

/// Masks a difference in the object `id`. `versions` are that object before and after.
pub fn mask_difference<'a>(id: &Id, difference: &mut Difference, versions: impl Iterator<Item = &'a Object>) {
    let mut own = Secrets::default();
    versions.for_each(|version| own.learn(version));
    let path: Vec<&str> =
        difference.path.iter().map(|step| if let Step::Field(name) = step { name } else { "" }).collect();
    let masks = if difference.before.is_some() && difference.after.is_some() {
        ["(hidden, old)", "(hidden, new)"]
    } else {
        [MASK; 2]
    };
    for (side, mask) in [&mut difference.before, &mut difference.after].into_iter().zip(masks) {
        side.iter_mut().for_each(|value| mask_value(id, value, &path, mask, &own));
    }
}

fn mask_value(id: &Id, value: &mut Value, path: &[&str], mask: &str, own: &Secrets) {
    // Nothing validates an offline diff, so a Secret may have a slip in its type or its indentation.
    let is_data = |parents: &[&str]| parents.iter().any(|field| matches!(*field, "data" | "stringData"));
    match (value, path) {
        (_, [field, ..]) if *field != "stringData" && !id.kind.eq_ignore_ascii_case("secret") => {}
        (Value::Object(fields), _) => {
            fields.iter_mut().for_each(|(key, value)| mask_value(id, value, &[path, &[key]].concat(), mask, own));
        }
        (value, ["stringData", ..]) => *value = mask.into(),
        (value, [parents @ .., _]) if is_data(parents) => *value = mask.into(),
        _ if !id.is_secret() => {}
        (value, [field, ..]) if secret::holds_values(field) => *value = mask.into(),
        // Other tools keep a copy of the whole Secret in an annotation, perhaps with values that are no longer live.
        (Value::String(text), ["metadata", "annotations", _])
            if text.contains("\"data\"") || text.contains("\"stringData\"") =>
        {
            *text = mask.to_owned();
        }
        (Value::String(text), ["metadata", "annotations", key]) if *key != crate::object::marks::TAG => {
            *text = own.scrub(text)
        }
        _ => {}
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
