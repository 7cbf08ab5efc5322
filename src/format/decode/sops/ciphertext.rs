//! Recognises what SOPS has encrypted. Applied as it is, ciphertext would overwrite the real values.
//!
//! Two kinds of object are decrypted inside the cluster, and so may hold ciphertext: a SopsSecret, and a ConfigMap
//! with a whole encrypted file as a value.

use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use crate::format::decode::documents::{self, Warn};
use crate::object::{entries, group_of, items, text};
use crate::problem::Problem;

/// The whole shape is required, so that a policy or a manual that mentions `ENC[` is not taken for ciphertext.
pub(super) const CIPHERTEXT: &str = r"ENC\[AES256_GCM,data:[^,\s]*,iv:[^,\s]+,tag:[^,\s]+,type:[a-z]+\]";

pub fn refusal() -> Problem {
    Problem::new("this is encrypted with SOPS, and ciphertext is never applied")
        .hint("only a whole file, as sops wrote it, can be decrypted here; name that file, or decrypt it first")
}

/// Whether a file is encrypted, and is anything but manifests of objects that are decrypted in the cluster.
pub fn is_refused_file(content: &[u8]) -> bool {
    if !has_mac(content) {
        return false;
    }
    // The caller parses the file again if it passes, and gives the warnings then.
    let parse = |text| documents::parse(text, "", &(Arc::new(drop) as Warn)).ok();
    let Some(documents) = crate::format::decode::text::decode(content.to_vec(), "").ok().as_deref().and_then(parse)
    else {
        return true;
    };
    let whole = Value::Array(documents.into_iter().map(|document| document.value).collect());
    !in_strings(&whole) || in_strings(&without_allowed_at_any_depth(whole))
}

/// Goes by the MAC, which every encrypted file has: as `mac` in YAML, JSON and INI, and as `sops_mac` in dotenv.
fn has_mac(content: &[u8]) -> bool {
    static MAC: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"(?-u)mac["']?\s*[:=]\s*["']?{CIPHERTEXT}"#))
            .expect("the literal is a regular expression")
    });
    has_ciphertext(content) && MAC.is_match(content)
}

/// Whether a map has SOPS's metadata and must not. Among objects, `sops` may also just be the name of an app.
pub fn has_refused_metadata(map: &Value) -> bool {
    (map["sops"]["mac"].is_string() || (map["sops"].is_object() && map["kind"].is_string())) && !is_sops_secret(map)
}

/// Whether an object holds ciphertext that nothing will decrypt, as after a generator or jsonnet has copied values
/// into it.
pub fn holds_refused_ciphertext(object: &Value) -> bool {
    holds_ciphertext(object) && holds_ciphertext(&without_allowed(object.clone()))
}

fn is_sops_secret(object: &Value) -> bool {
    object["kind"] == "SopsSecret" && group_of(text(&object["apiVersion"])) == "isindir.github.com"
}

/// Drops the parts of an object that are decrypted in the cluster.
fn without_allowed(mut object: Value) -> Value {
    // SOPS cannot decrypt a file without both, and a mere key named `mac` does not come with a date.
    let is_whole_file = |bytes: &[u8]| has_mac(bytes) && String::from_utf8_lossy(bytes).contains("lastmodified");
    if is_sops_secret(&object) && object["sops"].is_object() {
        (object["spec"], object["sops"]) = (Value::Null, Value::Null);
    } else if object["kind"] == "ConfigMap" && object["apiVersion"] == "v1" {
        if let Some(Value::Object(data)) = object.get_mut("data") {
            data.retain(|_, value| !is_whole_file(text(value).as_bytes()));
        }
        if let Some(Value::Object(data)) = object.get_mut("binaryData") {
            data.retain(|_, value| !from_base64(value).is_some_and(|bytes| is_whole_file(&bytes)));
        }
    }
    object
}

fn without_allowed_at_any_depth(value: Value) -> Value {
    match without_allowed(value) {
        Value::Array(items) => items.into_iter().map(without_allowed_at_any_depth).collect(),
        Value::Object(map) => map.into_iter().map(|(key, it)| (key, without_allowed_at_any_depth(it))).collect(),
        leaf => leaf,
    }
}

fn holds_ciphertext(object: &Value) -> bool {
    let base64_fields = [(object["kind"] == "Secret").then_some("data"), Some("binaryData")];
    let encoded = base64_fields.into_iter().flatten().flat_map(|field| entries(&object[field]));
    in_strings(object) || encoded.filter_map(|(_, value)| from_base64(value)).any(|bytes| has_ciphertext(&bytes))
}

fn from_base64(value: &Value) -> Option<Vec<u8>> {
    // kustomize wraps long values.
    BASE64_STANDARD.decode(value.as_str()?.replace(['\n', '\r'], "")).ok()
}

fn in_strings(value: &Value) -> bool {
    match value {
        Value::String(text) => has_ciphertext(text.as_bytes()),
        _ => entries(value).map(|(_, child)| child).chain(items(value)).any(in_strings),
    }
}

pub(super) fn has_ciphertext(bytes: &[u8]) -> bool {
    static SHAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?-u){CIPHERTEXT}")).expect("the literal is a regular expression"));
    SHAPE.is_match(bytes)
}
