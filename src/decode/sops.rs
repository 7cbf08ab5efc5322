//! Recognises what SOPS has encrypted. Applied as it is, ciphertext would overwrite the real values.

use std::sync::LazyLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use regex::bytes::Regex;
use serde_json::Value;

use crate::object::{entries, items};
use crate::problem::Problem;

/// The whole shape is required, so that a policy or a manual that mentions `ENC[` is not taken for ciphertext.
const CIPHERTEXT: &str = r"ENC\[AES256_GCM,data:[^,\s]*,iv:[^,\s]+,tag:[^,\s]+,type:[a-z]+\]";

pub fn refusal() -> Problem {
    Problem::new("this is encrypted with SOPS, and ciphertext is never applied")
        .hint("decrypt it first, as in `sops decrypt FILE | deploy update -`")
}

/// Goes by the MAC, which every encrypted file has: as `mac` in YAML, JSON and INI, and as `sops_mac` in dotenv.
pub fn is_encrypted_file(content: &[u8]) -> bool {
    static MAC: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&format!(r#"(?-u)mac["']?\s*[:=]\s*["']?{CIPHERTEXT}"#))
            .expect("the literal is a regular expression")
    });
    has_ciphertext(content) && MAC.is_match(content)
}

/// Whether a map has SOPS's metadata. Among objects, `sops` may also just be the name of an app.
pub fn has_metadata(map: &Value) -> bool {
    map["sops"]["mac"].is_string() || (map["sops"].is_object() && map["kind"].is_string())
}

/// Whether any string of an object holds ciphertext, as after a generator or jsonnet has copied values into it.
pub fn holds_ciphertext(object: &Value) -> bool {
    let base64_fields = [(object["kind"] == "Secret").then_some("data"), Some("binaryData")];
    let encoded = base64_fields.into_iter().flatten().flat_map(|field| entries(&object[field]));
    // kustomize wraps long values.
    let mut decoded = encoded.filter_map(|(_, it)| BASE64_STANDARD.decode(it.as_str()?.replace(['\n', '\r'], "")).ok());
    in_strings(object) || decoded.any(|bytes| has_ciphertext(&bytes))
}

fn in_strings(value: &Value) -> bool {
    match value {
        Value::String(text) => has_ciphertext(text.as_bytes()),
        _ => entries(value).map(|(_, child)| child).chain(items(value)).any(in_strings),
    }
}

fn has_ciphertext(bytes: &[u8]) -> bool {
    static SHAPE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?-u){CIPHERTEXT}")).expect("the literal is a regular expression"));
    SHAPE.is_match(bytes)
}
