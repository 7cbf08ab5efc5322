//! Floating-point numbers as Go converts and prints them.

use serde_json::{Number, Value};

/// A whole number becomes an integer, as it does on its way through Go's JSON. `None` if it is not finite.
pub fn from_float(float: f64) -> Option<Value> {
    const EXACT_BELOW: f64 = 9_007_199_254_740_992.0;
    if float.fract() == 0.0 {
        // Past 2^53, Go prints the shortest digits and pads them with zeros.
        let whole = if float.abs() < EXACT_BELOW { Some(float as i64) } else { positional(float).parse().ok() };
        if let Some(whole) = whole {
            return Some(whole.into());
        }
    }
    Number::from_f64(float).map(Value::Number)
}

/// The fewest digits that read back as `float`, in Rust's `{:e}` form. Of two equally near, Go takes the even one.
fn shortest(float: f64) -> String {
    let rounded_up = format!("{float:e}");
    let decimals = rounded_up.find('.').zip(rounded_up.find('e')).map_or(0, |(point, end)| end - point - 1);
    Some(format!("{float:.decimals$e}")).filter(|even| even.parse() == Ok(float)).unwrap_or(rounded_up)
}

/// A mantissa without trailing zeros, and its exponent.
fn parts(scientific: &str) -> (&str, i32) {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let mantissa = if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    (mantissa, exponent.parse().unwrap_or(0))
}

fn without_exponent((mantissa, exponent): (&str, i32)) -> String {
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    match usize::try_from(exponent + 1) {
        Ok(point) if point >= digits.len() => format!("{sign}{digits:0<point$}"),
        Ok(point) if point > 0 => format!("{sign}{}.{}", &digits[..point], &digits[point..]),
        _ => format!("{sign}0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

/// Go's `%g`, given the digits in Rust's `{:e}` form: an exponent is used below 1e-4 and from `10^precision` on.
pub fn general(scientific: &str, precision: i32) -> String {
    match parts(scientific) {
        (mantissa, exponent) if exponent < -4 || exponent >= precision => format!("{mantissa}e{exponent:+03}"),
        parts => without_exponent(parts),
    }
}

/// The fewest digits, and never an exponent.
pub fn positional(float: f64) -> String {
    without_exponent(parts(&shortest(float)))
}

/// As Go's `encoding/json`.
pub fn in_json(float: f64) -> String {
    match float.abs() {
        size if size >= 1e21 => shortest(float).replace('e', "e+"),
        size if size < 1e-6 && size != 0.0 => shortest(float),
        _ => positional(float),
    }
}

/// As go-yaml, after a trip through JSON, which turns what fits 64 unsigned bits into an integer.
pub fn in_yaml(float: f64) -> String {
    let digits = positional(float);
    if digits.parse::<u64>().is_ok() { digits } else { general(&shortest(float), 6) }
}

/// As go-yaml v3 writes a float, so a million is `1e+06`.
pub fn in_yaml_v3(float: f64) -> String {
    general(&shortest(float), 6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn floats_are_spelled_as_go_spells_them() {
        let cases = [
            (0.97, "0.97", "0.97"),
            (-12.5, "-12.5", "-12.5"),
            (0.0001, "0.0001", "0.0001"),
            (0.00001, "0.00001", "1e-05"),
            (1e-7, "1e-7", "1e-07"),
            (1_234_567.5, "1234567.5", "1.2345675e+06"),
            (764_415_669_321_892.0 + 0.25, "764415669321892.2", "7.644156693218922e+14"),
            (1e19, "10000000000000000000", "10000000000000000000"),
            (1e21, "1e+21", "1e+21"),
        ];
        for (float, json, yaml) in cases {
            assert_eq!((in_json(float).as_str(), in_yaml(float).as_str()), (json, yaml));
        }
    }

    #[test]
    fn whole_floats_become_integers_while_they_fit() {
        assert_eq!(from_float(1e3), Some(1000.into()));
        assert_eq!(from_float(-0.0), Some(0.into()));
        assert_eq!(from_float(2f64.powi(60)), Some(1_152_921_504_606_847_000_i64.into()));
        assert_eq!(from_float(1e19), Some(1e19.into()));
        assert_eq!(from_float(f64::INFINITY), None);
    }
}
