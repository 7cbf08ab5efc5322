//! What an unquoted scalar means to kubectl: YAML 1.1 as go-yaml v2 reads it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plain {
    Null,
    Bool(bool),
    /// Within the range of `i64` or `u64`.
    Integer(i128),
    Float(f64),
    Text,
}

pub fn resolve(text: &str) -> Plain {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Plain::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => Plain::Bool(true),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => Plain::Bool(false),
        ".nan" | ".NaN" | ".NAN" => Plain::Float(f64::NAN),
        ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Plain::Float(f64::INFINITY),
        "-.inf" | "-.Inf" | "-.INF" => Plain::Float(f64::NEG_INFINITY),
        _ => number(text).unwrap_or(Plain::Text),
    }
}

fn number(text: &str) -> Option<Plain> {
    let bytes = text.as_bytes();
    let is_digit = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_digit);
    match bytes.first()? {
        b'0'..=b'9' | b'+' | b'-' => {}
        // After a leading point, underscores follow Go's rule and must stand between digits.
        b'.' if text.match_indices('_').all(|(at, _)| is_digit(at - 1) && is_digit(at + 1)) => {}
        _ => return None,
    }
    let bare: Cow<str> = if text.contains('_') { text.replace('_', "").into() } else { text.into() };
    integer(&bare).map(Plain::Integer).or_else(|| float(&bare).map(Plain::Float))
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let has_sign = unsigned.len() < text.len();
    let (radix, digits) = match unsigned.as_bytes() {
        // go-yaml also takes a sign after this one prefix.
        [b'0', b'b', b'+' | b'-', ..] if !has_sign => return i64::from_str_radix(&text[2..], 2).ok().map(i128::from),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if digits.starts_with('+') {
        return None;
    }
    let size = i128::from(u64::from_str_radix(digits, radix).ok()?);
    let value = if text.starts_with('-') { -size } else { size };
    (!has_sign || i64::try_from(value).is_ok()).then_some(value)
}

fn float(text: &str) -> Option<f64> {
    // Rust's syntax is go-yaml's, plus the words for infinity and NaN.
    text.parse().ok().filter(|float: &f64| float.is_finite())
}

/// Whether `text` would not come back as the same string, here or in another YAML 1.1 reader.
pub fn is_ambiguous(text: &str) -> bool {
    resolve(text) != Plain::Text || is_sexagesimal(text) || is_timestamp(text)
}

/// Base 60, such as `1:30`.
fn is_sexagesimal(text: &str) -> bool {
    let text = text.strip_prefix(['+', '-']).unwrap_or(text);
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return false;
    }
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_below_60 = |part: &str| matches!(part.as_bytes(), [b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9']);
    whole.split_once(':').is_some_and(|(first, rest)| is_digits(first) && rest.split(':').all(is_below_60))
        && is_digits(fraction)
}

fn is_timestamp(text: &str) -> bool {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?:[01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d(?:[.,]\d+)?";
        let zone = r"(?:Z|[+-](?:[01]\d|2[0-4]):(?:[0-5]\d|60))";
        Regex::new(&format!(r"(?-u)^(\d{{4}})-(\d\d?)-(\d\d?)(?:[Tt]{time}{zone}| +{time})?$")).expect("a valid regex")
    });
    let date = || {
        let parts = SHAPE.captures(text)?;
        jiff::civil::Date::new(parts[1].parse().ok()?, parts[2].parse().ok()?, parts[3].parse().ok()?).ok()
    };
    matches!(text.as_bytes(), [b'0'..=b'9', _, _, b'0'..=b'9', b'-', ..]) && date().is_some()
}
