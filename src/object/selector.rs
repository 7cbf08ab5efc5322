//! Label selectors, in Kubernetes' full syntax.

use std::fmt::{self, Display};
use std::str::FromStr;

use super::Object;

/// Requirements that must all hold. The default has none.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selector {
    text: String,
    requirements: Vec<(String, Test)>,
}

#[derive(Clone, Debug, PartialEq)]
enum Test {
    Present,
    Absent,
    In(Vec<String>),
    NotIn(Vec<String>),
    Above(i64),
    Below(i64),
}

impl Selector {
    pub fn is_empty(&self) -> bool {
        self.requirements.is_empty()
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.requirements.iter().all(|(key, test)| {
            let label = object.label(key);
            let among = |values: &[String]| label.is_some_and(|label| values.iter().any(|value| value == label));
            let number = || label.and_then(|label| label.parse::<i64>().ok());
            match test {
                Test::Present => label.is_some(),
                Test::Absent => label.is_none(),
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Above(bound) => number().is_some_and(|number| number > *bound),
                Test::Below(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let parts = text.split(|c| {
            in_set = c == '(' || (in_set && c != ')');
            c == ',' && !in_set
        });
        let parse = |part: &str| {
            requirement(part.trim()).ok_or_else(|| {
                format!("{part:?} is not a label requirement such as app=web, app!=web, 'tier in (a,b)', app or '!app'")
            })
        };
        Ok(Self { text: text.trim().to_owned(), requirements: parts.map(parse).collect::<Result<_, _>>()? })
    }
}

impl Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

fn requirement(text: &str) -> Option<(String, Test)> {
    let (key, test) = match text.strip_prefix('!') {
        Some(key) => (key.trim_start(), Test::Absent),
        None => {
            let end = text.find(|c: char| c.is_whitespace() || "=!<>".contains(c)).unwrap_or(text.len());
            (&text[..end], test(text[end..].trim_start())?)
        }
    };
    is_label_key(key).then(|| (key.to_owned(), test))
}

fn test(text: &str) -> Option<Test> {
    let value = |text: &str| is_label_value(text.trim()).then(|| text.trim().to_owned());
    let set = |text: &str| -> Option<Vec<String>> {
        text.trim_start().strip_prefix('(')?.strip_suffix(')')?.split(',').map(value).collect()
    };
    let operators = ["==", "!=", "=", ">", "<", "notin", "in"];
    let Some((operator, rest)) = operators.into_iter().find_map(|it| Some((it, text.strip_prefix(it)?))) else {
        return text.is_empty().then_some(Test::Present);
    };
    Some(match operator {
        "!=" => Test::NotIn(vec![value(rest)?]),
        ">" => Test::Above(rest.trim().parse().ok()?),
        "<" => Test::Below(rest.trim().parse().ok()?),
        "notin" => Test::NotIn(set(rest)?),
        "in" => Test::In(set(rest)?),
        _ => Test::In(vec![value(rest)?]),
    })
}

pub fn is_label_value(text: &str) -> bool {
    let edge = |c: char| c.is_ascii_alphanumeric();
    text.is_empty()
        || (text.len() <= 63
            && text.starts_with(edge)
            && text.ends_with(edge)
            && text.chars().all(|c| edge(c) || "-_.".contains(c)))
}

pub fn is_label_key(text: &str) -> bool {
    let is_domain = |prefix: &str| {
        let is_part = |part: &str| {
            !part.is_empty()
                && part.trim_matches('-') == part
                && part.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        };
        prefix.len() <= 253 && prefix.split('.').all(is_part)
    };
    match text.split_once('/') {
        Some((prefix, name)) => is_domain(prefix) && !name.is_empty() && is_label_value(name),
        None => !text.is_empty() && is_label_value(text),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_operator_matches_as_kubernetes_does() {
        let object = Object(json!({"metadata": {"labels": {"app": "web", "example.com/rank": "3", "blank": ""}}}));
        let matches = |text: &str| text.parse::<Selector>().unwrap().matches(&object);
        let fitting = ["", "app", "app=web", "app == web", "app!=db", "none!=db", "!none", "app in (db, web),blank="];
        for text in fitting.into_iter().chain(["none notin (a)", "example.com/rank>2", "example.com/rank < 4"]) {
            assert!(matches(text), "{text}");
        }
        for text in ["none", "!app", "app=db", "app notin (web)", "none in (a)", "app>1", "app=web,none", "none="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_errors() {
        for text in [",", "app=web,", "=web", "app in web", "app in (a", "app=a b", "a/b/c", "app>x", "!app=web", "!"] {
            assert!(text.parse::<Selector>().is_err(), "{text}");
        }
    }
}
