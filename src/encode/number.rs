//! Floating-point numbers as Go converts and prints them.

use serde_json::{Number, Value};

/// A whole number becomes an integer, as it does on its way through Go's JSON. `None` if it is not finite.
pub fn from_float(float: f64) -> Option<Value> {
    const EXACT_BELOW: f64 = 9_007_199_254_740_992.0;
    if float.fract() == 0.0 {
        // Past 2^53, Go prints the shortest digits and pads them with zeros, and so does Rust.
        let whole = if float.abs() < EXACT_BELOW { Some(float as i64) } else { float.to_string().parse().ok() };
        if let Some(whole) = whole {
            return Some(whole.into());
        }
    }
    Number::from_f64(float).map(Value::Number)
}

/// Go's `%g`, given the digits in Rust's `{:e}` form: an exponent is used below 1e-4 and from `10^precision` on.
pub fn general(scientific: &str, precision: i32) -> String {
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((scientific, "0"));
    let exponent: i32 = exponent.parse().unwrap_or(0);
    let mantissa = if mantissa.contains('.') { mantissa.trim_end_matches('0').trim_end_matches('.') } else { mantissa };
    if exponent < -4 || exponent >= precision {
        return format!("{mantissa}e{exponent:+03}");
    }
    let sign = if mantissa.starts_with('-') { "-" } else { "" };
    let digits = mantissa.replace(['-', '.'], "");
    match usize::try_from(exponent + 1) {
        Ok(point) if point >= digits.len() => format!("{sign}{digits:0<point$}"),
        Ok(point) if point > 0 => format!("{sign}{}.{}", &digits[..point], &digits[point..]),
        _ => format!("{sign}0.{}{digits}", "0".repeat(exponent.unsigned_abs() as usize - 1)),
    }
}

/// As Go's `encoding/json`.
pub fn in_json(float: f64) -> String {
    match float.abs() {
        size if size >= 1e21 => format!("{float:e}").replace('e', "e+"),
        size if size < 1e-6 && size != 0.0 => format!("{float:e}"),
        _ => float.to_string(),
    }
}

/// As go-yaml, after a trip through JSON, which turns what fits 64 unsigned bits into an integer.
pub fn in_yaml(float: f64) -> String {
    let digits = float.to_string();
    if digits.parse::<u64>().is_ok() { digits } else { general(&format!("{float:e}"), 6) }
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
