//! Values as text, as go-jsonnet's `std.toString` spells them.

use std::fmt::Write;

use jrsonnet_evaluator::val::StrValue;
use jrsonnet_evaluator::{Result, Val, bail};

use super::bounds::{check_string_size, deeper};
use crate::format::encode::number;

pub fn to_string(value: &Val) -> Result<StrValue> {
    if let Val::Str(text) = value {
        return Ok(text.clone());
    }
    let mut out = String::new();
    write(&mut out, value, 0)?;
    Ok(out.into())
}

/// Whole numbers in full, and others with 17 digits: 0.97 is `0.96999999999999997`.
pub fn spell_number(value: f64) -> String {
    if value.fract() == 0.0 { format!("{value:.0}") } else { number::general(&format!("{value:.16e}"), 17) }
}

pub fn quote(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\u{8}' => *out += "\\b",
            '\u{c}' => *out += "\\f",
            '\n' => *out += "\\n",
            '\r' => *out += "\\r",
            '\t' => *out += "\\t",
            _ if c.is_control() => _ = write!(out, "\\u{:04x}", c as u32),
            _ => out.push(c),
        }
    }
    out.push('"');
}

fn write(out: &mut String, value: &Val, depth: usize) -> Result<()> {
    check_string_size(out.len() as f64)?;
    match value {
        Val::Null => *out += "null",
        Val::Bool(flag) => *out += if *flag { "true" } else { "false" },
        Val::Num(value) => *out += &spell_number(value.get()),
        Val::Str(text) => quote(out, &text.into_flat()),
        Val::Arr(items) => {
            *out += if items.is_empty() { "[ " } else { "[" };
            for (index, item) in items.iter().enumerate() {
                *out += if index > 0 { ", " } else { "" };
                write(out, &item?, deeper(depth)?)?;
            }
            out.push(']');
        }
        Val::Obj(object) => {
            object.run_assertions()?;
            let fields = object.fields();
            *out += if fields.is_empty() { "{ " } else { "{" };
            for (index, field) in fields.into_iter().enumerate() {
                *out += if index > 0 { ", " } else { "" };
                quote(out, &field);
                *out += ": ";
                write(out, &object.get_or_bail(field)?, deeper(depth)?)?;
            }
            out.push('}');
        }
        Val::Func(_) => bail!("a function cannot be turned into a string"),
    }
    Ok(())
}
