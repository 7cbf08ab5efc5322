//! The functions of Go's templates and of Sprig that a name may call.

use serde_json::Value;

#[rustfmt::skip]
pub const NAMES: [&str; 25] = [
    "and", "coalesce", "contains", "default", "empty", "eq", "hasPrefix", "hasSuffix", "index", "kebabcase", "lower",
    "ne", "not", "or", "print", "printf", "replace", "resourceIndex", "sha256sum", "snakecase", "ternary", "trimPrefix",
    "trimSuffix", "trunc", "upper",
];

/// `None` if the arguments do not fit.
pub fn call(name: &str, arguments: &[Value]) -> Option<Value> {
    use Value::String as Text;
    Some(match (name, arguments) {
        ("default", [fallback, given]) => if is_truthy(given) { given } else { fallback }.clone(),
        ("ternary", [yes, no, condition]) => if is_truthy(condition) { yes } else { no }.clone(),
        ("or" | "coalesce", [.., last]) => arguments.iter().find(|it| is_truthy(it)).unwrap_or(last).clone(),
        ("and", [.., last]) => arguments.iter().find(|it| !is_truthy(it)).unwrap_or(last).clone(),
        ("not" | "empty", [value]) => (!is_truthy(value)).into(),
        ("eq", [value, others @ ..]) => others.contains(value).into(),
        ("ne", [a, b]) => (a != b).into(),
        ("index", [value, keys @ ..]) => keys.iter().fold(value, step).clone(),
        ("printf", [Text(format), values @ ..]) => printf(format, values)?.into(),
        ("print", values) => print(values).into(),
        ("snakecase", [Text(text)]) => lower_case_words(text, '_').into(),
        ("kebabcase", [Text(text)]) => lower_case_words(text, '-').into(),
        ("lower", [Text(text)]) => text.to_lowercase().into(),
        ("upper", [Text(text)]) => text.to_uppercase().into(),
        ("contains", [Text(part), Text(text)]) => text.contains(part).into(),
        ("hasPrefix", [Text(part), Text(text)]) => text.starts_with(part).into(),
        ("hasSuffix", [Text(part), Text(text)]) => text.ends_with(part).into(),
        ("trimPrefix", [Text(part), Text(text)]) => text.strip_prefix(part).unwrap_or(text).into(),
        ("trimSuffix", [Text(part), Text(text)]) => text.strip_suffix(part).unwrap_or(text).into(),
        ("replace", [Text(old), Text(new), Text(text)]) => text.replace(old, new).into(),
        ("trunc", [length, Text(text)]) => text.chars().take(length.as_u64()? as usize).collect::<String>().into(),
        ("sha256sum", [Text(text)]) => Text(crate::format::encode::sha256(text)),
        _ => return None,
    })
}

fn step<'a>(value: &'a Value, key: &Value) -> &'a Value {
    key.as_u64().map_or_else(|| &value[key.as_str().unwrap_or_default()], |index| &value[index as usize])
}

/// Go puts a space between two values unless one of them is a string.
fn print(values: &[Value]) -> String {
    let gap = |at: usize| if at > 0 && !values[at - 1].is_string() && !values[at].is_string() { " " } else { "" };
    let text = |value: &Value| if value.is_null() { "<nil>".to_owned() } else { to_text(value) };
    values.iter().enumerate().map(|(at, value)| gap(at).to_owned() + &text(value)).collect()
}

/// Words start where Sprig starts them. Digits end a word, unless a small letter follows them, so `k8s` is `k_8s`.
fn lower_case_words(text: &str, joint: char) -> String {
    let characters: Vec<char> = text.chars().collect();
    let (mut out, mut word_has_digit, mut follows_punctuation) = (String::new(), false, false);
    for (at, &c) in characters.iter().enumerate() {
        let before = at.checked_sub(1).map_or(' ', |at| characters[at]);
        let mut after = characters[at + 1..].iter();
        let starts_word = if c.is_uppercase() {
            before.is_alphanumeric() && (!before.is_uppercase() || after.next().is_some_and(|it| it.is_lowercase()))
        } else {
            let is_first_digit = c.is_numeric() && before.is_alphabetic() && !word_has_digit;
            is_first_digit && after.find(|it| !it.is_numeric()).is_some_and(|it| it.is_lowercase())
        };
        word_has_digit = c.is_numeric() || (word_has_digit && c.is_lowercase());
        // Sprig leaves a run of punctuation as it is, with any dashes in it.
        follows_punctuation = c.is_ascii_punctuation() && (follows_punctuation || !matches!(c, '-' | '_'));
        out.extend(starts_word.then_some(joint));
        match c {
            '-' | '_' if !follows_punctuation => out.push(joint),
            _ if c.is_whitespace() => out.push(joint),
            _ => out.extend(c.to_lowercase()),
        }
    }
    out
}

/// `%s`, `%v` and `%d`, with a width.
fn printf(mut format: &str, values: &[Value]) -> Option<String> {
    let mut out = String::new();
    let mut values = values.iter();
    while let Some((before, rest)) = format.split_once('%') {
        let (width, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
        let text = match rest.chars().next()? {
            '%' => "%".to_owned(),
            's' | 'v' | 'd' => to_text(values.next()?),
            _ => return None,
        };
        let padding = usize::from(format!("0{width}").parse::<u8>().ok()?).saturating_sub(text.chars().count());
        out += &[before, &if width.starts_with('0') { "0" } else { " " }.repeat(padding), &text].concat();
        format = &rest[1..];
    }
    values.next().is_none().then(|| out + format)
}

pub fn is_truthy(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Bool(flag) => *flag,
        Value::Number(number) => number.as_f64() != Some(0.0),
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
    }
}

pub fn to_text(value: &Value) -> String {
    match value {
        Value::Null => "<no value>".to_owned(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
