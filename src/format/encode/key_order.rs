//! go-yaml's natural order of keys: `k9` before `k10`, and letters after all else.

use serde_json::{Map, Value};

use super::dialect::Version;

pub fn sorted(map: &Map<String, Value>, version: Version) -> Vec<(&String, &Value)> {
    let is_before = |left: &str, right: &str| is_before(left, right, version);
    // The order has cycles, on which the standard sort may panic. Keys come nearly sorted, so insertion is cheap.
    let mut entries: Vec<(&String, &Value)> = Vec::with_capacity(map.len());
    for (key, value) in map {
        let place = match entries.last() {
            Some((last, _)) if is_before(key, last) => entries.partition_point(|(other, _)| !is_before(key, other)),
            _ => entries.len(),
        };
        entries.insert(place, (key, value));
    }
    entries
}

fn is_before(left: &str, right: &str, version: Version) -> bool {
    let Some(((at, a), b)) = left.char_indices().zip(right.chars()).find(|((_, a), b)| a != b) else {
        return left.len() < right.len();
    };
    // After a digit, v3 has letters first, so that `1a` comes before `12`.
    let letters_lead = version == Version::V3 && left[..at].ends_with(|c: char| c.is_ascii_digit());
    match (a.is_alphabetic(), b.is_alphabetic()) {
        (true, true) => a < b,
        (true, false) => letters_lead,
        (false, true) => !letters_lead,
        (false, false) => {
            // A zero in the middle of a number is no leading zero.
            let is_inside_number = left[..at].bytes().rev().take_while(u8::is_ascii_digit).any(|digit| digit != b'0');
            let start = i64::from((a == '0' || b == '0') && is_inside_number);
            let number = |text: &str| {
                text[at..].bytes().take_while(u8::is_ascii_digit).fold((start, 0), |(value, length), digit| {
                    (value.wrapping_mul(10).wrapping_add(i64::from(digit - b'0')), length + 1)
                })
            };
            (number(left), a) < (number(right), b)
        }
    }
}
