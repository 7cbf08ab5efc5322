//! What a run did, and what it did not.

use serde_json::{Value, json};

use super::text::Line;
use super::{Console, JSON_VERSION, Tally, identify, sign};
use crate::execute::{Entry, Outcome, Status};
use crate::plan::Action;
use crate::problem::Result;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Beyond this many, what was not done is only counted.
const LISTED: usize = 50;

/// In text, each finished write has been printed as it happened.
pub fn print(outcome: &Outcome, format: Format, console: &Console) -> Result<()> {
    if format == Format::Json {
        let mut document = json(outcome);
        document["version"] = json!(JSON_VERSION);
        if let Some((to, rollback)) = &outcome.rollback {
            document["rollback"] = json(rollback);
            document["rollback"]["to"] = json!(to);
        }
        return console.print(&console.json_of_release(document, &outcome.problems));
    }
    let mut all = text(outcome, "", console);
    all.extend(
        outcome
            .rollback
            .as_ref()
            .map(|(to, rollback)| text(rollback, &format!("rollback to revision {to}: "), console)),
    );
    console.print(&all)
}

fn with_status(outcome: &Outcome, status: Status) -> impl Iterator<Item = &Entry> {
    outcome.entries.iter().filter(move |entry| entry.status == status)
}

/// What was done, and how many entries failed and were skipped.
fn counts(outcome: &Outcome) -> (Tally, usize, usize) {
    let tally = Tally::of(with_status(outcome, Status::Done).map(|entry| entry.action), outcome.unchanged);
    (tally, with_status(outcome, Status::Failed).count(), with_status(outcome, Status::Skipped).count())
}

fn json(outcome: &Outcome) -> Value {
    let (tally, failed, skipped) = counts(outcome);
    let mut summary = tally.json();
    (summary["failed"], summary["skipped"]) = (json!(failed), json!(skipped));
    let changes: Vec<Value> =
        outcome.entries.iter().filter(|entry| entry.action != Action::Unchanged).map(entry_json).collect();
    json!({"summary": summary, "changes": changes, "revision": outcome.revision})
}

/// `label` goes before the line that sums it up.
fn text(outcome: &Outcome, label: &str, console: &Console) -> String {
    let ((tally, failed, skipped), with_status) = (counts(outcome), |status| with_status(outcome, status));
    let spared = with_status(Status::Done)
        .filter_map(|it| Some(Line::new('!', format!("{}  spared: {}", it.id, it.reason.as_ref()?.text))));
    let failures = with_status(Status::Failed).map(|entry| Line::new('✗', format!("{}  failed", entry.id)));
    let undone = with_status(Status::Skipped).take(LISTED);
    let undone = undone.map(|entry| Line::new(' ', format!("{}  not {}", entry.id, past(entry.action))));
    let mut text: String =
        spared.chain(failures).chain(undone).map(|line| line.render(console.colours_stdout())).collect();
    text += if outcome.entries.is_empty() || (text.is_empty() && !label.is_empty()) { "" } else { "\n" };
    text += label;
    text += &tally.sentence(true);
    text.extend(
        [(failed, "failed"), (skipped, "not attempted")]
            .iter()
            .filter(|it| it.0 > 0)
            .map(|(count, word)| format!(", {count} {word}")),
    );
    text.extend(outcome.revision.map(|number| format!(" (revision {number})")));
    text + "\n"
}

pub(super) fn done_line(id: &crate::object::Id, action: Action) -> Line {
    Line::new(sign(action), format!("{id}  {}", past(action)))
}

fn past(action: Action) -> &'static str {
    super::ACTIONS[action as usize].3
}

fn entry_json(entry: &Entry) -> Value {
    let mut change = identify(&entry.id, &entry.api_version);
    (change["action"], change["status"]) = (json!(entry.action), json!(entry.status));
    if let Some(moment) = entry.moment {
        change["hook"] = json!(moment);
    }
    if let Some(reason) = &entry.reason {
        change["reason"] = json!(reason.text);
    }
    change
}
