//! What a scalar means, by its style and its tag.

use base64::Engine;
use libyaml_safer::ScalarStyle;
use serde_json::Value;

use crate::format::encode::dialect::{self, Plain};
use crate::format::encode::number;

/// kubectl rounds such a key to 32 bits.
pub fn float_key(float: f64) -> String {
    match float as f32 {
        f32::INFINITY => ".inf".to_owned(),
        f32::NEG_INFINITY => "-.inf".to_owned(),
        short if short.is_nan() => ".nan".to_owned(),
        short => number::general(&format!("{short:e}"), 6),
    }
}

/// The `int` of `!!int`; empty for a tag outside the standard.
pub fn core_type(tag: &str) -> &str {
    tag.strip_prefix("tag:yaml.org,2002:").unwrap_or_default()
}

pub fn scalar(text: String, style: ScalarStyle, tag: Option<&str>) -> Result<Value, &'static str> {
    let plain = match tag.map(core_type) {
        None if style == ScalarStyle::Plain => dialect::resolve(&text),
        None => Plain::Text,
        Some(name) => match (name, dialect::resolve(&text)) {
            ("binary", _) => return binary(&text),
            ("float", Plain::Integer(whole)) => Plain::Float(whole as f64),
            ("null", plain @ Plain::Null)
            | ("bool", plain @ Plain::Bool(_))
            | ("int", plain @ Plain::Integer(_))
            | ("float", plain @ Plain::Float(_)) => plain,
            ("null" | "bool" | "int" | "float", _) => return Err("a value does not fit its `!!` tag"),
            _ => Plain::Text,
        },
    };
    let float = |float| number::from_float(float).ok_or("JSON has no infinity and no NaN, so quote the value");
    match plain {
        Plain::Null => Ok(Value::Null),
        Plain::Bool(flag) => Ok(flag.into()),
        Plain::Integer(whole) => i64::try_from(whole).map_or_else(|_| float(whole as f64), |whole| Ok(whole.into())),
        Plain::Float(value) => float(value),
        Plain::Text => Ok(Value::String(text)),
    }
}

fn binary(text: &str) -> Result<Value, &'static str> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(text.replace(['\n', '\r'], ""));
    Ok(String::from_utf8_lossy(&bytes.map_err(|_| "a `!!binary` value is not base64")?).into())
}
