//! Text that cannot act on a terminal.

use std::borrow::Cow;

/// Spells out control characters, and those that hide or reorder text.
pub fn escape_control(text: &str, keep_newlines: bool) -> Cow<'_, str> {
    let is_harmful = |c: char| {
        (c.is_control() && c != '\t' && !(keep_newlines && c == '\n'))
            || matches!(c, '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
    };
    if !text.contains(is_harmful) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_harmful(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect::<String>()
        .into()
}
