//! The part of an OpenAPI v3 document that is used. Paths and descriptions, most of its bulk, are skipped.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Every field of every object is looked up in these, so they have a quicker hash than the standard one.
pub(super) type Table<T> = HashMap<String, T, foldhash::fast::RandomState>;

/// The schemas of one group and version.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Document {
    components: Components,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Components {
    schemas: Table<Schema>,
}

impl Document {
    /// The name of each kind's schema.
    pub(super) fn kinds(&self, api_version: &str) -> Table<String> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let all = self.components.schemas.iter().flat_map(|(name, it)| it.kinds.iter().map(move |kind| (kind, name)));
        let own = all.filter(|(it, _)| it.version == version && it.group == group);
        own.map(|(it, name)| (it.kind.clone(), name.clone())).collect()
    }

    pub(super) fn resolve(&self, reference: &str) -> Option<(&str, &Schema)> {
        self.named(reference.strip_prefix("#/components/schemas/")?)
    }

    pub(super) fn named(&self, name: &str) -> Option<(&str, &Schema)> {
        self.components.schemas.get_key_value(name).map(|(name, schema)| (name.as_str(), schema))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Schema {
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub json_type: String,
    #[serde(skip_serializing_if = "is_default")]
    pub format: String,
    #[serde(skip_serializing_if = "HashMap::is_empty")]
    pub properties: Table<Schema>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub additional_properties: Option<Additional>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items: Option<Box<Schema>>,
    #[serde(skip_serializing_if = "is_default")]
    pub required: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub default: Option<Value>,
    #[serde(skip_serializing_if = "is_default")]
    pub nullable: bool,
    #[serde(rename = "$ref", skip_serializing_if = "is_default")]
    reference: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    all_of: Vec<Schema>,
    #[serde(rename = "x-kubernetes-list-type", skip_serializing_if = "is_default")]
    pub list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys", skip_serializing_if = "is_default")]
    pub list_map_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type", skip_serializing_if = "is_default")]
    pub map_type: String,
    #[serde(rename = "x-kubernetes-patch-merge-key", skip_serializing_if = "is_default")]
    pub patch_merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-patch-strategy", skip_serializing_if = "is_default")]
    pub patch_strategy: String,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields", skip_serializing_if = "is_default")]
    pub preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource", skip_serializing_if = "is_default")]
    pub embedded: bool,
    #[serde(rename = "x-kubernetes-int-or-string", skip_serializing_if = "is_default")]
    pub int_or_string: bool,
    #[serde(rename = "x-kubernetes-group-version-kind", skip_serializing_if = "Vec::is_empty")]
    kinds: Vec<Kind>,
}

impl Schema {
    /// Kubernetes wraps a reference in `allOf` whenever the field has anything else to say.
    pub fn reference(&self) -> Option<&str> {
        self.reference.as_deref().or_else(|| self.all_of.first()?.reference.as_deref())
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Additional {
    Allowed(bool),
    Schema(Box<Schema>),
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Kind {
    group: String,
    version: String,
    kind: String,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
