//! Picks revisions: the one to roll back to, and those that retention lets go.

use std::collections::HashSet;

use super::{Retention, Revision, Status};

/// The newest complete revision before the current one that was not rolled back from.
pub fn rollback_target(revisions: &[Revision]) -> Option<&Revision> {
    let (current, earlier) = revisions.split_last()?;
    let mut left: HashSet<u64> = revisions.iter().filter_map(|revision| revision.summary.rollback_from).collect();
    left.insert(current.number);
    // A rollback that succeeded is its target under a new number, so leaving one is leaving both.
    for revision in revisions.iter().rev().filter(|revision| revision.status == Status::Succeeded) {
        if left.contains(&revision.number) {
            left.extend(revision.summary.rollback_to);
        }
    }
    earlier.iter().rev().find(|revision| revision.is_complete() && !left.contains(&revision.number))
}

/// The revisions that describe the tag today, the newest first: the latest complete one, and all since.
pub fn back_to_complete(revisions: &[Revision]) -> impl Iterator<Item = &Revision> {
    revisions[revisions.iter().rposition(Revision::is_complete).unwrap_or(0)..].iter().rev()
}

/// `revisions` are the oldest first.
pub fn expired(revisions: &[Revision], retention: Retention) -> Vec<&Revision> {
    let latest_complete = revisions.iter().rfind(|revision| revision.is_complete()).map(|revision| revision.number);
    // The newest carries the count, and tells the next run whether this one succeeded.
    let newest = revisions.last().map(|revision| revision.number);
    let beyond = |statuses: &'static [Status], keep: Option<usize>| {
        revisions
            .iter()
            .rev()
            .filter(move |revision| statuses.contains(&revision.status))
            .skip(keep.unwrap_or(usize::MAX))
    };
    beyond(&[Status::Succeeded], retention.succeeded)
        .chain(beyond(&[Status::Failed, Status::Abandoned], retention.failed))
        .filter(|revision| ![latest_complete, newest].contains(&Some(revision.number)))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::Summary;

    /// `S`ucceeded, `P`artial, `F`ailed, `A`bandoned, `I`n progress or `U`nreadable; `S3>2` rolled back from 3 to 2.
    fn history(spec: &str) -> Vec<Revision> {
        let revision = |(word, number): (&str, u64)| {
            let status = match &word[..1] {
                "S" | "P" => Status::Succeeded,
                "F" => Status::Failed,
                "A" => Status::Abandoned,
                "I" => Status::InProgress,
                _ => Status::Unreadable,
            };
            let (rollback_from, rollback_to) =
                word[1..].split_once('>').map_or((None, None), |(from, to)| (from.parse().ok(), to.parse().ok()));
            let summary = Summary { partial: word == "P", rollback_from, rollback_to, ..Summary::default() };
            Revision { number, status, summary, finished: None, secrets: Vec::new() }
        };
        spec.split_whitespace().zip(1..).map(revision).collect()
    }

    #[test]
    fn a_rollback_goes_to_the_last_good_release_and_keeps_walking_back() {
        for (spec, target) in [
            ("", None),
            ("S", None),
            ("S S S", Some(2)),
            ("S S F A", Some(2)),
            ("S P U S", Some(1)),
            ("S S S S3>2", Some(1)),
            ("S S S F3>2", Some(2)),
            ("S S S S3>2 S4>1", None),
            ("S S S S3>2 S", Some(4)),
        ] {
            assert_eq!(rollback_target(&history(spec)).map(|it| it.number), target, "{spec}");
        }
    }

    #[test]
    fn retention_counts_failures_apart_and_spares_what_is_needed() {
        let gone = |spec, succeeded, failed| {
            let mut numbers: Vec<u64> =
                expired(&history(spec), Retention { succeeded, failed }).iter().map(|it| it.number).collect();
            numbers.sort_unstable();
            numbers
        };
        assert_eq!(gone("S F S A S F S", Some(2), Some(1)), [1, 2, 3, 4]);
        assert_eq!(gone("S S U I P P F", Some(0), Some(0)), [1, 5, 6]);
        assert_eq!(gone("S F S F S", None, None), [0; 0]);
    }
}
