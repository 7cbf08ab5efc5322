//! YAML as go-yaml writes it, byte for byte, because such text ends up in ConfigMaps and in hashes.

use serde_json::Value;

use super::dialect::Version;
use super::quoting::{self, Style, is_break, is_printable};
use super::{key_order, number};

/// In v2, a line is folded at its first space past this column.
const WIDTH: usize = 80;
/// A longer key is written as `? key`.
const SIMPLE_KEY_BYTES: usize = 128;

/// One document as go-yaml v2 writes it, with a final newline and no `---`. A key that `decode` would refuse is quoted.
pub fn yaml(value: &Value) -> String {
    document(value, Writer { version: Version::V2, must_read_back: true, ..Writer::default() })
}

/// The same with such a key left bare, for text that ends up inside an object.
pub fn yaml_v2(value: &Value) -> String {
    document(value, Writer { version: Version::V2, ..Writer::default() })
}

/// The same by go-yaml v3, from JSON that Go has decoded. Go has then made a float of every number.
pub fn yaml_v3(value: &Value) -> String {
    document(value, Writer { version: Version::V3, ..Writer::default() })
}

fn document(value: &Value, mut writer: Writer) -> String {
    match value {
        Value::String(text) => writer.string(text, writer.inside(0), true),
        _ => writer.node(value, 0, true),
    }
    writer.start_line(0);
    writer.out
}

#[derive(Default)]
struct Writer {
    version: Version,
    must_read_back: bool,
    out: String,
    column: usize,
}

impl Writer {
    /// The indentation of what stands under a key at `indent`.
    fn inside(&self, indent: usize) -> usize {
        match self.version {
            Version::V2 => indent + 2,
            Version::V3 => (indent + 1).next_multiple_of(4),
        }
    }

    /// With `is_inline`, the first member goes on the current line, as it does after `- `.
    fn node(&mut self, value: &Value, indent: usize, is_inline: bool) {
        match value {
            Value::Array(items) if !items.is_empty() => {
                for (index, item) in items.iter().enumerate() {
                    if index > 0 || !is_inline {
                        self.start_line(indent);
                    }
                    self.put("- ");
                    self.node(item, indent + 2, true);
                }
            }
            Value::Object(map) if !map.is_empty() => {
                for (index, (key, item)) in key_order::sorted(map, self.version).into_iter().enumerate() {
                    if index > 0 || !is_inline {
                        self.start_line(indent);
                    }
                    self.entry(key, item, indent);
                }
            }
            Value::String(text) => self.string(text, indent, true),
            Value::Number(any) if self.version == Version::V3 => {
                self.put(&number::in_yaml_v3(any.as_f64().unwrap_or_default()))
            }
            Value::Number(float) if float.is_f64() => self.put(&number::in_yaml(float.as_f64().unwrap_or_default())),
            other => self.put(&other.to_string()),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        let inner = self.inside(indent);
        let is_nested =
            value.as_array().is_some_and(|it| !it.is_empty()) || value.as_object().is_some_and(|it| !it.is_empty());
        if key.len() > SIMPLE_KEY_BYTES || key.contains(is_break) {
            self.put("? ");
            self.key(key, inner, true);
            self.start_line(indent);
            self.put(": ");
            if is_nested {
                self.put(&" ".repeat(inner.saturating_sub(self.column)));
            }
            return self.node(value, inner, true);
        }
        self.key(key, indent, false);
        self.put(":");
        match value {
            Value::Array(_) if is_nested && self.version == Version::V2 => self.node(value, indent, false),
            _ if is_nested => self.node(value, inner, false),
            _ => {
                self.put(" ");
                self.node(value, inner, true);
            }
        }
    }

    fn key(&mut self, key: &str, indent: usize, may_fold: bool) {
        // go-yaml leaves both bare. The first then reads back as a merge, and the second as pasted indentation.
        if key == "<<" || (self.must_read_back && key.starts_with('\u{a0}') && self.is_plain(key)) {
            self.double_quoted(key, indent, false);
        } else {
            self.string(key, indent, may_fold);
        }
    }

    fn is_plain(&self, text: &str) -> bool {
        quoting::style(text, self.version) == Style::Plain
    }

    fn string(&mut self, text: &str, indent: usize, may_fold: bool) {
        let may_fold = may_fold && self.version == Version::V2;
        match quoting::style(text, self.version) {
            Style::Plain if !may_fold || !text.contains(' ') => self.put(text),
            Style::Plain => self.folded(text, indent, may_fold),
            Style::SingleQuoted => {
                self.put("'");
                self.folded(&text.replace('\'', "''"), indent, may_fold);
                self.put("'");
            }
            Style::DoubleQuoted => self.double_quoted(text, indent, may_fold),
            Style::Literal => self.literal(text, indent),
        }
    }

    fn folded(&mut self, text: &str, indent: usize, may_fold: bool) {
        for (at, c) in text.char_indices() {
            if may_fold && self.is_fold_point(text, at) && !text[at + 1..].starts_with(' ') {
                self.start_line(indent);
            } else {
                self.put_in_lines(c, indent);
            }
        }
    }

    /// Whether the first space of a run stands at `at`, inside the text and past the width.
    fn is_fold_point(&self, text: &str, at: usize) -> bool {
        let bytes = text.as_bytes();
        bytes[at] == b' ' && self.column > WIDTH && at > 0 && at + 1 < bytes.len() && bytes[at - 1] != b' '
    }

    fn double_quoted(&mut self, text: &str, indent: usize, may_fold: bool) {
        // go-yaml looks for the byte order mark at the start of the string, whichever character it is at.
        let escapes_all = text.starts_with('\u{feff}');
        self.put("\"");
        for (at, c) in text.char_indices() {
            if escapes_all || !is_printable(c) || is_break(c) || c == '"' || c == '\\' {
                self.put(&escape(c));
            } else if may_fold && self.is_fold_point(text, at) {
                self.start_line(indent);
                if text[at + 1..].starts_with(' ') {
                    self.put("\\");
                }
            } else {
                self.put_in_lines(c, indent);
            }
        }
        self.put("\"");
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.put("|");
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.put(&self.inside(0).to_string());
        }
        match text.strip_suffix(is_break) {
            None => self.put("-"),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.put("+"),
            Some(_) => {}
        }
        // v3 lets a line break at the start of the text end the header, and so loses it.
        if self.version == Version::V2 || !text.starts_with(is_break) {
            self.start_line(0);
        }
        text.chars().for_each(|c| self.put_in_lines(c, indent));
    }

    /// Writes a character of a scalar whose further lines are indented, unless they are empty.
    fn put_in_lines(&mut self, c: char, indent: usize) {
        if self.column == 0 && !self.out.is_empty() && !is_break(c) {
            self.start_line(indent);
        }
        self.out.push(c);
        self.column = if is_break(c) { 0 } else { self.column + 1 };
    }

    fn put(&mut self, text: &str) {
        self.out += text;
        self.column += text.chars().count();
    }

    fn start_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        self.out.extend(std::iter::repeat_n(' ', indent));
        self.column = indent;
    }
}

fn escape(c: char) -> String {
    let letter = match c {
        '\0' => '0',
        '\u{7}' => 'a',
        '\u{8}' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\u{b}' => 'v',
        '\u{c}' => 'f',
        '\r' => 'r',
        '\u{1b}' => 'e',
        '"' | '\\' => c,
        '\u{85}' => 'N',
        '\u{a0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ..='\u{ff}' => return format!("\\x{:02X}", c as u32),
        '\u{100}'..='\u{ffff}' => return format!("\\u{:04X}", c as u32),
        _ => return format!("\\U{:08X}", c as u32),
    };
    format!("\\{letter}")
}
