//! Go's regular expressions on the regex crate, whose syntax is nearly the same.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use jrsonnet_evaluator::{IStr, Result, error};
use regex::Regex;

#[derive(Default)]
pub struct Cache(RefCell<HashMap<String, Rc<Regex>>>);

impl Cache {
    pub fn compile(&self, pattern: IStr) -> Result<Rc<Regex>> {
        if let Some(known) = self.0.borrow().get(pattern.as_str()) {
            return Ok(known.clone());
        }
        let regex = Rc::new(Regex::new(&translate(&pattern)).map_err(|cause| {
            // The lines before the last show the translated pattern, which the user did not write.
            let cause = cause.to_string();
            error!("invalid regex: {}", cause.lines().last().unwrap_or_default().trim_start_matches("error: "))
        })?);
        self.0.borrow_mut().insert(pattern.to_string(), regex.clone());
        Ok(regex)
    }
}

/// As Go's `regexp.QuoteMeta`.
pub fn escape(text: &str) -> String {
    text.chars().flat_map(|c| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// In Go, `\d`, `\w`, `\s` and `\b` know only ASCII, classes do not nest, and a brace that is no count is a brace.
fn translate(pattern: &str) -> String {
    let mut out = String::new();
    let mut rest = pattern;
    // Inside a class: where its members start in `out`.
    let mut class: Option<usize> = None;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match (c, class) {
            ('\\', _) => length = escape_sequence(rest, &mut out),
            ('[', None) => {
                length = if rest.starts_with("[^") { 2 } else { 1 };
                out += &rest[..length];
                class = Some(out.len());
            }
            ('[', Some(_)) if rest.starts_with("[:") && rest.contains(":]") => {
                length = rest.find(":]").map_or(1, |end| end + 2);
                out += &rest[..length];
            }
            (']', Some(start)) if out.len() > start => {
                out.push(c);
                class = None;
            }
            ('[' | ']' | '&' | '~', Some(_)) => out.extend(['\\', c]),
            // A dash after a class such as `\w`, or after another dash, makes no range.
            ('-', Some(_)) if out.ends_with(['-', ']']) || rest.starts_with("--") && class == Some(out.len()) => {
                out += r"\-";
            }
            ('{', None) if !starts_with_count(rest) => out += r"\{",
            _ => out.push(c),
        }
        rest = &rest[length..];
    }
    out
}

fn starts_with_count(text: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    text[1..].split_once('}').is_some_and(|(count, _)| {
        let (least, most) = count.split_once(',').unwrap_or((count, ""));
        !least.is_empty() && is_digits(least) && is_digits(most)
    })
}

/// Translates the escape that `text` starts with, and returns its length.
fn escape_sequence(text: &str, out: &mut String) -> usize {
    let Some(c) = text[1..].chars().next() else {
        out.push('\\');
        return 1;
    };
    let octal_length = text[1..].bytes().take(3).take_while(|byte| matches!(byte, b'0'..=b'7')).count();
    *out += match c {
        'd' => "[0-9]",
        'D' => "[^0-9]",
        'w' => "[0-9A-Za-z_]",
        'W' => "[^0-9A-Za-z_]",
        's' => r"[\t\n\f\r ]",
        'S' => r"[^\t\n\f\r ]",
        'b' => r"(?-u:\b)",
        'B' => r"(?-u:\B)",
        '<' => "<",
        '>' => ">",
        'Q' => {
            let quoted = text[2..].split(r"\E").next().unwrap_or_default();
            *out += &regex::escape(quoted);
            return text.len().min(quoted.len() + 4);
        }
        'p' | 'P' | 'x' if text[2..].starts_with('{') => {
            let length = text.find('}').map_or(text.len(), |end| end + 1);
            *out += &text[..length].replace(r"\p{^", r"\P{");
            return length;
        }
        // One digit other than 0 would be a back reference, which neither engine has.
        '0'..='7' if c == '0' || octal_length > 1 => {
            *out += &format!(r"\x{{{:x}}}", u32::from_str_radix(&text[1..=octal_length], 8).unwrap_or_default());
            return 1 + octal_length;
        }
        _ => &text[..1 + c.len_utf8()],
    };
    1 + c.len_utf8()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_what_they_match_in_go() {
        let cases = [
            (r"\d+", "٣4", Some("4")),
            (r"\w+", "éa_1é", Some("a_1")),
            (r"a\sb", "a\u{a0}b", None),
            (r"\bx", "éx", Some("x")),
            (r"[\w-.]+", "a-b.c!", Some("a-b.c")),
            (r"[^\d]+", "1ab2", Some("ab")),
            (r"{{ name }}", "a {{ name }}", Some("{{ name }}")),
            (r"\${x}", "${x}", Some("${x}")),
            (r"a{2}b{1,}c{,2}", "aabbc{,2}", Some("aabbc{,2}")),
            (r"[a[]+", "x[a", Some("[a")),
            (r"[]a]+", "x]a", Some("]a")),
            (r"[a&&b~~]+", "x&a~", Some("&a~")),
            (r"[+--]+", "a+,-", Some("+,-")),
            (r"[[:upper:]]+", "aBC", Some("BC")),
            (r"\Qa.b\E+", "axb a.bb", Some("a.bb")),
            (r"\<a\>\/", "<a>/", Some("<a>/")),
            (r"\101\x{42}\p{Greek}\p{^L}", "ABα1", Some("ABα1")),
            (r"(?i)(?P<x>é)", "É", Some("É")),
        ];
        for (pattern, text, expected) in cases {
            let regex = Cache::default().compile(pattern.into()).unwrap();
            assert_eq!(regex.find(text).map(|found| found.as_str()), expected, "{pattern}");
        }
    }

    #[test]
    fn broken_patterns_are_errors() {
        for pattern in ["(", "[a", "[[:]", r"a\", r"(a)\1", "(?=a)", r"\p{"] {
            assert!(Cache::default().compile(pattern.into()).is_err(), "{pattern}");
        }
    }
}
