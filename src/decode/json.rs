//! A stream of JSON values, with numbers as the API server wants them.

use serde_json::{Deserializer, Value};

use super::parsed::{Document, SyntaxError};
use super::text::line_at;
use crate::encode::number;

pub fn parse(text: &str) -> Result<Vec<Document>, SyntaxError> {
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
