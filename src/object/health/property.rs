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
    Field(String),
    Index(usize),
    /// `[?(@.type=="Ready")]`
    Where(Vec<Step<'a>>, &'a str),
}

impl<'a> Property<'a> {
    pub fn parse(pair: &'a str) -> Option<Self> {
        let (steps, expected) = path(pair)?;
        Some(Self { steps, expected: expected.trim() })
    }

    pub fn holds(&self, object: &Value) -> bool {
        leads_to(&self.steps, object, self.expected)
    }

    /// Null if the path leads nowhere.
    pub(super) fn value_in<'v>(&self, object: &'v Value) -> &'v Value {
        follow(&self.steps, object).unwrap_or(&Value::Null)
    }
}

fn leads_to(steps: &[Step], start: &Value, expected: &str) -> bool {
    follow(steps, start).is_some_and(|value| reads_as(value, expected))
}

fn follow<'v>(steps: &[Step], start: &'v Value) -> Option<&'v Value> {
    steps.iter().try_fold(start, |value, step| match step {
        Step::Field(name) => value.get(name),
        Step::Index(index) => value.get(index),
        Step::Where(steps, expected) => items(value).iter().find(|item| leads_to(steps, item, expected)),
    })
}

/// The steps before an `=`, and the text after it.
fn path(mut rest: &str) -> Option<(Vec<Step<'_>>, &str)> {
    let mut steps = Vec::new();
    loop {
        if let Some(after) = rest.strip_prefix('=') {
            return (!steps.is_empty()).then_some((steps, after));
        }
        let step;
        (step, rest) = match rest.strip_prefix('[') {
            Some(inner) => inner.split_once(']').and_then(|(inner, rest)| Some((bracket(inner)?, rest)))?,
            None => {
                let field = rest.strip_prefix('.')?;
                let is_escaped = |at: usize| field[..at].ends_with('\\');
                let (end, _) = field.match_indices(['.', '[', '=']).find(|(at, _)| !is_escaped(*at))?;
                let (name, rest) = field.split_at(end);
                (Some(name.trim()).filter(|name| !name.is_empty()).map(key)?, rest)
            }
        };
        steps.push(step);
    }
}

fn bracket(inner: &str) -> Option<Step<'_>> {
    let quotes = ['"', '\''];
    if let Some(test) = inner.strip_prefix("?(@") {
        let (steps, rest) = path(test.strip_suffix(')')?)?;
        return Some(Step::Where(steps, rest.strip_prefix('=')?.trim().trim_matches(quotes)));
    }
    if inner.starts_with(quotes) { Some(key(inner.trim_matches(quotes))) } else { inner.parse().ok().map(Step::Index) }
}

/// As in kubectl's JSONPath, a backslash makes the next character part of the key.
fn key(name: &str) -> Step<'static> {
    Step::Field(name.replace('\\', ""))
}

fn reads_as(value: &Value, expected: &str) -> bool {
    match value {
        Value::String(text) => text == expected,
        _ => serde_json::from_str::<Value>(expected).is_ok_and(|expected| expected == *value),
    }
}
