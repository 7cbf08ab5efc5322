//! Functions over strings and numbers, where go-jsonnet has its own results.

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use jrsonnet_evaluator::function::FuncVal;
use jrsonnet_evaluator::{Result, Val, bail, error};

use crate::source::jsonnet::convert::from_json;
use crate::source::jsonnet::library::{parse_json, parse_yaml};
use crate::source::jsonnet::native::{Arguments, check_string_size, native, number};
use crate::source::jsonnet::operators::modulo;
use crate::source::jsonnet::to_string::{quote, to_string};

pub fn functions() -> Vec<FuncVal> {
    vec![
        native("toString(a)", |args| to_string(&args.any(0)?).map(Val::Str)),
        native("format(str, vals)", |args| super::format(&args.string(0)?, &args.any(1)?).map(Val::string)),
        native("mod(a, b)", |args| modulo(&args.any(0)?, &args.any(1)?)),
        native("escapeStringJson(str_)", escape_json),
        native("escapeStringPython(str)", escape_json),
        native("strReplace(str, from, to)", replace),
        native("parseJson(str)", |args| parse_json(&args.string(0)?)),
        native("parseYaml(str)", yaml_value),
        native("base64Decode(str)", |args| Ok(Val::string(lossy(&decode_base64(args)?)))),
        native("base64DecodeBytes(str)", |args| Ok(Val::Arr(decode_base64(args)?.into_iter().map(Val::num).collect()))),
        native("mantissa(x)", |args| number(split_float(args.number(0)?).0)),
        native("exponent(x)", |args| Ok(Val::num(split_float(args.number(0)?).1))),
        native("pow(x, n)", |args| number(power(args.number(0)?, args.number(1)?))),
    ]
}

fn escape_json(args: Arguments) -> Result<Val> {
    let mut out = String::new();
    quote(&mut out, &to_string(&args.any(0)?)?.into_flat());
    check_string_size(out.len() as f64).map(|()| Val::string(out))
}

fn replace(args: Arguments) -> Result<Val> {
    let (text, from, to) = (args.string(0)?, args.string(1)?, args.string(2)?);
    if from.is_empty() {
        bail!("strReplace: from must not be empty");
    }
    check_string_size(text.matches(&*from).count() as f64 * to.len() as f64)?;
    Ok(Val::string(text.replace(&*from, &to)))
}

/// A text with a `---` line is an array of documents, even of one.
fn yaml_value(args: Arguments) -> Result<Val> {
    let text = args.string(0)?;
    let mut documents = parse_yaml(&text)?;
    let is_stream = documents.len() > 1 || text.lines().any(|line| line.starts_with("---"));
    from_json(&if is_stream { documents.into() } else { documents.pop().unwrap_or_default() })
}

/// Go skips line breaks and spare bits. The error does not quote the text, which is often a Secret's.
fn decode_base64(args: Arguments) -> Result<Vec<u8>> {
    let lenient = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
    let decoded =
        GeneralPurpose::new(&base64::alphabet::STANDARD, lenient).decode(args.string(0)?.replace(['\n', '\r'], ""));
    decoded.map_err(|_| error!("the string is not valid base64"))
}

/// Go replaces each byte that is not UTF-8, where Rust replaces each broken sequence.
fn lossy(bytes: &[u8]) -> String {
    let mended = bytes.utf8_chunks().flat_map(|it| it.valid().chars().chain(it.invalid().iter().map(|_| '\u{fffd}')));
    mended.collect()
}

/// A mantissa from 0.5 up to 1, and the power of two that goes with it.
fn split_float(value: f64) -> (f64, i32) {
    const EXPONENT_BITS: u64 = 0x7ff << 52;
    if value == 0.0 {
        return (value, 0);
    }
    let shift = if value.is_normal() { 0 } else { 64 };
    let bits = (value * 2f64.powi(shift)).to_bits();
    (f64::from_bits(bits & !EXPONENT_BITS | 1022 << 52), ((bits & EXPONENT_BITS) >> 52) as i32 - 1022 - shift)
}

/// Go raises to a whole power by repeated squaring, which rounds differently from the C library.
pub fn power(base: f64, exponent: f64) -> f64 {
    if exponent.fract() != 0.0 {
        return if exponent == -0.5 { base.sqrt().recip() } else { base.powf(exponent) };
    }
    let (mut product, mut square, mut rest) = (1.0, base, exponent.abs());
    while rest > 0.0 {
        if rest % 2.0 == 1.0 {
            product *= square;
        }
        (square, rest) = (square * square, (rest / 2.0).floor());
    }
    match product {
        _ if !product.is_normal() => base.powf(exponent),
        _ if exponent < 0.0 => product.recip(),
        _ => product,
    }
}
