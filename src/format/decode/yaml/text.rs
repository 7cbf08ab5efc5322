//! What kubectl does to the text of a file before, or unlike, libyaml.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::Regex;

use crate::format::decode::parsed::SyntaxError;
use crate::format::decode::text::line_at;

/// The text before, between and after the `---` lines, each piece with its first line.
pub fn parts(text: &str) -> Vec<(usize, &str)> {
    let mut parts = Vec::new();
    let (mut start, mut first_line, mut end) = (0, 1, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        let is_separator =
            line.strip_prefix("---").is_some_and(|rest| rest.trim().is_empty() || rest.trim().starts_with('#'));
        if is_separator {
            parts.push((first_line, &text[start..end]));
            (start, first_line) = (end + line.len(), index + 2);
        }
        end += line.len();
    }
    parts.push((first_line, &text[start..]));
    parts
}

/// Cuts the text, about every `bytes`, before a line that starts a document wherever it stands.
pub fn pieces(mut text: &str, bytes: usize) -> Vec<&str> {
    static START: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\n---[ \r\n]").expect("a valid regex"));
    let mut pieces = Vec::new();
    while let Some(start) = START.find_at(text, text.floor_char_boundary(bytes)) {
        let (piece, rest) = text.split_at(start.start() + 1);
        pieces.push(piece);
        text = rest;
    }
    pieces.push(text);
    pieces
}

/// The parser refuses them too, but cannot tell the line.
pub fn refuse_control_characters(text: &str) -> Result<(), SyntaxError> {
    let is_allowed =
        |c: char| matches!(c, ' '..='~' | '\t' | '\n' | '\r' | '\u{85}' | '\u{a0}'..='\u{fffd}' | '\u{10000}'..);
    match text.find(|c| !is_allowed(c)) {
        Some(at) => Err(SyntaxError::new("invalid YAML: a control character", line_at(text.as_bytes(), at))),
        None => Ok(()),
    }
}

/// kubectl cuts a file at each `---` before it parses, so a comment may touch the dashes, and each part may have its
/// own byte order mark, as files that were joined with `cat` do. It also ends the last line.
pub fn as_kubectl_splits(text: &str) -> Cow<'_, str> {
    let mut text = Cow::Borrowed(text);
    for (found, meant) in [("\n\u{feff}", "\n"), ("\n---#", "\n--- #")] {
        if text.contains(found) {
            text = text.replace(found, meant).into();
        }
    }
    if !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    if text.starts_with("---#") { text.replacen('#', " #", 1).into() } else { text }
}

/// kubectl's parser takes `\'` in double quotes, and libyaml does not. This mends the string in which it stopped.
pub fn without_escaped_apostrophes(text: &str, at: usize) -> String {
    let (mut mended, mut rest) = (text[..at].to_owned(), text[at..].chars());
    while let Some(c) = rest.next() {
        match c {
            '"' => return format!("{mended}\"{}", rest.as_str()),
            '\\' => match rest.next() {
                Some('\'') => mended.push('\''),
                escaped => mended.extend([c].into_iter().chain(escaped)),
            },
            _ => mended.push(c),
        }
    }
    mended
}
