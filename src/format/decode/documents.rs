//! YAML or JSON text to documents. No error here quotes the text, since any line may hold a Secret's value.

use std::sync::Arc;

use super::parsed::{Document, SyntaxError};
use super::{json, yaml};
use crate::problem::Problem;

/// Where warnings go. The input is read on a thread of its own.
pub type Warn = Arc<dyn Fn(Problem) + Send + Sync>;

/// Like kubectl, goes by the text: it is a stream of JSON values if it reads as one, else YAML. A file that is named
/// as JSON and starts as JSON has to be JSON, so that a forgotten pair of quotes is not taken for YAML.
pub fn parse(text: &str, name: &str, warn: &Warn) -> Result<Vec<Document>, Problem> {
    if text.trim_start().starts_with(['{', '[']) {
        match json::parse(text) {
            Ok(documents) => return Ok(documents),
            Err(_) if let Some(documents) = separated_json(text) => return Ok(documents),
            Err(error) if name.to_ascii_lowercase().ends_with(".json") && !needs_yaml(text, &error) => {
                return Err(explain(error, text).in_file(name));
            }
            Err(_) => {}
        }
    }
    let stream = yaml::parse(text).map_err(|error| explain(error, text).in_file(name))?;
    for (key, line) in stream.overridden {
        let problem = Problem::new(format!("the key {key:?} is given twice, and the later value replaces the first"));
        warn(problem.at(format!("{name}:{line}")).hint("remove one of them"));
    }
    Ok(stream.documents)
}

/// `show -o json` puts `---` between objects. YAML would misread a few characters and escapes in them.
fn separated_json(text: &str) -> Option<Vec<Document>> {
    let mut documents = Vec::new();
    for (first_line, part) in yaml::parts(text) {
        documents
            .extend(json::parse(part).ok()?.into_iter().map(|it| Document { line: it.line + first_line - 1, ..it }));
    }
    Some(documents)
}

/// YAML may follow a `---`, and the YAML reader goes deeper than the JSON reader.
fn needs_yaml(text: &str, error: &SyntaxError) -> bool {
    error.cause.contains("recursion limit") || line(text, error.line).trim_end() == "---"
}

fn line(text: &str, number: usize) -> &str {
    text.lines().nth(number.saturating_sub(1)).unwrap_or_default()
}

/// Names the usual reason behind an error, where the lines around it show one.
fn explain(error: SyntaxError, text: &str) -> SyntaxError {
    let here = line(text, error.line);
    let nearby = [here, line(text, error.line.saturating_sub(1))];
    let is_conflict_marker = |line: &str| line.starts_with("<<<<<<< ") || line.starts_with(">>>>>>> ");
    let indentation = &here[..here.len() - here.trim_start().len()];
    let hint = if error.hint.is_some() || error.cause.contains("limit") {
        error.hint
    } else if text.lines().any(is_conflict_marker) {
        Some("the file holds the markers of a merge conflict; resolve it")
    } else if nearby.iter().any(|line| line.contains("{{")) {
        Some("`{{ }}` looks like a template that was not rendered; render it first, or quote the value")
    } else if indentation.contains('\t') && !error.cause.contains("JSON") {
        Some("there is a tab in the indentation; indent with spaces")
    } else if nearby.iter().any(|line| line.contains('\u{a0}')) {
        Some("there is a non-breaking space here; replace it with a plain space")
    } else if here.starts_with("```") {
        Some("this is a Markdown code fence; remove it")
    } else if error.cause.contains("JSON") && here.trim_start().starts_with(['/', '#']) {
        Some("JSON has no comments; remove it, or name the file .jsonnet")
    } else {
        None
    };
    SyntaxError { hint, ..error }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::{Config, RngSeed};

    const PIECES: &[&str] = &[
        "hunter2",
        "hunter2",
        " ",
        "  ",
        "\n",
        "\n",
        "\r",
        "\t",
        ": ",
        ":",
        "- ",
        "? ",
        ",",
        "[",
        "]",
        "{",
        "}",
        "'",
        "\"",
        "\\",
        "\\u",
        "\\x",
        "#",
        "&a ",
        "*a",
        "|",
        ">+2",
        "<<",
        "---",
        "...",
        "%TAG ",
        "%YAML 1.1",
        "%C3",
        "!!",
        "!<",
        "é",
        "\u{feff}",
        "\u{2028}",
        "1e999",
        ".inf",
    ];

    proptest! {
        #![proptest_config(Config {
            cases: 20_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn any_text_gives_documents_or_an_error_that_does_not_quote_it(
            pieces in proptest::collection::vec(select(PIECES), 0..12),
            name in select(&["a.yaml", "a.json"][..]),
        ) {
            if let Err(problem) = super::parse(&pieces.concat(), name, &(std::sync::Arc::new(drop) as super::Warn)) {
                let message = problem.to_string();
                prop_assert!(message.contains(&format!("--> {name}:")) && !message.contains("hunter2"), "{}", message);
                // That cause stands for a panic of the parser, of which one is known.
                prop_assert!(!message.contains("starts with `!`") || pieces.contains(&","), "{}", message);
            }
        }
    }
}
