//! Lines of output. Text from objects passes through here, and can never act on a terminal.

use std::borrow::Cow;
use std::fmt::Write;
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};
use regex::Regex;

pub use crate::format::encode::escape_control;

/// One line, in pieces. Marked pieces are the words that changed.
#[derive(Debug, Default)]
pub struct Line {
    pub sign: char,
    pub pieces: Vec<(bool, String)>,
    pub is_heading: bool,
}

impl Line {
    pub fn new(sign: char, text: impl Into<String>) -> Self {
        Self { sign, pieces: vec![(false, text.into())], is_heading: false }
    }

    pub fn heading(sign: char, text: impl Into<String>) -> Self {
        Self { is_heading: true, ..Self::new(sign, text) }
    }

    pub fn render(&self, colour: bool) -> String {
        let tint = match self.sign {
            '+' => Some(AnsiColor::Green),
            '-' | '✗' => Some(AnsiColor::Red),
            '~' | '!' => Some(AnsiColor::Yellow),
            '±' => Some(AnsiColor::Magenta),
            _ => None,
        };
        let plain = Style::new().fg_color(tint.map(Into::into));
        let plain = if self.is_heading { plain.bold() } else { plain };
        let mut line = String::new();
        for (is_marked, text) in [(false, format!("{} ", self.sign))].iter().chain(&self.pieces) {
            let style = if !colour {
                Style::new()
            } else if *is_marked {
                plain.invert()
            } else {
                plain
            };
            let _ = write!(line, "{style}{}{style:#}", escape_control(text, false));
        }
        without_commands(&line) + "\n"
    }
}

/// One line that no terminal and no CI runner acts on.
pub fn inert(line: &str) -> String {
    without_commands(&escape_control(line, false))
}

/// CI runners look for `::` at the start of a line, after any spaces, and for `##[` anywhere.
fn without_commands(line: &str) -> String {
    static COMMAND: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\s*:)(:)|(##[A-Za-z]*)(\[)").expect("the literal is a regular expression"));
    COMMAND.replace_all(line, r"$1$3\$2$4").into_owned()
}

/// At most `characters` of `text`, ending in dots if it had more.
pub fn shortened(text: &str, characters: usize) -> String {
    match text.chars().nth(characters) {
        Some(_) => text.chars().take(characters.saturating_sub(3)).chain("...".chars()).collect(),
        None => text.to_owned(),
    }
}

pub fn render<'a>(lines: impl IntoIterator<Item = &'a Line>, colour: bool) -> String {
    lines.into_iter().map(|line| line.render(colour)).collect()
}

/// Indented JSON. What `escape_control` would spell out is escaped, which reads back the same.
pub fn json(value: &serde_json::Value) -> String {
    let escape = |c: char| match escape_control(c.encode_utf8(&mut [0; 4]), true) {
        Cow::Borrowed(_) => c.to_string(),
        Cow::Owned(_) => format!("\\u{:04x}", u32::from(c)),
    };
    let text = format!("{value:#}\n");
    if matches!(escape_control(&text, true), Cow::Borrowed(_)) { text } else { text.chars().map(escape).collect() }
}

/// Aligned columns. The first row is the header.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let rows: Vec<_> = rows.iter().map(|row| row.each_ref().map(|cell| escape_control(cell, false))).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[Cow<str>; N]| {
        let cells: String = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell}{}", " ".repeat(width + 2 - cell.chars().count())))
            .collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::inert;

    #[test]
    fn an_inert_line_is_no_command_and_other_text_stays() {
        for (line, shown) in [
            ("::error::x", r":\:error::x"),
            (" \t::stop-commands::x", " \t:\\:stop-commands::x"),
            ("a ##[group]b ###vso[task.complete]", r"a ##\[group]b ###vso\[task.complete]"),
            ("a\r::error::\u{1b}[2J\n", r"a\r::error::\u{1b}[2J\n"),
            ("std::io [::1] ## [x]", "std::io [::1] ## [x]"),
        ] {
            assert_eq!(inert(line), shown);
        }
    }
}
