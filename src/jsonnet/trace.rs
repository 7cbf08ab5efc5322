//! A jsonnet error for people: the cause, the source line and a short trace.

use jrsonnet_evaluator::analyze::DiagLevel;
use jrsonnet_evaluator::error::ErrorKind;
use jrsonnet_evaluator::{Error, Span};

use super::imports::{Imports, Unit, UnitContent};
use super::{rewrite, syntax};
use crate::decode::text::line_at;
use crate::limits::{RECURSION, TAIL_RECURSION};
use crate::problem::Problem;

const CALLERS_SHOWN: usize = 6;
/// Of a longer line, only the part around the error is shown.
const EXCERPT_WIDTH: usize = 120;

/// A position in code as it was written.
struct Place<'a> {
    unit: &'a Unit,
    code: &'a str,
    line: usize,
    /// In characters, from 0.
    column: usize,
}

impl<'a> Place<'a> {
    fn new(unit: &'a Unit, offset: usize) -> Option<Self> {
        let UnitContent::Code(code) = &unit.content else { return None };
        let before = code.get(..offset)?;
        let column = before.chars().rev().take_while(|c| *c != '\n').count();
        Some(Self { unit, code, line: line_at(code.as_bytes(), offset), column })
    }

    fn of_span(unit: &'a Unit, span: &Span) -> Option<Self> {
        let UnitContent::Code(code) = &unit.content else { return None };
        Self::new(unit, rewrite::plan(code).ok()?.original_offset(span.1 as usize))
    }

    fn label(&self) -> String {
        format!("{}:{}:{}", self.unit.name, self.line, self.column + 1)
    }

    fn excerpt(&self, is_masked: bool) -> String {
        let code = if is_masked { &syntax::mask_literals(self.code) } else { self.code };
        let skipped = if self.column < EXCERPT_WIDTH { 0 } else { self.column - EXCERPT_WIDTH / 2 };
        let line = code.lines().nth(self.line - 1).unwrap_or_default().chars().skip(skipped).take(EXCERPT_WIDTH);
        let line: String = line.map(|c| if c.is_control() { ' ' } else { c }).collect();
        let number = self.line.to_string();
        format!("{number} | {line}\n{} | {}^", " ".repeat(number.len()), " ".repeat(self.column - skipped))
    }
}

/// `input` names what was being evaluated, and `path` the part of its value.
pub fn explain(error: &Error, imports: &Imports, input: &str, path: &str) -> Problem {
    let units = imports.units();
    let (mut problem, own_span) = describe(error.error());
    let mut spans: Vec<&Span> = own_span.into_iter().collect();
    spans.extend(error.trace().0.iter().filter_map(|frame| frame.location.as_ref()));
    let of_span = |span: &Span| Place::of_span(units.get(Imports::index(span.0.source_path())?)?, span);
    let syntax_error = imports.syntax_error.take().and_then(|(index, offset)| Place::new(&units[index], offset));
    let mut places: Vec<Place> = Vec::new();
    // Finding a place reads its file again, so stop at what is shown.
    for place in syntax_error.into_iter().chain(spans.into_iter().take(256).filter_map(of_span)) {
        let is_known = places.iter().any(|known| known.line == place.line && std::ptr::eq(known.unit, place.unit));
        if !is_known && !place.unit.name.starts_with("internal:") {
            places.push(place);
        }
        if places.len() > CALLERS_SHOWN {
            break;
        }
    }
    let whole = if path == "$" { input.to_owned() } else { format!("{input}, at {path}") };
    let Some((first, callers)) = places.split_first() else { return problem.at(whole) };
    if first.unit.is_data && matches!(error.error(), ErrorKind::StaticAnalysisError(_)) {
        // The usual cause is plain text, and the name that is not defined would be that text.
        problem = Problem::new("this is not valid jsonnet, or uses a name that is not defined")
            .hint("for plain text, use importstr, or --ext-str and its relatives");
    }
    problem = problem.at(first.label());
    if !first.unit.is_data {
        problem = problem.detail(first.excerpt(units.iter().any(|unit| mentions_secrets(unit))));
    }
    for caller in callers {
        problem = problem.detail(format!("from {}", caller.label()));
    }
    if whole == first.unit.name { problem } else { problem.detail(format!("while evaluating {whole}")) }
}

/// Any literal of a program that makes Secrets may end up in one.
fn mentions_secrets(unit: &Unit) -> bool {
    let mentions = |text: &str| {
        let text = text.to_ascii_lowercase();
        ["secret", "password", "credential"].iter().any(|word| text.contains(word))
    };
    mentions(&unit.name) || matches!(&unit.content, UnitContent::Code(code) if mentions(code))
}

fn describe(kind: &ErrorKind) -> (Problem, Option<&Span>) {
    let problem = match kind {
        ErrorKind::ImportSyntaxError { error, .. } => {
            let message = error.message.split(['"', ':']).next().unwrap_or_default().trim_end();
            return (Problem::new(format!("syntax error: {message}")), Some(&error.location));
        }
        ErrorKind::StaticAnalysisError(found) => match found.iter().find(|it| matches!(it.level, DiagLevel::Error)) {
            Some(first) => return (sentence_and_hint(&first.message), first.span.as_ref()),
            None => Problem::new(kind),
        },
        ErrorKind::RuntimeError(message) => Problem::new(message),
        ErrorKind::AssertionFailed(message) if message.as_str() == "null" => Problem::new("assertion failed"),
        ErrorKind::AssertionFailed(message) => Problem::new(format!("assertion failed: {message}")),
        ErrorKind::StackOverflow => Problem::new(format!(
            "recursion is deeper than the limit of {RECURSION} levels ({TAIL_RECURSION} with tailstrict)"
        ))
        .hint("look for a function or a field that refers to itself without end"),
        ErrorKind::UndefinedExternalVariable(name) => Problem::new(kind).hint(format!("set it with -V {name}=VALUE")),
        ErrorKind::FunctionParameterNotBoundInCall(name, signature) => {
            Problem::new(format!("the argument {name} is missing in a call of function{signature}"))
                .hint(format!("a top-level function gets it from -A {name}=VALUE"))
        }
        ErrorKind::ImportCallbackError(message) if message.starts_with("cannot find") => {
            Problem::new(message).hint("add the library's directory with -J")
        }
        ErrorKind::ImportBadFileUtf8(_) => Problem::new("the imported file is not valid UTF-8").hint("use importbin"),
        _ => sentence_and_hint(&kind.to_string()),
    };
    (problem, None)
}

/// jrsonnet puts its suggestions on a second line.
fn sentence_and_hint(message: &str) -> Problem {
    match message.split_once("\nThere ") {
        Some((what, hint)) => Problem::new(what).hint(format!("there {hint}")),
        None => Problem::new(message),
    }
}
