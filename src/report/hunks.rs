//! Differences as lines, each under its field path.

use std::time::Duration;

use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use super::text::Line;
use crate::format::encode;
use crate::object::merge::{Difference, Step};

const CONTEXT_LINES: usize = 3;
/// After this long, the search for the shortest diff settles for a longer one.
const SEARCH_TIME: Duration = Duration::from_secs(2);

pub fn path(steps: &[Step]) -> String {
    steps.iter().map(Step::to_string).collect::<String>().trim_start_matches('.').to_owned()
}

/// Each difference comes with what to say after its path.
pub fn lines<'a, 'n>(differences: impl Iterator<Item = (&'a Difference, &'n str)>) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut last_heading = None;
    for (difference, note) in differences {
        let (heading, [before, after]) = sides(difference);
        let heading = heading + note;
        if !heading.is_empty() && last_heading.as_ref() != Some(&heading) {
            lines.push(Line::new(' ', format!("  {heading}")));
        }
        let indent = if heading.is_empty() { "  " } else { "    " };
        last_heading = Some(heading);
        compare(&before, &after, indent, &mut lines);
    }
    lines
}

/// The path to print, and the text on each side of it.
fn sides(difference: &Difference) -> (String, [String; 2]) {
    let Difference { path: steps, before, after } = difference;
    let both =
        |spell: &dyn Fn(&Value) -> String| [before, after].map(|side| side.as_ref().map(spell).unwrap_or_default());
    let is_text = |side: &Option<Value>| side.as_ref().is_none_or(Value::is_string);
    let has_lines =
        |side: &Option<Value>| side.as_ref().and_then(Value::as_str).is_some_and(|text| text.contains('\n'));
    match steps.split_last() {
        _ if is_text(before)
            && is_text(after)
            && (has_lines(before) || has_lines(after))
            && before.is_some() == after.is_some() =>
        {
            (path(steps), both(&|text| with_visible_end(text.as_str().unwrap_or_default(), before, after)))
        }
        // The name of a long list at the top level would be cut off with the lines that are the same.
        Some((Step::Field(_), [])) if [before, after].iter().all(|side| side.as_ref().is_some_and(Value::is_array)) => {
            (path(steps), both(&encode::yaml))
        }
        Some((Step::Field(key), parents)) => (path(parents), both(&|value| encode::yaml(&json!({key: value})))),
        Some((Step::Entry(_), parents)) => (path(parents), both(&|value| encode::yaml(&json!([value])))),
        _ => (path(steps), both(&encode::yaml)),
    }
}

/// Ends `text` with a newline, and says so if that alone could otherwise hide a change.
fn with_visible_end(text: &str, before: &Option<Value>, after: &Option<Value>) -> String {
    let ends_line =
        |side: &Option<Value>| side.as_ref().and_then(Value::as_str).is_some_and(|text| text.ends_with('\n'));
    match (text.ends_with('\n'), ends_line(before) == ends_line(after)) {
        (true, _) => text.to_owned(),
        (false, true) => format!("{text}\n"),
        (false, false) => format!("{text}\n\\ no newline at the end\n"),
    }
}

fn compare(before: &str, after: &str, indent: &str, lines: &mut Vec<Line>) {
    // Split by hand, since a lone carriage return must not count as the end of a line.
    let [before, after] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let diff = TextDiff::configure().timeout(SEARCH_TIME).diff_slices(&before, &after);
    for (index, group) in diff.grouped_ops(CONTEXT_LINES).iter().enumerate() {
        if index > 0 {
            lines.push(Line::new(' ', format!("{indent}...")));
        }
        for change in group.iter().flat_map(|operation| diff.iter_inline_changes(operation)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            let mut line = Line::new(sign, indent);
            line.pieces
                .extend(change.iter_strings_lossy().map(|(is_marked, text)| (is_marked, text.replace('\n', ""))));
            lines.push(line);
        }
    }
}
