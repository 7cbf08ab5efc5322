//! Reads objects from answers. `managedFields` is often half of one and is seldom needed, so it is not built here.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Map, Value};

use super::Error;
use crate::object::{Object, Resource, items, managers};

pub fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    // serde's message may quote a value.
    serde_json::from_slice(bytes).map_err(|error| Error::Malformed(format!("{:?} error in JSON", error.classify())))
}

pub struct Item(Value);

impl Item {
    /// Lists and metadata-only answers do not carry the object's type.
    pub fn of(self, resource: &Resource) -> Object {
        let mut object = Object(self.0);
        object.set(&["apiVersion"], resource.api_version.as_str());
        object.set(&["kind"], resource.kind.as_str());
        object
    }

    /// `None` for the `Status` that some requests answer with.
    pub fn unless_status(self, resource: &Resource) -> Option<Object> {
        (self.0["kind"] != "Status" || self.0["apiVersion"] != "v1").then(|| self.of(resource))
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Fields { in_metadata: false }.deserialize(deserializer).map(Self)
    }
}

/// An item that keeps its `managedFields` if someone has edited it by hand.
#[derive(Deserialize)]
#[serde(from = "Map<String, Value>")]
struct Edited(Item);

impl From<Map<String, Value>> for Edited {
    fn from(fields: Map<String, Value>) -> Self {
        let mut object = Object(fields.into());
        if !items(&object["metadata"]["managedFields"]).iter().any(managers::is_by_hand) {
            object.remove(&["metadata", "managedFields"]);
        }
        Self(Item(object.0))
    }
}

struct Fields {
    in_metadata: bool,
}

impl<'de> DeserializeSeed<'de> for Fields {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Fields {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            let value = match (self.in_metadata, key.as_str()) {
                (true, "managedFields") => access.next_value::<IgnoredAny>().map(|_| None)?,
                (false, "metadata") => Some(access.next_value_seed(Fields { in_metadata: true })?),
                _ => Some(access.next_value()?),
            };
            fields.extend(value.map(|value| (key, value)));
        }
        Ok(Value::Object(fields))
    }
}

#[derive(Deserialize)]
pub struct Page<T = Item> {
    #[serde(default)]
    kind: String,
    #[serde(default)]
    pub metadata: PageMetadata,
    pub items: Option<Vec<T>>,
}

/// Some kinds leave `items` out of an empty list. An answer that is no list must not pass for one of those.
pub fn page(bytes: &[u8], shows_editors: bool) -> Result<Page, Error> {
    let page: Page = if shows_editors {
        let Page::<Edited> { kind, metadata, items } = json(bytes)?;
        Page { kind, metadata, items: items.map(|items| items.into_iter().map(|it| it.0).collect()) }
    } else {
        json(bytes)?
    };
    match page.items.is_some() || page.kind.ends_with("List") {
        true => Ok(page),
        false => Err(Error::Malformed("something other than a list".to_owned())),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
    pub remaining_item_count: Option<usize>,
}

#[cfg(test)]
mod tests {
    use super::page;

    #[test]
    fn only_a_list_may_come_without_items() {
        let count = |text: &str| page(text.as_bytes(), false).ok().map(|page| page.items.into_iter().flatten().count());
        assert_eq!(
            count(r#"{"kind": "ValidatingAdmissionPolicyList", "metadata": {"resourceVersion": "9"}}"#),
            Some(0)
        );
        assert_eq!(count(r#"{"kind": "PodList", "items": null}"#), Some(0));
        assert_eq!(count(r#"{"kind": "Flock", "items": [{}]}"#), Some(1));
        for other in ["{}", r#"{"kind": "Status", "status": "Success"}"#, r#"{"kind": "PodList", "items": 1}"#] {
            assert_eq!(count(other), None, "{other}");
        }
    }
}
