//! The images that an object's differences change.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::object::merge::{Difference, Step};
use crate::object::{Id, Packed, entries, items, kinds};

/// The fields of an image that is given as a map, as charts and image volumes do.
const PARTS: [&str; 6] = ["registry", "repository", "name", "reference", "tag", "digest"];

/// A reference with a host and a tag or digest, alone or as the value of a flag. Operators are given images this way.
static MENTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:-[-a-zA-Z0-9._]+=)?([-a-z0-9]+(?:\.[-a-z0-9]+)+(?::[0-9]+)?/[-a-z0-9._/]+[:@][-a-zA-Z0-9._:@]+)$")
        .expect("the literal is a regular expression")
});

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageChange {
    kind: Kind,
    pub text: String,
}

/// In the order in which they are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Changed,
    New,
    Removed,
}

/// `after` is the whole object, which may still name an image that one of its containers has lost.
pub fn changes<'a>(
    id: &Id,
    differences: impl Iterator<Item = &'a Difference>,
    after: Option<&Packed>,
) -> BTreeSet<ImageChange> {
    let mut changes = BTreeSet::new();
    if kinds::is_built_in(&id.group) && !kinds::is_workload(id) {
        return changes;
    }
    for Difference { path, before, after } in differences {
        let fields: Vec<&str> = path
            .iter()
            .filter_map(|step| if let Step::Field(name) = step { Some(name.as_str()) } else { None })
            .collect();
        if fields.iter().any(|field| is_metadata(field)) {
            continue;
        }
        if let [.., image, part] = fields[..]
            && is_image_field(image)
            && PARTS.contains(&part)
        {
            let [before, after] = [before, after].map(|side| side.as_ref().map_or("(none)".to_owned(), spell));
            changes.insert(ImageChange { kind: Kind::Changed, text: format!("{image}.{part}: {before} -> {after}") });
            continue;
        }
        let [old, new] = [before, after].map(|side| {
            let mut found = Found::default();
            side.iter().for_each(|value| found.search(fields.last().unwrap_or(&""), value));
            found
        });
        changes.extend(new.since(&old));
    }
    if let Some(after) = after.filter(|_| changes.iter().any(|change| change.kind == Kind::Removed)) {
        let mut kept = Found::default();
        kept.search("", &after.open()["spec"]);
        kept.declared.iter().for_each(|image| _ = changes.remove(&removal(image)));
    }
    changes
}

#[derive(Default)]
struct Found {
    /// In fields that are named for an image.
    declared: BTreeSet<String>,
    /// Any other text that looks like an image.
    mentioned: BTreeSet<String>,
}

impl Found {
    fn search(&mut self, field: &str, value: &Value) {
        match value {
            _ if is_metadata(field) => {}
            Value::String(image) if is_image_field(field) => drop(self.declared.insert(image.clone())),
            Value::String(text) => self.mentioned.extend(MENTION.captures(text).map(|found| found[1].to_owned())),
            Value::Object(map) if is_image_field(field) && PARTS.iter().any(|part| map.contains_key(*part)) => {
                let parts: Vec<String> = PARTS.iter().filter_map(|part| map.get(*part)).map(spell).collect();
                self.declared.insert(parts.join(" "));
            }
            _ => {
                entries(value).for_each(|(field, child)| self.search(field, child));
                items(value).iter().for_each(|item| self.search("", item));
            }
        }
    }

    fn since(&self, old: &Self) -> Vec<ImageChange> {
        let successor = |gone: &[&String], image: &str| {
            let (repository, version) = split(image);
            let before = gone.iter().map(|it| split(it)).find(|it| it.0 == repository)?.1;
            Some(ImageChange { kind: Kind::Changed, text: format!("{repository}: {before} -> {version}") })
        };
        let gone: Vec<&String> = old.declared.difference(&self.declared).collect();
        let come: Vec<&String> = self.declared.difference(&old.declared).collect();
        let declared = come.iter().map(|image| {
            successor(&gone, image).unwrap_or_else(|| match (&gone[..], come.len()) {
                ([before], 1) => ImageChange { kind: Kind::Changed, text: format!("{before} -> {image}") },
                _ => ImageChange { kind: Kind::New, text: format!("{image} (new)") },
            })
        });
        let is_replaced =
            |image: &str| (gone.len(), come.len()) == (1, 1) || come.iter().any(|it| split(it).0 == split(image).0);
        let removed = gone.iter().filter(|image| !is_replaced(image));
        let removed = removed.map(|image| removal(image));
        // Text that only looks like an image counts once its version moves.
        let unmentioned: Vec<&String> = old.mentioned.difference(&self.mentioned).collect();
        let mentioned = self.mentioned.difference(&old.mentioned).filter_map(|image| successor(&unmentioned, image));
        declared.chain(removed).chain(mentioned).collect()
    }
}

fn removal(image: &str) -> ImageChange {
    ImageChange { kind: Kind::Removed, text: format!("{image} (removed)") }
}

fn is_image_field(field: &str) -> bool {
    matches!(field, "image" | "imageName") || field.ends_with("Image")
}

fn is_metadata(field: &str) -> bool {
    matches!(field, "labels" | "annotations" | "matchLabels" | "nodeSelector")
}

fn spell(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// The repository, and the tag and digest. A colon before the last slash belongs to the registry's port.
fn split(image: &str) -> (&str, &str) {
    let name = image.rfind('/').unwrap_or(0);
    match image[name..].find([':', '@']) {
        Some(at) => (&image[..name + at], &image[name + at + 1..]),
        None => (image, "(no tag)"),
    }
}
