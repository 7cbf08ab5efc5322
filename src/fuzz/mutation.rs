//! Small random changes to a text, or to the JSON value that it holds.

use fastrand::Rng;
use serde_json::{Value, json};

#[rustfmt::skip]
const PIECES: [&str; 40] = [
    "", " ", "\n", "\t", "\0", "\r", ",", ".", "-", "+", "=", "!", "(", ")", "[", "]", "{{", "}}", "|", "/", ":", "@", "#",
    "\"", "'", "\\", "%", "~", "_", "0", "9", "e", "x", "é", "\u{202e}", "🦀", "999999999999999999999", "null", "Ki", "*",
];

/// JSON mostly stays well-formed, so that the change reaches the code behind the parser.
pub fn mutated(random: &mut Rng, input: &str) -> String {
    match serde_json::from_str::<Value>(input) {
        Ok(mut value) if (value.is_object() || value.is_array()) && random.u8(..8) > 0 => {
            (0..random.usize(1..4)).for_each(|_| mutate(random, &mut value));
            value.to_string()
        }
        _ => text(random, input),
    }
}

/// `input` with a few stretches cut out, repeated or replaced.
fn text(random: &mut Rng, input: &str) -> String {
    let mut text: Vec<char> = input.chars().collect();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=text.len());
        let end = text.len().min(start + random.usize(..4));
        let piece: Vec<char> = match random.u8(..4) {
            0 => text[start..end].repeat(random.usize(2..40)),
            _ => PIECES[random.usize(..PIECES.len())].chars().collect(),
        };
        text.splice(start..end, piece);
    }
    text.into_iter().collect()
}

/// Changes one place in `value`, often to another type.
fn mutate(random: &mut Rng, value: &mut Value) {
    let children: Vec<&mut Value> = match value {
        Value::Object(fields) => fields.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    if let Some(child) = random.choice(children).filter(|_| random.u8(..8) > 0) {
        return mutate(random, child);
    }
    let old = value.take();
    *value = match random.u8(..10) {
        0..=3 => text(random, old.as_str().unwrap_or("a")).into(),
        4 => json!([old, old]),
        5 => json!({"name": old}),
        _ => random
            .choice([json!(null), json!([]), json!({}), json!(true), json!(-1), json!(u64::MAX), json!(0.5)])
            .unwrap(),
    };
}
