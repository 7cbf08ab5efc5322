//! `%` and `std.format`. Digits come from floating-point arithmetic, as in go-jsonnet, so that rounding agrees.

use jrsonnet_evaluator::{Result, Val, bail, error};

use super::bounds::check_string_size;
use super::to_string::to_string;

/// One `%` directive, such as `%(name)-08.2f`.
struct Directive<'a> {
    key: Option<&'a str>,
    flags: &'a str,
    width: f64,
    precision: Option<f64>,
    conversion: char,
}

pub fn format(mut template: &str, values: &Val) -> Result<String> {
    let count = values.as_arr().map_or(1, |items| items.len());
    let mut used = 0;
    let mut next = || {
        used += 1;
        match values {
            Val::Obj(_) => bail!("format: with an object, each directive needs a key, as in %(name)s"),
            _ if used > count => bail!("format: not enough values; got {count}"),
            Val::Arr(items) => Ok(items.get(used - 1)?.unwrap_or_default()),
            only => Ok(only.clone()),
        }
    };
    let mut out = String::with_capacity(template.len());
    while let Some((before, rest)) = template.split_once('%') {
        out += before;
        template = rest;
        let directive = Directive::parse(&mut template, &mut next)?;
        let text = match (directive.conversion, values, directive.key) {
            ('%', ..) => "%".to_owned(),
            (_, Val::Obj(object), Some(key)) => directive.render(&object.get_or_bail(key.into())?)?,
            _ => directive.render(&next()?)?,
        };
        let padding = if directive.width > 0.0 { pad(" ", directive.width, &text) } else { String::new() };
        out.extend(if directive.has('-') { [text, padding] } else { [padding, text] });
        check_string_size(out.len() as f64)?;
    }
    if used < count && !matches!(values, Val::Obj(_)) {
        bail!("format: too many values; got {count}, expected {used}");
    }
    Ok(out + template)
}

/// What brings `text` to `width` characters.
fn pad(filler: &str, width: f64, text: &str) -> String {
    filler.repeat((width.ceil() as usize).saturating_sub(text.chars().count()))
}

fn take<'a>(text: &mut &'a str, is_wanted: impl Fn(char) -> bool) -> &'a str {
    let (taken, rest) = text.split_at(text.find(|c| !is_wanted(c)).unwrap_or(text.len()));
    *text = rest;
    taken
}

fn skip(text: &mut &str, wanted: &[char]) -> bool {
    text.strip_prefix(wanted).map(|rest| *text = rest).is_some()
}

impl<'a> Directive<'a> {
    /// `next` gives the value for a `*`.
    fn parse(text: &mut &'a str, next: &mut impl FnMut() -> Result<Val>) -> Result<Self> {
        let mut size = |text: &mut &str| {
            let size = match skip(text, &['*']) {
                true => next()?.as_num().ok_or_else(|| error!("format: `*` needs a number"))?,
                false => take(text, |c| c.is_ascii_digit()).parse().unwrap_or(0.0),
            };
            check_string_size(size).map(|()| size)
        };
        let key = skip(text, &['(']).then(|| (take(text, |c| c != ')'), skip(text, &[')'])).0);
        let flags = take(text, |c| "#0- +".contains(c));
        let width = size(text)?;
        let precision = skip(text, &['.']).then(|| size(text)).transpose()?;
        skip(text, &['h', 'l', 'L']);
        let conversion =
            text.chars().next().ok_or_else(|| error!("format: a directive is cut short; write %% for %"))?;
        if !"diuoxXeEfFgGcs%".contains(conversion) {
            bail!("format: a directive has an unknown conversion; write %% for %");
        }
        *text = &text[1..];
        Ok(Self { key, flags, width, precision, conversion })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn render(&self, value: &Val) -> Result<String> {
        match (self.conversion, value) {
            ('s', _) => Ok(to_string(value)?.into_flat().to_string()),
            ('c', Val::Str(text)) if text.into_flat().chars().count() == 1 => Ok(text.to_string()),
            (_, Val::Num(number)) => {
                self.number(number.get()).ok_or_else(|| error!("format: a number or a precision is out of range"))
            }
            (conversion, other) => bail!("format: %{conversion} needs a number, not {}", other.value_type()),
        }
    }

    fn number(&self, value: f64) -> Option<String> {
        let width = if self.has('0') && !self.has('-') { self.width } else { 0.0 };
        let (least_digits, precision) = (self.precision.unwrap_or(0.0), self.precision.unwrap_or(6.0));
        let integer = |is_negative, prefix: &str, digits: String| {
            let sign = self.sign(is_negative);
            let width = (width - (sign.len() + prefix.len()) as f64).max(least_digits);
            format!("{sign}{prefix}{}{digits}", pad("0", width, &digits))
        };
        let exponent = if value == 0.0 { 0.0 } else { (value.abs().ln() / 10f64.ln()).floor() };
        let text = match self.conversion.to_ascii_lowercase() {
            'c' => return (value >= 0.0).then(|| char::from_u32(value as u32)).flatten().map(String::from),
            'o' if self.has('#') && value.abs() >= 1.0 => integer(value < 0.0, "", format!("0{}", digits(value, 8))),
            'o' => integer(value <= -1.0, "", digits(value, 8)),
            'x' => integer(value < 0.0, if self.has('#') { "0x" } else { "" }, digits(value.floor(), 16)),
            'f' => self.fixed(value, width, precision, true)?,
            'e' => self.scientific(value, exponent, width, precision, true)?,
            'g' if exponent < -4.0 || exponent >= precision => {
                self.scientific(value, exponent, width, precision - 1.0, self.has('#'))?
            }
            'g' => self.fixed(value, width, precision - (exponent + 1.0).max(1.0), self.has('#'))?,
            _ => integer(value <= -1.0, "", digits(value, 10)),
        };
        Some(if self.conversion.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text })
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        [(is_negative, "-"), (self.has('+'), "+"), (self.has(' '), " ")].iter().find(|it| it.0).map_or("", |it| it.1)
    }

    fn fixed(&self, value: f64, width: f64, precision: f64, keeps_zeros: bool) -> Option<String> {
        let scale = power(10.0, precision);
        let scaled =
            Some(value.abs() * scale + 0.5).filter(|scaled| precision >= 0.0 && (scaled / scale).is_finite())?;
        let (whole, fraction) = (digits(scaled / scale, 10), scaled.floor() % scale);
        let (sign, has_point) = (self.sign(value < 0.0), precision != 0.0 || self.has('#'));
        let zeros = pad("0", width - precision - f64::from(u8::from(has_point)) - sign.len() as f64, &whole);
        let decimals = digits(fraction, 10);
        let decimals = pad("0", precision, &decimals) + &decimals;
        Some(match (precision == 0.0, keeps_zeros) {
            (true, _) => format!("{sign}{zeros}{whole}{}", if has_point { "." } else { "" }),
            (false, true) => format!("{sign}{zeros}{whole}.{decimals}"),
            (false, false) if fraction > 0.0 => format!("{sign}{zeros}{whole}.{}", decimals.trim_end_matches('0')),
            (false, false) => format!("{sign}{zeros}{whole}"),
        })
    }

    fn scientific(&self, value: f64, exponent: f64, width: f64, precision: f64, keeps_zeros: bool) -> Option<String> {
        // The smallest numbers lie below the smallest power of ten.
        let mantissa =
            if exponent < -323.0 { value * 10.0 / power(10.0, -323.0) } else { value / power(10.0, exponent) };
        let suffix = format!("e{:+03}", exponent as i32);
        Some(self.fixed(mantissa, width - suffix.len() as f64, precision, keeps_zeros)? + &suffix)
    }
}

/// Of the whole part of a number's size.
fn digits(value: f64, radix: u32) -> String {
    let base = f64::from(radix);
    let parts =
        std::iter::successors(Some(value.abs().floor()), |rest| Some((rest / base).floor()).filter(|it| *it > 0.0));
    let reversed: Vec<char> = parts.filter_map(|rest| char::from_digit((rest % base) as u32, radix)).collect();
    reversed.into_iter().rev().collect()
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
