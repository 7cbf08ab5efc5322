//! What an unquoted scalar means to kubectl: YAML 1.1 as go-yaml v2 reads it. Tanka uses v3, which differs a little.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// A major version of go-yaml.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Version {
    /// kubectl's and kubecfg's.
    #[default]
    V2,
    /// Tanka's.
    V3,
}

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

/// The string that go-yaml v3 makes of `text`, where v2 has another result. It has no `yes` and `no`, and it reads a
/// timestamp, which is then written in full.
pub fn text_in_v3(text: &str) -> Option<String> {
    if matches!(resolve(text), Plain::Bool(_)) {
        return (!text.eq_ignore_ascii_case("true") && !text.eq_ignore_ascii_case("false")).then(|| text.to_owned());
    }
    let parts = timestamp(text)?;
    let part = |name: &str| parts.name(name).map_or("", |it| it.as_str());
    let mut clock = part("clock").split(':');
    let [hour, minute, second] = [(); 3].map(|()| clock.next().unwrap_or_default());
    let fraction = format!(".{:.9}", part("fraction"));
    let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
    let zone = if matches!(part("zone"), "" | "+00:00" | "-00:00") { "Z" } else { part("zone") };
    let date = format!("{}-{:0>2}-{:0>2}", &parts[1], &parts[2], &parts[3]);
    Some(format!("{date}T{hour:0>2}:{minute:0>2}:{second:0>2}{fraction}{zone}"))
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
    resolve(text) != Plain::Text || is_sexagesimal(text) || timestamp(text).is_some()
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

fn timestamp(text: &str) -> Option<Captures<'_>> {
    static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
        let time = r"(?<clock>(?:[01]?\d|2[0-3]):[0-5]?\d:[0-5]?\d)(?:[.,](?<fraction>\d+))?";
        let zone = r"(?<zone>Z|[+-](?:[01]\d|2[0-4]):(?:[0-5]\d|60))";
        Regex::new(&format!(r"(?-u)^(\d{{4}})-(\d\d?)-(\d\d?)(?:(?:(?<t>[Tt])| +){time}{zone}?)?$"))
            .expect("a valid regex")
    });
    if !matches!(text.as_bytes(), [b'0'..=b'9', _, _, b'0'..=b'9', b'-', ..]) {
        return None;
    }
    // A time has a zone after a `T`, and none after a space.
    let parts = SHAPE.captures(text).filter(|it| it.name("t").is_some() == it.name("zone").is_some())?;
    jiff::civil::Date::new(parts[1].parse().ok()?, parts[2].parse().ok()?, parts[3].parse().ok()?).ok()?;
    Some(parts)
}
