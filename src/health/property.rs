//! The `.json.path=value` pairs of `kots.io/wait-for-properties`.

use serde_json::Value;

use crate::object::items;

#[derive(Debug, PartialEq)]
pub struct Property<'a> {
    steps: Vec<Step<'a>>,
    expected: &'a str,
}

#[derive(Debug, PartialEq)]
enum Step<'a> {
    Field(&'a str),
    Index(usize),
    /// `[?(@.type=="Ready")]`
    Where(&'a str, &'a str),
}

impl<'a> Property<'a> {
    pub fn parse(pair: &'a str) -> Option<Self> {
        let mut steps = Vec::new();
        let mut rest = pair;
        loop {
            if let Some(expected) = rest.strip_prefix('=') {
                return (!steps.is_empty()).then_some(Self { steps, expected: expected.trim() });
            }
            let step;
            (step, rest) = match rest.strip_prefix('[') {
                Some(inner) => inner.split_once(']').and_then(|(inner, rest)| Some((bracket(inner)?, rest)))?,
                None => {
                    let field = rest.strip_prefix('.')?;
                    let (name, rest) = field.split_at(field.find(['.', '[', '='])?);
                    (Some(name.trim()).filter(|name| !name.is_empty()).map(Step::Field)?, rest)
                }
            };
            steps.push(step);
        }
    }

    pub fn holds(&self, object: &Value) -> bool {
        let found = self.steps.iter().try_fold(object, |value, step| match *step {
            Step::Field(name) => value.get(name),
            Step::Index(index) => value.get(index),
            Step::Where(field, expected) => items(value).iter().find(|item| reads_as(&item[field], expected)),
        });
        found.is_some_and(|value| reads_as(value, self.expected))
    }
}

fn bracket(inner: &str) -> Option<Step<'_>> {
    let quotes = ['"', '\''];
    if let Some(test) = inner.strip_prefix("?(@.") {
        let (field, expected) = test.strip_suffix(')')?.split_once("==")?;
        return Some(Step::Where(field.trim(), expected.trim().trim_matches(quotes)));
    }
    if inner.starts_with(quotes) {
        Some(Step::Field(inner.trim_matches(quotes)))
    } else {
        inner.parse().ok().map(Step::Index)
    }
}

fn reads_as(value: &Value, expected: &str) -> bool {
    match value {
        Value::String(text) => text == expected,
        _ => serde_json::from_str::<Value>(expected).is_ok_and(|expected| expected == *value),
    }
}
