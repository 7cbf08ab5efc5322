//! A tag's history and status.

use serde_json::{Value, json};

use super::outcome::Format;
use super::story::LINE_CHARACTERS;
use super::text::{escape_control, inert, shortened, table};
use super::{Console, JSON_VERSION, identify};
use crate::health::{Health, Standing, story};
use crate::history::{History, Revision};
use crate::problem::Result;

pub fn print_history(history: &History, format: Format, console: &Console) -> Result<()> {
    if format == Format::Json {
        let revisions: Vec<Value> = history.revisions.iter().map(revision_json).collect();
        let document = json!({"version": JSON_VERSION, "revisions": revisions});
        return console.print(&console.json_of_release(document, &[]));
    }
    if history.revisions.is_empty() {
        return console.print(&format!("tag {:?} has no history\n", history.home.tag));
    }
    let row = |revision @ Revision { number, status, summary, .. }: &Revision| {
        let notes = [
            summary.rollback_to.map(|to| format!("rollback to {to}")),
            summary.baseline.then(|| "baseline".to_owned()),
            summary.partial.then(|| "partial".to_owned()),
            revision.reason().map(str::to_owned),
        ];
        let commit = summary.commit.iter().flat_map(|commit| commit.chars().take(10)).collect();
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        [
            number.to_string(),
            status.to_string(),
            summary.started.clone(),
            summary.who.clone(),
            commit,
            summary.objects.to_string(),
            notes,
        ]
    };
    let header = ["REVISION", "STATUS", "STARTED", "BY", "COMMIT", "OBJECTS", "NOTES"].map(str::to_owned);
    console.print(&table(&[header].into_iter().chain(history.revisions.iter().map(row)).collect::<Vec<_>>()))
}

fn revision_json(revision @ Revision { number, status, summary, finished, .. }: &Revision) -> Value {
    json!({
        "revision": number,
        "status": status,
        "started": summary.started,
        "finished": finished,
        "who": summary.who,
        "commit": summary.commit,
        "objects": summary.objects,
        "partial": summary.partial,
        "baseline": summary.baseline,
        "rollbackFrom": summary.rollback_from,
        "rollbackTo": summary.rollback_to,
        "reason": revision.reason(),
        "secretValues": summary.secret_values,
    })
}

/// `holder` is who holds the tag's lock.
pub fn print_status(
    history: &History,
    holder: Option<&str>,
    standings: &[Standing],
    format: Format,
    console: &Console,
) -> Result<()> {
    let state = |standing: &Standing| match &standing.health {
        Some(Health::Ready) => ("Ready", String::new()),
        Some(Health::Pending(why)) => ("InProgress", console.scrub(why)),
        Some(Health::Failed(why)) => ("Failed", console.scrub(why)),
        None => ("Missing", "the latest release has it, and the cluster does not".to_owned()),
    };
    let details = |standing: &Standing| {
        let lines = story::lines(standing.health.as_ref().map_or("", Health::why), &standing.facts, usize::MAX);
        lines.iter().map(|line| inert(&shortened(line, LINE_CHARACTERS))).collect::<Vec<_>>()
    };
    let ready = standings.iter().filter(|standing| standing.health == Some(Health::Ready)).count();
    let drifted = standings.iter().filter(|standing| standing.has_drifted).count();
    let differing = standings.iter().filter(|standing| standing.differs_from.is_some()).count();
    let (tag, latest) = (&history.home.tag, history.revisions.last());
    if format == Format::Json {
        let object = |standing: &Standing| {
            let (mut object, (status, reason)) = (identify(&standing.id, &standing.api_version), state(standing));
            (object["status"], object["reason"]) = (json!(status), json!(reason));
            (object["ready"], object["drifted"]) = (json!(status == "Ready"), json!(standing.has_drifted));
            object["details"] = json!(details(standing));
            object["differsFromRelease"] = json!(standing.differs_from.is_some());
            object
        };
        let document = json!({
            "version": JSON_VERSION,
            "revision": latest.map(revision_json),
            "lockedBy": holder,
            "summary": {"objects": standings.len(), "ready": ready, "drifted": drifted, "differsFromRelease": differing},
            "objects": standings.iter().map(object).collect::<Vec<_>>(),
        });
        return console.print(&console.json_of_release(document, &[]));
    }
    let row = |standing: &Standing| {
        let (status, reason) = state(standing);
        let differs = standing.differs_from.map(|number| format!("differs from revision {number}"));
        let reason = differs.into_iter().chain(Some(reason).filter(|it| !it.is_empty())).collect::<Vec<_>>().join("; ");
        [
            standing.id.to_string(),
            status.to_owned(),
            if standing.has_drifted { "yes" } else { "no" }.to_owned(),
            inert(&reason),
        ]
    };
    let header = ["OBJECT", "STATUS", "DRIFTED", "REASON"].map(str::to_owned);
    let mut text = format!("tag {tag:?}: {ready} of {} ready, {drifted} drifted", standings.len());
    text.extend((differing > 0).then(|| format!(", {differing} changed outside a release")));
    text.extend(latest.map(|revision| format!("; revision {} is {}", revision.number, revision.status)));
    text.extend(holder.map(|holder| format!("; locked by {}", escape_control(holder, false))));
    let rows: Vec<_> = [header].into_iter().chain(standings.iter().map(row)).collect();
    let explain = |standing: &Standing| {
        let lines: String = details(standing).iter().map(|line| format!("  {line}\n")).collect();
        (!lines.is_empty()).then(|| format!("{}\n{lines}\n", inert(&standing.id.to_string())))
    };
    let stories: String = standings.iter().filter_map(explain).collect();
    console.print(&if standings.is_empty() {
        format!("{text}\n")
    } else {
        format!("{}\n{stories}{text}\n", table(&rows))
    })
}
