//! Resource quantities such as `500m` and `3Gi`.

use serde_json::Value;

/// A quantity as digits and a power of ten, with no trailing zeros, so that equal amounts compare equal.
#[derive(Debug, PartialEq)]
pub struct Quantity {
    digits: i128,
    exponent: i64,
}

impl Quantity {
    /// The amount rounded down. `None` if it is negative or does not fit.
    pub fn whole(&self) -> Option<u64> {
        let scale = 10_i128.checked_pow(u32::try_from(self.exponent.unsigned_abs()).ok()?)?;
        let amount = if self.exponent < 0 { self.digits.div_euclid(scale) } else { self.digits.checked_mul(scale)? };
        u64::try_from(amount).ok()
    }
}

/// `None` for what is no quantity, or has more digits than are worth comparing.
pub fn parse(value: &Value) -> Option<Quantity> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Number(number) => number.to_string(),
        _ => return None,
    };
    let (number, suffix) = split(&text);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (factor, power) = scale(suffix)?;
    let mut digits = format!("{whole}{fraction}").parse::<i128>().ok()?.checked_mul(factor)?;
    let mut exponent = i64::from(power) - i64::try_from(fraction.len()).ok()?;
    while digits != 0 && digits % 10 == 0 {
        digits /= 10;
        exponent += 1;
    }
    Some(Quantity { digits, exponent: if digits == 0 { 0 } else { exponent } })
}

/// Whether the text ends in something that is no unit, like `1GB`.
pub fn has_bad_unit(text: &str) -> bool {
    scale(split(text.trim()).1).is_none()
}

fn split(text: &str) -> (&str, &str) {
    let is_number = |&(at, c): &(usize, char)| c.is_ascii_digit() || c == '.' || (at == 0 && "+-".contains(c));
    text.split_at(text.char_indices().find(|it| !is_number(it)).map_or(text.len(), |(at, _)| at))
}

/// A suffix as a factor and a power of ten.
fn scale(suffix: &str) -> Option<(i128, i32)> {
    if let Some(index) = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].iter().position(|it| *it == suffix) {
        return Some((1 << (10 * (index + 1)), 0));
    }
    let mut decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip((-9..).step_by(3));
    match decimal.find(|(it, _)| *it == suffix) {
        Some((_, power)) => Some((1, power)),
        None => Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        let pairs = json!([
            ["1000m", "1"],
            ["3072Mi", "3Gi"],
            [0.5, "500m"],
            ["1.5Gi", "1536Mi"],
            ["1e3", "1k"],
            [0, "0Gi"],
            ["1E", "1e18"],
            [".5", "+0.50"],
            ["1Ki", 1024],
        ]);
        for pair in pairs.as_array().unwrap() {
            assert!(parse(&pair[0]).is_some(), "{pair}");
            assert_eq!(parse(&pair[0]), parse(&pair[1]), "{pair}");
        }
        assert_ne!(parse(&json!("1G")), parse(&json!("1Gi")));
        assert_ne!(parse(&json!("1m")), parse(&json!("1M")));
    }

    #[test]
    fn a_whole_amount_is_rounded_down_and_never_wraps() {
        let whole = |text| parse(&json!(text)).unwrap().whole();
        assert_eq!(["1Ki", "1500m", "2G"].map(whole), [Some(1024), Some(1), Some(2_000_000_000)]);
        assert_eq!(["-1", "1e30", "1e99"].map(whole), [None; 3]);
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", "1GB", "1.2.3", "é", "1e", "1e99999999999", &"9".repeat(60)] {
            assert_eq!(parse(&json!(text)), None, "{text}");
        }
        assert!(has_bad_unit("1GB") && has_bad_unit("1 Gi") && !has_bad_unit("1Gi"));
    }
}
