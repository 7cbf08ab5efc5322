//! A plan as a pull-request comment. All text from objects stays inside code fences.

use super::Console;
use super::text::Line;
use crate::problem::Problem;

/// GitHub allows a comment 65,536 characters. The rest is left for what a pipeline adds.
const BUDGET: usize = 60_000;
const PROBLEMS_BUDGET: usize = 8_000;
const OVERVIEW_BUDGET: usize = 20_000;
/// So that one huge object does not push out the others.
const OBJECT_BUDGET: usize = 8_000;
const LINE_CHARACTERS: usize = 300;

/// `headings` and `details` have an entry for each object.
pub fn plan(
    summary: &str,
    headings: Vec<Line>,
    details: Vec<Vec<Line>>,
    errors: &[Problem],
    console: &Console,
) -> String {
    let mut comment = format!("### deploy: {summary}\n");
    comment.extend(console.destination().map(|sentence| fenced(&shortened(&Line::new(' ', sentence)))));
    comment += &fenced(&within(PROBLEMS_BUDGET, console.problem_lines(errors).iter().map(shortened), "lines"));
    // If the list has to be cut, what a reviewer must not miss comes first.
    let weight = |line: &Line| "-±!~+".find(line.sign);
    let mut overview: Vec<&Line> = headings.iter().collect();
    overview.sort_by_key(|line| weight(line));
    comment += &fenced(&within(OVERVIEW_BUDGET, overview.into_iter().map(shortened), "objects"));

    let mut objects: Vec<_> = headings.iter().zip(&details).filter(|(_, lines)| !lines.is_empty()).collect();
    objects.sort_by_key(|(heading, _)| weight(heading));
    let object = |(heading, lines): (&Line, &Vec<Line>)| {
        within(OBJECT_BUDGET, [heading].into_iter().chain(lines).map(shortened), "lines")
    };
    let body = within(BUDGET.saturating_sub(comment.len()), objects.into_iter().map(object), "objects");
    if !body.is_empty() {
        comment += &format!("\n<details><summary>Fields</summary>\n{}\n</details>\n", fenced(&body));
    }
    comment
}

fn shortened(line: &Line) -> String {
    let text = line.render(false);
    match text.trim_end_matches('\n').char_indices().nth(LINE_CHARACTERS) {
        Some((end, _)) => format!("{} ...\n", &text[..end]),
        None => text,
    }
}

/// As many pieces as fit, and a count of the rest.
fn within(budget: usize, mut pieces: impl Iterator<Item = String>, noun: &str) -> String {
    let mut text = String::new();
    while let Some(piece) = pieces.next() {
        if text.len() + piece.len() > budget {
            return format!("{text}  ... and {} more {noun}; `deploy diff` shows all\n", pieces.count() + 1);
        }
        text += &piece;
    }
    text
}

/// The fence is longer than any run of backticks inside, so nothing can close it.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run.max(2) + 1);
    if text.is_empty() { String::new() } else { format!("\n{fence}diff\n{text}{fence}\n") }
}
