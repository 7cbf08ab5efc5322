//! Where a Secret keeps its values.

pub mod fields;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Id, Object, entries, text};

pub fn is_secret(object: &Object) -> bool {
    object.is("", "Secret")
}

/// The type of a ServiceAccount's token.
pub const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

/// Kubernetes deletes a token Secret whose ServiceAccount does not exist.
pub fn account_of_token(object: &Object) -> Option<Id> {
    let is_token = object["type"] == TOKEN_TYPE && is_secret(object);
    let account = is_token.then(|| object.annotation("kubernetes.io/service-account.name"))??;
    Some(Id::new("", "ServiceAccount", object.namespace(), account))
}

/// Moves `stringData` into `data`, as the server does. It never returns `stringData`, so a merge could not see it.
pub fn fold_string_data(secret: &mut Object) {
    // What is not a map of strings stays where it is, for validation to report under its own name.
    let is_text_map = |map: &Value| map.is_object() && entries(map).all(|(_, it)| it.is_string() || it.is_null());
    if is_text_map(&secret["stringData"]) && (secret["data"].is_object() || secret["data"].is_null()) {
        for (key, value) in entries(&secret.remove(&["stringData"]).unwrap_or_default()) {
            secret.set(&["data", key], value.as_str().map(|text| BASE64_STANDARD.encode(text)));
        }
    }
    // The server accepts wrapped base64 and returns it on one line.
    for encoded in values_mut(secret, "data") {
        encoded.retain(|c| c != '\n' && c != '\r');
    }
}

/// Whether a top-level field of a Secret may hold values. A misspelt `stringData` does too.
pub fn holds_values(field: &str) -> bool {
    !matches!(field, "apiVersion" | "kind" | "metadata" | "type" | "immutable")
}

/// The object with its keys and without its values, if it is a Secret.
pub fn without_values(mut object: Object) -> Object {
    let is_secret = is_secret(&object);
    for (_, field) in object.0.as_object_mut().into_iter().flatten().filter(|(key, _)| is_secret && holds_values(key)) {
        match field {
            Value::Object(map) => map.values_mut().filter(|it| !it.is_null()).for_each(|it| *it = "".into()),
            mistyped => *mistyped = Value::Null,
        }
    }
    object
}

/// Whether a kind is `Secret`, in any case and but for one slip: a letter too many, too few, wrong or swapped.
pub fn resembles_secret(kind: &str) -> bool {
    let (mut given, mut wanted) = (kind.trim().as_bytes(), &b"secret"[..]);
    while let ([a, given_rest @ ..], [b, wanted_rest @ ..]) = (given, wanted)
        && a.eq_ignore_ascii_case(b)
    {
        (given, wanted) = (given_rest, wanted_rest);
    }
    while let ([given_rest @ .., a], [wanted_rest @ .., b]) = (given, wanted)
        && a.eq_ignore_ascii_case(b)
    {
        (given, wanted) = (given_rest, wanted_rest);
    }
    match (given, wanted) {
        ([a, b], [_, _]) => [*b, *a].eq_ignore_ascii_case(wanted),
        _ => given.len() <= 1 && wanted.len() <= 1,
    }
}

pub fn is_data_field(field: &str) -> bool {
    ["data", "stringData", "binaryData"].iter().any(|name| field.eq_ignore_ascii_case(name))
}

/// Whether a top-level field of an object may hold a Secret's values. Nothing validates an offline diff, so the
/// object may be a Secret with a slip in its type.
pub fn is_value_field(group: &str, kind: &str, field: &str) -> bool {
    match (group, resembles_secret(kind)) {
        _ if field == "stringData" => true,
        ("", true) => holds_values(field),
        // No other core kind has `data`.
        ("", false) => kind != "ConfigMap" && is_data_field(field),
        (_, is_secret) => is_secret && is_data_field(field),
    }
}

/// The same for a field of any map inside an object. Most maps with `kind: Secret` only refer to a Secret, and their
/// `name` is no value.
pub fn is_nested_value_field(map: &Value, field: &str) -> bool {
    let is_whole = || map["apiVersion"] == "v1" && map["metadata"].is_object();
    resembles_secret(text(&map["kind"]))
        && (is_data_field(field) || (holds_values(field) && is_whole() && map[field].is_object()))
}

/// Whether `value` has a map with `kind: Secret`, at any depth.
pub fn is_anywhere_in(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.iter().any(|(key, field)| match field {
            Value::String(kind) => key == "kind" && resembles_secret(kind),
            _ => is_anywhere_in(field),
        }),
        Value::Array(items) => items.iter().any(is_anywhere_in),
        _ => false,
    }
}

/// True for every object that has `spellings`. It allocates nothing.
pub fn may_hold_values(object: &Object) -> bool {
    let (group, kind) = (object.group(), object.kind());
    entries(object).any(|(field, _)| is_value_field(group, kind, field))
        || is_anywhere_in(object)
        || fields::has_any(object)
}

/// Every value of a Secret, or of the Secrets nested in an object, both plain and in base64, and those of its secret
/// fields.
pub fn spellings(object: &Object) -> Vec<String> {
    let mut found = fields::values(object);
    for (field, value) in entries(object) {
        collect(value, is_value_field(object.group(), object.kind(), field).then_some(field), &mut found);
    }
    found
}

/// `field` is the Secret's field that `value` lies under, if any.
fn collect(value: &Value, field: Option<&str>, found: &mut Vec<String>) {
    match (value, field) {
        (Value::Object(map), _) => {
            for (key, child) in map {
                collect(child, field.or_else(|| is_nested_value_field(value, key).then_some(key)), found);
            }
        }
        (Value::Array(items), _) => items.iter().for_each(|item| collect(item, field, found)),
        (Value::Null, _) | (_, None) => {}
        (leaf, Some(field)) => {
            let text = leaf.as_str().map_or_else(|| leaf.to_string(), str::to_owned);
            found.extend(match field.eq_ignore_ascii_case("data") {
                true => BASE64_STANDARD
                    .decode(text.replace(['\n', '\r'], ""))
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok()),
                false => Some(BASE64_STANDARD.encode(&text)),
            });
            found.push(text);
        }
    }
}

fn values_mut<'a>(secret: &'a mut Object, field: &str) -> impl Iterator<Item = &'a mut String> {
    let values = secret.0.get_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
    values.filter_map(|value| if let Value::String(text) = value { Some(text) } else { None })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_slip_in_the_kind_still_reads_as_secret() {
        for kind in ["Secret", "SECRET", "Secrets", "Secre", "ecret", "Secert", "Sekret", "Seccret", " Secret "] {
            assert!(resembles_secret(kind), "{kind}");
        }
        for kind in ["", "Service", "SealedSecret", "SecretStore", "Select", "Server"] {
            assert!(!resembles_secret(kind), "{kind}");
        }
    }

    #[test]
    fn whatever_has_spellings_may_hold_values() {
        let data = json!({"a": "dmFsdWU="});
        let custom = |spec: Value| json!({"apiVersion": "a.test/v1", "kind": "A", "spec": [spec]});
        for object in [
            json!({"apiVersion": "v1", "kind": "Secret", "data": data}),
            json!({"apiVersion": "v1", "kind": "Opaque", "data": data}),
            json!({"apiVersion": "apps/v1", "kind": "Secrets", "data": data}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "stringData": {"a": "value"}}),
            custom(json!({"kind": "Secret", "data": data})),
            custom(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {}, "strinData": {"a": "value"}})),
        ] {
            let object = Object(object);
            assert!(spellings(&object).contains(&"value".to_owned()) && may_hold_values(&object), "{}", object.0);
        }
        assert!(!may_hold_values(&Object(json!({"apiVersion": "v1", "kind": "ConfigMap", "data": data}))));
        assert!(spellings(&Object(custom(json!({"apiVersion": "v1", "kind": "Secret", "name": "tls"})))).is_empty());
    }
}
