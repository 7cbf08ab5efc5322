//! What follows an update that has failed: a rollback under the same lock, or word of how to make one.

use std::sync::Arc;

use super::requests::Work;
use super::{Options, Session};
use crate::event::Event;
use crate::execute::{Outcome, Status};
use crate::history::{Revision, rollback_target};
use crate::plan::rollback::Earlier;
use crate::plan::{Action, Depth, Plan, Purpose, recovery};
use crate::problem::{Problem, Result, some_of};
use crate::state::Lock;

fn not_rolled_back(why: &str) -> Problem {
    Problem::new(format!("the release was not rolled back: {why}"))
}

/// For an update that has recorded no revision, so that there is none to undo.
pub(super) fn explain_if_unchanged(plan: &Plan, outcome: &mut Outcome, options: Options) {
    let is_update = matches!(plan.facts.purpose(), Purpose::Deploy { .. });
    if options.rollback_on_failure && is_update && !plan.has_writes() && !outcome.problems.is_empty() {
        let problem = not_rolled_back("this update changed nothing");
        outcome.problems.push(problem.hint("to go back to an earlier revision, use the rollback command"));
    }
}

impl Session {
    pub(super) async fn recover(&self, plan: &Plan, outcome: &mut Outcome, options: Options, lock: &Lock) {
        let (Some(state), Some(failed)) = (&self.state, outcome.revision) else {
            return explain_if_unchanged(plan, outcome, options);
        };
        let has_deleted = outcome.entries.iter().any(|it| it.action == Action::Delete && it.status != Status::Skipped);
        let last_good = recovery::last_good(&state.history, has_deleted);
        let fallback = last_good.as_ref().ok().and_then(|good| good.first().copied());
        outcome.rollback_target = rollback_target(&state.history.revisions).or(fallback).map(|it| it.number);
        // Whoever sends a signal wants the run to stop, and a run that has lost its lock may not write.
        if !options.rollback_on_failure || self.cluster.stop_reason().is_some() {
            return;
        }
        let good = match last_good {
            Ok(good) => good,
            Err(why) => return outcome.problems.push(not_rolled_back(why)),
        };
        let (to, reason) = (good[0].number, outcome.reason().unwrap_or_default());
        self.events.send(Event::Note(format!("revision {failed} has failed: {reason}")));
        let mut verdict = match self.roll_back(plan, good, reason, options, lock).await {
            Err(failure) => {
                outcome.problems.extend(failure.0);
                not_rolled_back(&format!(
                    "the rollback to revision {to} could not start, so revision {failed} is left as it is"
                ))
            }
            Ok(mut rollback) => {
                let what = match rollback.problems.is_empty() {
                    true => {
                        format!("revision {failed} failed and was rolled back: revision {to} runs again, and is ready")
                    }
                    false => format!(
                        "revision {failed} failed, and so did the rollback to revision {to}: parts of both may be running"
                    ),
                };
                outcome.rollback_target.take_if(|_| rollback.problems.is_empty());
                let further = (!rollback.problems.is_empty()).then(|| {
                    format!("if revision {to} is broken too, name an earlier one that `deploy history` lists")
                });
                outcome.problems.append(&mut rollback.problems);
                outcome.rollback = Some((to, Box::new(rollback)));
                let caveat =
                    "the Secrets that an earlier failed release changed are not restored, unless history holds values";
                Problem {
                    details: (failed != to + 1).then(|| caveat.to_owned()).into_iter().chain(further).collect(),
                    ..Problem::new(what)
                }
            }
        };
        let ran = outcome.entries.iter().filter(|it| it.action == Action::Hook && it.status != Status::Skipped);
        let ran = some_of(ran.map(|entry| &entry.id));
        verdict.details.extend((!ran.is_empty()).then(|| format!("these hooks have run, and are not undone: {ran}")));
        outcome.problems.push(verdict);
    }

    async fn roll_back(
        &self,
        failed: &Plan,
        good: Vec<&Revision>,
        reason: String,
        options: Options,
        lock: &Lock,
    ) -> Result<Outcome> {
        // The failed release may have brought new kinds.
        let mut session = Self::read(self.cluster.clone(), Some(&lock.home.tag), self.events.clone()).await?;
        let request = async {
            let (planning, history) = (session.planning(), session.history()?);
            let releases = planning.contents(history, good).await?;
            let earlier = Earlier { releases, secrets: failed.secrets_before(), reason: Some(reason) };
            planning.go_back(history, &earlier, failed.recovery_policy(), &self.cluster.namespace).await
        };
        let request = session.reading(request).await?;
        let plan = session.plan(&Work::Fixed(Arc::new(request)), Depth::Run).await?;
        session.run_recorded(&plan, options, lock).await
    }
}
