//! Which of YAML's four spellings go-yaml picks for a string.

use super::dialect::{self, Version};

#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

pub fn style(text: &str, version: Version) -> Style {
    if text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
        return one_line_style(text);
    }
    let pairs = || text.chars().zip(text.chars().skip(1));
    let keeps_tabs = version == Version::V3 && text.contains('\n');
    if !text.chars().all(|c| is_printable(c) || (c == '\t' && keeps_tabs))
        || pairs().any(|(a, b)| a == ' ' && is_break(b))
    {
        Style::DoubleQuoted
    } else if text.contains('\n') {
        if text.ends_with(' ') { Style::DoubleQuoted } else { Style::Literal }
    } else if text.contains(is_break) {
        if pairs().any(|(a, b)| is_break(a) && b == ' ') { Style::DoubleQuoted } else { Style::SingleQuoted }
    } else {
        one_line_style(text)
    }
}

fn one_line_style(text: &str) -> Style {
    if dialect::is_ambiguous(text) {
        return Style::DoubleQuoted;
    }
    let bytes = text.as_bytes();
    let starts_like_syntax = match bytes {
        [b'-', b'-', b'-', ..] | [b'.', b'.', b'.', ..] | [b'-' | b'?'] | [b'-' | b'?', b' ', ..] => true,
        _ => bytes.first().is_some_and(|first| b" #,[]{}&*!|>'\"%@`".contains(first)),
    };
    let holds_syntax = text.ends_with([' ', ':']) || bytes.windows(2).any(|pair| matches!(pair, b": " | b" #"));
    if starts_like_syntax || holds_syntax { Style::SingleQuoted } else { Style::Plain }
}

/// go-yaml leaves out tabs and everything beyond the basic plane, such as emoji.
pub fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

pub fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
