//! What the YAML and JSON parsers return.

use serde_json::Value;

use crate::problem::Problem;

#[derive(Debug, PartialEq)]
pub struct Document {
    pub value: Value,
    pub line: usize,
}

#[derive(Debug)]
pub struct SyntaxError {
    pub cause: String,
    pub line: usize,
    pub hint: Option<&'static str>,
}

impl SyntaxError {
    pub fn new(cause: impl ToString, line: usize) -> Self {
        Self { cause: cause.to_string(), line, hint: None }
    }

    pub fn in_file(self, name: &str) -> Problem {
        Problem { hint: self.hint.map(str::to_owned), ..Problem::new(self.cause).at(format!("{name}:{}", self.line)) }
    }
}
