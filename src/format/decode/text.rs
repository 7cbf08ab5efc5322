//! Bytes to text, in the encodings that editors and shells save.

use crate::problem::Problem;

/// Reads UTF-8, or the UTF-16 that a byte order mark announces. `name` is for errors.
pub fn decode(bytes: Vec<u8>, name: &str) -> Result<String, Problem> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if !is_malformed {
        return Ok(text.into_owned());
    }
    let line = line_at(text.as_bytes(), text.find(char::REPLACEMENT_CHARACTER).unwrap_or_default());
    let problem = Problem::new(format!("the file is not valid {}", encoding.name())).code("invalid-encoding");
    Err(problem.at(format!("{name}:{line}")).hint("save the file as UTF-8"))
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
