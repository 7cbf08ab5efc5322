//! What follows an update that has failed: a rollback under the same lock, or word of how to make one.

use std::sync::Arc;

use super::requests::Work;
use super::{RunOptions, Session};
use crate::cluster::Stop;
use crate::event::Event;
use crate::history::{Revision, rollback_target};
use crate::object::Id;
use crate::plan::delete::Code;
use crate::plan::rollback::Earlier;
use crate::plan::{Action, Depth, Plan, Purpose, Request, recovery};
use crate::problem::{Problem, Result, some_of};
use crate::run::execute::{Outcome, Status};
use crate::run::state::Lock;

fn not_rolled_back(why: &str) -> Problem {
    Problem::new(format!("the release was not rolled back: {why}")).code("not-rolled-back")
}

/// For an update that has recorded no revision, so that there is none to undo.
pub(super) fn explain_if_unchanged(plan: &Plan, outcome: &mut Outcome, options: RunOptions) {
    let is_update = matches!(plan.facts.purpose(), Purpose::Deploy { .. });
    if options.rollback_on_failure && is_update && !plan.has_writes() && !outcome.problems.is_empty() {
        let problem = not_rolled_back("this update changed nothing");
        outcome.problems.push(problem.hint("to go back to an earlier revision, use the rollback command"));
    }
}

impl Session {
    pub(super) async fn recover(&self, plan: &Plan, outcome: &mut Outcome, options: RunOptions, lock: &Lock) {
        let (Some(state), Some(failed)) = (&self.state, outcome.revision) else {
            return explain_if_unchanged(plan, outcome, options);
        };
        let has_deleted = outcome.entries.iter().any(|it| it.action == Action::Delete && it.status != Status::Skipped);
        let has_only_spared = outcome.problems.iter().all(|it| it.code == Some(Code::Unread.name()));
        let was_applied = has_deleted || has_only_spared;
        let last_good = recovery::last_good(&state.history, was_applied);
        let fallback = last_good.as_ref().ok().and_then(|good| good.first().copied());
        let target = rollback_target(&state.history.revisions).or(fallback);
        outcome.rollback_target = target.filter(|_| !has_only_spared).map(|it| it.number);
        match self.cluster.stop_reason() {
            _ if !options.rollback_on_failure => return,
            // Whoever sends a signal wants the run to stop.
            Some(Stop::Interrupted) => return,
            Some(Stop::LockLost) => {
                let why = "this run has lost the tag's lock, since the cluster did not answer or another run took it";
                return outcome.problems.push(not_rolled_back(why));
            }
            None => {}
        }
        let reached = |id: &Id| outcome.entries.iter().any(|it| it.id == *id && it.status != Status::Skipped);
        let returns = plan.returns(|id| reached(id) && !was_applied);
        let good = match last_good {
            Ok(good) => good,
            Err(why) => {
                let returned = Box::pin(self.hand_back(&returns, true, options)).await;
                let verdict = match returns.is_empty() || !returned.problems.is_empty() {
                    true => not_rolled_back(why),
                    false => Problem::new(
                        "the release has no earlier revision: what it took over from other tags is back as it was, \
                         and its other objects are left for inspection",
                    )
                    .code("not-rolled-back"),
                };
                return outcome.problems.extend(returned.problems.into_iter().chain([verdict]));
            }
        };
        let (to, reason) = (good[0].number, outcome.reason(self.events.mask()).unwrap_or_default());
        self.events.send(Event::Note(format!("revision {failed} has failed: {reason}")));
        // They go first, since they may name what the rollback deletes, and are awaited last, since they may need it.
        let returned = Box::pin(self.hand_back(&returns, false, options)).await;
        let mut verdict = match self.roll_back(plan, good, reason, options, lock).await {
            Err(failure) => {
                outcome.problems.extend(returned.problems);
                outcome.problems.extend(failure.0);
                not_rolled_back(&format!(
                    "the rollback to revision {to} could not start, so revision {failed} is left as it is"
                ))
            }
            Ok(mut rollback) => {
                rollback.absorb(returned);
                if rollback.problems.is_empty() {
                    rollback.absorb(Box::pin(self.hand_back(&returns, true, options)).await);
                }
                let code = if rollback.problems.is_empty() { "rolled-back" } else { "rollback-failed" };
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
                Problem { details: Vec::from_iter(further), ..Problem::new(what).code(code) }
            }
        };
        let ran = outcome.entries.iter().filter(|it| it.action == Action::Hook && it.status != Status::Skipped);
        let ran = some_of(ran.map(|entry| &entry.id));
        verdict.details.extend((!ran.is_empty()).then(|| format!("these hooks have run, and are not undone: {ran}")));
        outcome.problems.push(verdict);
    }

    /// Gives objects that the failed release took over back to their tags, whose histories have them already.
    async fn hand_back(&self, returns: &[Request], waits: bool, options: RunOptions) -> Outcome {
        let (session, mut all) = (Self { state: None, shared: None, ..self.clone() }, Outcome::default());
        for mut request in returns.iter().cloned() {
            request.policy.wait = waits;
            let work = Work::Fixed(Arc::new(request));
            match async { session.run_unrecorded(&session.plan(&work, Depth::Run).await?, options).await }.await {
                Ok(outcome) => all.absorb(outcome),
                Err(failure) => all.problems.extend(failure.0),
            }
        }
        all
    }

    async fn roll_back(
        &self,
        failed: &Plan,
        good: Vec<&Revision>,
        reason: String,
        options: RunOptions,
        lock: &Lock,
    ) -> Result<Outcome> {
        // The failed release may have brought new kinds.
        let mut session = Self::read(self.cluster.clone(), Some(&lock.home.tag), self.events.clone()).await?;
        let request = async {
            let (planning, history) = (session.planning(), session.history()?);
            let releases = planning.contents(history, good).await?;
            let (secrets, written) = (failed.secrets_before(), failed.secrets_written());
            let earlier = Earlier { releases, secrets, written, reason: Some(reason) };
            planning.go_back(history, &earlier, failed.recovery_policy(), &self.cluster.namespace).await
        };
        let mut request = session.reading(request).await?;
        failed.take_tokens_back(&mut request);
        let plan = session.plan(&Work::Fixed(Arc::new(request)), Depth::Run).await?;
        session.run_recorded(&plan, options, lock).await
    }
}
