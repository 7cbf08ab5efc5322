//! What the histories of an environment's releases say of its rollouts: which was the last, and how it is undone.

use std::collections::BTreeSet;

use super::choose::has_failed;
use super::{History, Revision, Status};

/// One release on one cluster.
#[derive(Clone, Copy)]
pub struct Trail<'a> {
    pub history: &'a History,
    /// The last run did not give its lock back, so its command has not succeeded.
    pub is_cut_short: bool,
}

impl Revision {
    /// The rollout that made it, if it is an update.
    fn rollout(&self) -> Option<&str> {
        Some(&self.summary.membership.as_ref().filter(|_| self.summary.rollback_to.is_none())?.rollout)
    }

    /// Orders rollouts. A revision without a sequence has only the second in which it started.
    pub fn sequence(&self) -> u64 {
        let started = || self.summary.started.parse::<jiff::Timestamp>().ok()?.as_millisecond().try_into().ok();
        let own = self.summary.membership.as_ref().map(|it| it.sequence).filter(|sequence| *sequence > 0);
        own.or_else(started).unwrap_or_default()
    }
}

impl<'a> Trail<'a> {
    /// The latest update that no rollback has undone, and that did more than repair the one before it.
    fn in_effect(self) -> Option<&'a Revision> {
        let has_succeeded = |it: &Revision| it.status == Status::Succeeded;
        let mut revisions = &self.history.revisions[..];
        loop {
            let (last, earlier) = revisions.split_last()?;
            let is_repair = || earlier.last().is_some_and(|it| has_succeeded(it) && it.has_content_of(last));
            let is_unfinished = self.is_cut_short && last.number == self.history.newest_number();
            revisions = match last.summary.rollback_to {
                None if has_succeeded(last) && is_repair() => earlier,
                None => return Some(last),
                Some(to) if has_succeeded(last) && !is_unfinished => {
                    // If that was a repair, it may have expired before its original.
                    let is_target = |it: &Revision| it.number == to || (it.number < to && has_succeeded(it));
                    &earlier[..=earlier.iter().rposition(is_target)?]
                }
                Some(_) => earlier,
            };
        }
    }

    /// Whether the release is as `rollout` has made it.
    pub fn is_at(self, rollout: &str) -> bool {
        self.in_effect().and_then(Revision::rollout) == Some(rollout)
    }

    /// The revision that undoes `rollout`, if possible none that was found failing. There is none if that rollout has
    /// not changed the release, or has installed it.
    pub fn before(self, rollout: &str) -> Option<&'a Revision> {
        let (made, revisions) = (self.in_effect().filter(|_| self.is_at(rollout))?, &self.history.revisions);
        let is_earlier = |it: &&Revision| it.number < made.number && it.is_complete() && it.rollout() != Some(rollout);
        let earlier = || revisions.iter().rev().filter(is_earlier);
        earlier().find(|it| !has_failed(revisions, it)).or_else(|| earlier().next())
    }
}

/// The latest rollout that is still to be undone, in whole or in part.
pub fn last<'a>(trails: &[Trail<'a>]) -> Option<&'a str> {
    let in_effect = trails.iter().filter_map(|trail| trail.in_effect());
    let rollouts: BTreeSet<(u64, &str)> = in_effect.filter_map(|it| Some((it.sequence(), it.rollout()?))).collect();
    // What a rollout has installed stays, so it is undone once its other releases have gone back.
    let is_undone = |rollout: &str| {
        let has_left =
            |it: &Trail| !it.is_at(rollout) && it.history.revisions.iter().any(|it| it.rollout() == Some(rollout));
        trails.iter().any(has_left) && trails.iter().all(|trail| trail.before(rollout).is_none())
    };
    rollouts.into_iter().rev().map(|(_, rollout)| rollout).find(|rollout| !is_undone(rollout))
}

/// The rollout that an update finishes, with its size. That is the last one, if the update changes none of the releases
/// that it has succeeded with, and as many as it has left to do. Each trail comes with whether the update changes it.
pub fn resumed<'a>(trails: &[(Trail<'a>, bool)]) -> Option<(&'a str, usize)> {
    let rollout = last(&Vec::from_iter(trails.iter().map(|(trail, _)| *trail)))?;
    let latest = trails.iter().filter_map(|(trail, changes)| Some((trail.history.revisions.last()?, *changes)));
    let made: Vec<(&Revision, bool)> = latest.filter(|(revision, _)| revision.rollout() == Some(rollout)).collect();
    let size = made.first()?.0.summary.membership.as_ref()?.size;
    let done = || made.iter().filter(|(revision, _)| revision.status == Status::Succeeded);
    let changing = trails.iter().filter(|(_, changes)| *changes).count();
    (done().all(|(_, changes)| !changes) && done().count() + changing == size).then_some((rollout, size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::history::{Home, Membership, Summary};

    /// `a` is an update of the rollout of that letter, and `>2` a rollback to 2. After either, `!` says that it failed.
    /// `b=` only repairs the revision before it, and `b?` finds that one failing.
    fn history(spec: &str) -> History {
        let revision = |(word, number): (&str, u64)| {
            let status = if word.ends_with('!') { Status::Failed } else { Status::Succeeded };
            let digest = Some((number - u64::from(word.ends_with('='))).to_string());
            let found_failing = word.ends_with('?').then(|| number - 1);
            let word = word.trim_end_matches(['!', '=', '?']);
            let sequence = word.as_bytes()[0].into();
            let membership = Some(Membership { rollout: word.to_owned(), sequence, size: 2, ..Membership::default() });
            let rollback_to = word.strip_prefix('>').map(|to| to.parse().unwrap());
            let summary = Summary { membership, rollback_to, digest, found_failing, ..Summary::default() };
            Revision { number, status, summary, finished: None, secrets: Vec::new() }
        };
        let home = Home { tag: String::new(), namespace: String::new() };
        History { home, revisions: spec.split_whitespace().zip(1..).map(revision).collect(), forbidden: None }
    }

    /// The last rollout, and the revision that each release goes back to, or 0.
    fn undo(specs: [&str; 2], is_cut_short: bool) -> Option<(String, [u64; 2])> {
        let histories = specs.map(history);
        let trails = histories.each_ref().map(|history| Trail { history, is_cut_short });
        let rollout = last(&trails)?;
        Some((rollout.to_owned(), trails.map(|trail| trail.before(rollout).map_or(0, |it| it.number))))
    }

    #[test]
    fn an_update_that_does_just_what_the_last_rollout_left_undone_is_part_of_it() {
        for (specs, changes, is_resumed) in [
            (["a b", "a"], [false, true], true),
            (["a b", "a b!"], [false, true], true),
            (["a b", "a b! >1"], [false, true], true),
            (["a b!", "a"], [true, true], true),
            (["a b", "a b!"], [true, true], false),
            (["a b", "a b"], [false, true], false),
        ] {
            let histories = specs.map(history);
            let trails = histories.iter().map(|history| Trail { history, is_cut_short: false });
            assert_eq!(resumed(&Vec::from_iter(trails.zip(changes))), is_resumed.then_some(("b", 2)), "{specs:?}");
        }
    }

    #[test]
    fn only_the_releases_that_the_last_rollout_changed_go_back_and_each_only_once() {
        for (specs, rollout, targets) in [
            (["a b", "a c"], "c", [0, 1]),
            (["a b c", "a b c"], "c", [2, 2]),
            (["a b c", "a b c >2"], "c", [2, 0]),
            (["a b c >2!", "a b c >2"], "c", [2, 0]),
            (["a b c >2! >2", "a b c >2"], "b", [1, 1]),
            (["a b c! >2", "a c"], "c", [0, 1]),
            (["a b! c! c", "a"], "c", [1, 0]),
            (["a b >1 c", "a"], "c", [3, 0]),
            (["a b >1 c >3", "a"], "a", [0, 0]),
            (["a b", "c"], "c", [0, 0]),
            (["a b c=", "a b"], "b", [1, 1]),
            (["a b c?", "a"], "c", [1, 0]),
            (["a b c >2", "c"], "b", [1, 0]),
        ] {
            assert_eq!(undo(specs, false), Some((rollout.to_owned(), targets)), "{specs:?}");
        }
        assert_eq!(undo(["", ""], false), None);
        assert_eq!(undo(["a b c >2", "a b"], true), Some(("c".to_owned(), [2, 0])));
    }
}
