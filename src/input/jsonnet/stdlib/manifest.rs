//! `std.manifestJsonEx` and `std.manifestYamlDoc`, byte for byte as in go-jsonnet.

use std::sync::LazyLock;

use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::{IStr, Result, Val, bail};
use regex::Regex;

use crate::format::encode::number::positional;
use crate::input::jsonnet::bounds::{check_string_size, deeper};
use crate::input::jsonnet::native::native;
use crate::input::jsonnet::to_string::quote;

pub fn functions() -> Vec<FuncVal> {
    vec![
        native("manifestJson(value)", |args| Json::manifest(&args.any(0)?, "    ", "\n", ": ")),
        native("manifestJsonMinified(value)", |args| Json::manifest(&args.any(0)?, "", "", ":")),
        native("manifestJsonEx(value, indent, newline?, key_val_sep?)", |args| {
            let or = |index, default: &str| if args.is_given(index) { args.string(index) } else { Ok(default.into()) };
            Json::manifest(&args.any(0)?, &args.string(1)?, &or(2, "\n")?, &or(3, ": ")?)
        }),
        native("manifestYamlDoc(value, indent_array_in_object?, quote_keys?)", |args| {
            let mut yaml =
                Yaml { out: String::new(), indents_arrays: args.flag(1, false)?, quotes_keys: args.flag(2, true)? };
            yaml.value(&args.any(0)?, 0, 0)?;
            Ok(Val::string(yaml.out))
        }),
    ]
}

/// The elements of an array, or the visible fields of an object with their names.
fn members(value: &Val) -> Result<Vec<(Option<IStr>, Val)>> {
    match value {
        Val::Arr(items) => items.iter().map(|item| Ok((None, item?))).collect(),
        Val::Obj(object) => object.iter().map(|(name, item)| Ok((Some(name), item?))).collect(),
        _ => Ok(Vec::new()),
    }
}

/// Unlike `std.toString`, these two functions print a number with the fewest digits.
fn scalar(value: &Val) -> Result<String> {
    match value {
        Val::Bool(flag) => Ok(flag.to_string()),
        Val::Num(number) => Ok(positional(number.get())),
        Val::Null => Ok("null".to_owned()),
        other => bail!("a {} cannot be manifested", other.value_type()),
    }
}

struct Json<'a> {
    out: String,
    indent: &'a str,
    newline: &'a str,
    separator: &'a str,
}

impl<'a> Json<'a> {
    fn manifest(value: &Val, indent: &'a str, newline: &'a str, separator: &'a str) -> Result<Val> {
        let mut json = Self { out: String::new(), indent, newline, separator };
        json.value(value, 0)?;
        Ok(Val::string(json.out))
    }

    fn value(&mut self, value: &Val, depth: usize) -> Result<()> {
        check_string_size(self.out.len() as f64)?;
        let [open, close] = match value {
            Val::Arr(_) => ["[", "]"],
            Val::Obj(_) => ["{", "}"],
            Val::Str(text) => return self.string(&text.into_flat()),
            other => return scalar(other).map(|text| self.out += &text),
        };
        self.out.extend([open, self.newline]);
        for (index, (name, item)) in members(value)?.into_iter().enumerate() {
            if index > 0 {
                self.out.extend([",", self.newline]);
            }
            self.out.extend(std::iter::repeat_n(self.indent, depth + 1));
            if let Some(name) = name {
                self.string(&name)?;
                self.out += self.separator;
            }
            self.value(&item, deeper(depth)?)?;
        }
        self.out += self.newline;
        self.out.extend(std::iter::repeat_n(self.indent, depth).chain([close]));
        Ok(())
    }

    fn string(&mut self, text: &str) -> Result<()> {
        let quoted = serde_json::Value::from(text).to_string();
        match text.is_ascii() {
            true => self.out += &quoted,
            false => self.out += &quoted.replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029"),
        }
        check_string_size(self.out.len() as f64)
    }
}

struct Yaml {
    out: String,
    indents_arrays: bool,
    quotes_keys: bool,
}

impl Yaml {
    fn value(&mut self, value: &Val, indent: usize, depth: usize) -> Result<()> {
        check_string_size(self.out.len() as f64)?;
        match value {
            Val::Str(text) => self.string(&text.into_flat(), indent),
            Val::Arr(items) if items.is_empty() => self.out += "[]",
            Val::Obj(object) if object.is_empty() => self.out += "{}",
            Val::Arr(_) | Val::Obj(_) => {
                for (index, (name, item)) in members(value)?.into_iter().enumerate() {
                    if index > 0 {
                        self.new_line(indent);
                    }
                    self.member(name.as_deref(), &item, indent, deeper(depth)?)?;
                }
            }
            other => self.out += &scalar(other)?,
        }
        Ok(())
    }

    fn member(&mut self, name: Option<&str>, item: &Val, indent: usize, depth: usize) -> Result<()> {
        match name {
            Some(name) if self.quotes_keys || !is_bare_key(name) => quote(&mut self.out, name),
            Some(name) => self.out += name,
            None => {}
        }
        self.out.push(if name.is_some() { ':' } else { '-' });
        let (starts_line, inner) = match item {
            Val::Arr(items) if !items.is_empty() && name.is_some() && !self.indents_arrays => (true, indent),
            Val::Arr(items) if !items.is_empty() => (true, indent + 2),
            Val::Obj(object) if !object.is_empty() => (name.is_some(), indent + 2),
            _ => (false, indent),
        };
        if starts_line {
            self.new_line(inner);
        } else {
            self.out.push(' ');
        }
        self.value(item, inner, depth)
    }

    fn string(&mut self, text: &str, indent: usize) {
        let Some(lines) = text.strip_suffix('\n') else { return quote(&mut self.out, text) };
        self.out.push('|');
        for line in lines.split('\n') {
            self.new_line(indent + 2);
            self.out += line;
        }
    }

    fn new_line(&mut self, indent: usize) {
        self.out.push('\n');
        self.out.extend(std::iter::repeat_n(' ', indent));
    }
}

fn is_bare_key(key: &str) -> bool {
    static NEEDS_QUOTES: LazyLock<Regex> = LazyLock::new(|| {
        let word = r"(?i:|true|false|yes|no|on|off|y|n|null|nan|\.nan|-?\.inf|-?inf|-?infinity|-|---)";
        let (date, binary) = (r"[0-9]*-[0-9]*-[0-9]*", r"-?0b[01_]+");
        Regex::new(&format!(r"[^\w./-]|[^\x00-\x7f]|0x[0-9a-fA-F_]|^(?:{word}|{date}|{binary})$"))
            .expect("a valid regex")
    });
    // Go's numbers may have an underscore between two digits.
    let is_digit = |at: usize| key.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let is_number = key.match_indices('_').all(|(at, _)| at > 0 && is_digit(at - 1) && is_digit(at + 1))
        && key.replace('_', "").parse().is_ok_and(f64::is_finite);
    !is_number && !NEEDS_QUOTES.is_match(key)
}
