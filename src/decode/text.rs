//! Bytes to text, in the encodings that editors and shells save.

use crate::problem::Problem;

/// Reads UTF-8 or UTF-16, with or without a byte order mark. `name` is for errors.
pub fn decode(mut bytes: Vec<u8>, name: &str) -> Result<String, Problem> {
    let refuse = |cause: &str| Problem::new(cause).at(name).hint("save the file as UTF-8");
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = units.as_chunks::<2>();
        let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
        text.filter(|_| rest.is_empty()).ok_or_else(|| refuse("the file starts as UTF-16 but is not valid UTF-16"))
    };
    match bytes.as_slice() {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err(refuse("the file is encoded as UTF-32")),
        [0x1f, 0x8b, ..] => return Err(Problem::new("the file is compressed with gzip").at(name).hint("unpack it")),
        [0xff, 0xfe, rest @ ..] => return utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => return utf16(rest, u16::from_be_bytes),
        [1..=255, 0, 1..=255, 0, ..] => return utf16(&bytes, u16::from_le_bytes),
        [0, 1..=255, 0, 1..=255, ..] => return utf16(&bytes, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, ..] => drop(bytes.drain(..3)),
        _ => {}
    }
    String::from_utf8(bytes).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        refuse("the file is not valid UTF-8").at(format!("{name}:{line}"))
    })
}

/// The line, counted from 1, that holds the byte at `offset`.
pub fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
