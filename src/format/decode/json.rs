//! A stream of JSON values, with numbers as the API server wants them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Deserializer, Value};

use super::parsed::{Document, SyntaxError};
use super::text::line_at;
use crate::format::encode::number;

pub fn parse(text: &str) -> Result<Vec<Document>, SyntaxError> {
    read(text)
        .or_else(|error| if error.cause.contains("escape") { read(&without_lone_surrogates(text)) } else { Err(error) })
}

/// Go reads half of a surrogate pair as U+FFFD, where serde_json refuses it.
fn without_lone_surrogates(text: &str) -> Cow<'_, str> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        let half = |second_digit| format!(r"u[dD][{second_digit}][[:xdigit:]]{{2}}");
        let (high, low) = (half("89abAB"), half("c-fC-F"));
        Regex::new(&format!(r"\\(?:{high}\\{low}|({high}|{low})|.)")).expect("a valid regex")
    });
    ESCAPE.replace_all(text, |found: &Captures| found.get(1).map_or(&found[0], |_| r"\ufffd").to_owned())
}

fn read(text: &str) -> Result<Vec<Document>, SyntaxError> {
    let mut stream = Deserializer::from_str(text).into_iter::<Value>();
    let mut documents = Vec::new();
    let (mut line, mut counted) = (1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        let Some(value) = stream.next() else { return Ok(documents) };
        let mut value = value.map_err(|error| {
            // serde_json describes a syntax error without quoting the input.
            let message = error.to_string();
            let cause = message.split(" at line ").next().unwrap_or_default();
            SyntaxError::new(format!("invalid JSON: {cause} at column {}", error.column()), error.line())
        })?;
        settle_numbers(&mut value);
        line += line_at(&text.as_bytes()[counted..], start - counted) - 1;
        counted = start;
        documents.push(Document { value, line });
    }
}

/// `1.0` becomes an integer, and an integer past 63 bits a float.
fn settle_numbers(value: &mut Value) {
    match value {
        Value::Number(found) if !found.is_i64() => {
            *value = found.as_f64().and_then(number::from_float).unwrap_or_default();
        }
        Value::Array(items) => items.iter_mut().for_each(settle_numbers),
        Value::Object(map) => map.values_mut().for_each(settle_numbers),
        _ => {}
    }
}
