//! Where a Secret keeps its values.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Object, entries};

pub fn is_secret(object: &Object) -> bool {
    object.is("", "Secret")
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

/// Every value of a Secret, both plain and in base64.
pub fn spellings(object: &Object) -> Vec<String> {
    let mut found = Vec::new();
    for (field, values) in entries(object).filter(|(key, _)| is_secret(object) && holds_values(key)) {
        for (_, value) in entries(values).filter(|(_, value)| !value.is_null()) {
            let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
            found.extend(match field.as_str() {
                "data" => BASE64_STANDARD.decode(&text).ok().and_then(|bytes| String::from_utf8(bytes).ok()),
                _ => Some(BASE64_STANDARD.encode(&text)),
            });
            found.push(text);
        }
    }
    found
}

fn values_mut<'a>(secret: &'a mut Object, field: &str) -> impl Iterator<Item = &'a mut String> {
    let values = secret.0.get_mut(field).and_then(Value::as_object_mut).into_iter().flat_map(|map| map.values_mut());
    values.filter_map(|value| if let Value::String(text) = value { Some(text) } else { None })
}
