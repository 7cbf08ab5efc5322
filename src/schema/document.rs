//! The part of an OpenAPI v3 document that is used. Paths and descriptions, most of its bulk, are skipped.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The schemas of one group and version.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Document {
    components: Components,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Components {
    schemas: HashMap<String, Schema>,
}

impl Document {
    /// The named schema of a kind.
    pub(super) fn kind(&self, api_version: &str, kind: &str) -> Option<(&str, &Schema)> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let describes = |schema: &Schema| {
            schema.kinds.iter().any(|it| it.kind == kind && it.version == version && it.group == group)
        };
        self.components.schemas.iter().find(|(_, schema)| describes(schema)).map(|(name, it)| (name.as_str(), it))
    }

    pub(super) fn resolve(&self, reference: &str) -> Option<(&str, &Schema)> {
        let name = reference.strip_prefix("#/components/schemas/")?;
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
    pub properties: HashMap<String, Schema>,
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
