//! JSON as Go's encoder writes it: sorted keys, shortest floats, and HTML's characters escaped.

use std::fmt::Write;

use serde_json::Value;

use super::number;

/// One member a line, `indent` spaces a level, and a final newline.
pub fn json(value: &Value, indent: usize) -> String {
    written(value, Some(indent))
}

/// One line, with its newline.
pub fn compact_json(value: &Value) -> String {
    written(value, None)
}

/// Valid JSON text laid out as by [`json`]. Keys keep their order, and strings and numbers their spelling.
pub fn indent_json(text: &str, indent: usize) -> String {
    let mut writer = Writer { out: String::new(), indent: Some(indent) };
    let (mut characters, mut depth, mut has_just_opened) = (text.chars(), 0usize, false);
    while let Some(c) = characters.find(|c| !c.is_ascii_whitespace()) {
        let closes = matches!(c, ']' | '}');
        depth = depth.saturating_sub(usize::from(closes));
        // An empty array or object stays on its line.
        if closes != has_just_opened {
            writer.new_line(depth);
        }
        has_just_opened = matches!(c, '[' | '{');
        depth += usize::from(has_just_opened);
        writer.out.push(c);
        match c {
            ',' => writer.new_line(depth),
            ':' => writer.out.push(' '),
            '"' => {
                while let Some(c) = characters.next() {
                    writer.out.push(c);
                    match c {
                        '"' => break,
                        '\\' => writer.out.extend(characters.next()),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    writer.out + "\n"
}

fn written(value: &Value, indent: Option<usize>) -> String {
    let mut writer = Writer { out: String::new(), indent };
    writer.value(value, 0);
    writer.out + "\n"
}

struct Writer {
    out: String,
    indent: Option<usize>,
}

impl Writer {
    fn value(&mut self, value: &Value, depth: usize) {
        match value {
            Value::String(text) => self.string(text),
            Value::Array(items) => self.members(['[', ']'], items.iter().map(|item| (None, item)), depth),
            Value::Object(map) => self.members(['{', '}'], map.iter().map(|(key, item)| (Some(key), item)), depth),
            Value::Number(float) if float.is_f64() => self.out += &number::in_json(float.as_f64().unwrap_or_default()),
            other => _ = write!(self.out, "{other}"),
        }
    }

    fn members<'a>(
        &mut self,
        [open, close]: [char; 2],
        members: impl Iterator<Item = (Option<&'a String>, &'a Value)>,
        depth: usize,
    ) {
        self.out.push(open);
        let mut is_empty = true;
        for (key, item) in members {
            if !std::mem::take(&mut is_empty) {
                self.out.push(',');
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.string(key);
                self.out += if self.indent.is_some() { ": " } else { ":" };
            }
            self.value(item, depth + 1);
        }
        if !is_empty {
            self.new_line(depth);
        }
        self.out.push(close);
    }

    fn new_line(&mut self, depth: usize) {
        if let Some(indent) = self.indent {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', indent * depth));
        }
    }

    fn string(&mut self, text: &str) {
        self.out.push('"');
        for c in text.chars() {
            match c {
                '"' => self.out += "\\\"",
                '\\' => self.out += "\\\\",
                '\n' => self.out += "\\n",
                '\r' => self.out += "\\r",
                '\t' => self.out += "\\t",
                '\u{8}' => self.out += "\\b",
                '\u{c}' => self.out += "\\f",
                '\0'..' ' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}' => _ = write!(self.out, "\\u{:04x}", c as u32),
                _ => self.out.push(c),
            }
        }
        self.out.push('"');
    }
}
