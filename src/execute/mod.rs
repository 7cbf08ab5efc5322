//! Carries out a plan, wave by wave.

mod apply;
mod diagnose;
mod outcome;
mod remove;
mod replace;
mod wait;

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

pub use outcome::{Entry, Outcome, Status};
use wait::{Goal, Target};

use crate::cluster::{Cluster, Error, backoff};
use crate::event::{Event, Events};
use crate::health::{self, Health};
use crate::object::{Id, kinds, marks};
use crate::plan::{Action, Apply, Plan, Wave};

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Wait until every object is ready, and every deleted one is gone.
    pub wait: bool,
    /// The limit of each wait.
    pub timeout: Duration,
    pub grace_seconds: Option<u32>,
    /// Go on deleting after a failure.
    pub carry_on: bool,
}

struct Executor<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    options: Options,
    events: &'a Events,
}

/// Nothing is deleted unless every apply, and every wait, has succeeded.
pub async fn run(cluster: &Cluster, plan: &Plan, options: Options, events: &Events) -> Outcome {
    let executor = Executor { cluster, plan, options, events };
    let mut outcome = Outcome::before(plan);
    events.send(Event::Started(plan.changes().count() + plan.deletions().count()));
    let mut unready = Vec::new();
    for (index, wave) in plan.waves.iter().enumerate() {
        let mut barrier = executor.apply_wave(wave, &mut unready, &mut outcome).await;
        if plan.waves.get(index + 1).is_none_or(|next| next.phase != wave.phase) {
            barrier.append(&mut unready);
        } else if !barrier.is_empty() {
            // Such a Job could finish and vanish unseen during this wait.
            let config = |id: &Id| plan.facts.rules.wanted.get(id).map(|desired| &desired.config);
            let expires =
                |it: &mut Target| config(it.id).is_some_and(|it| it["spec"]["ttlSecondsAfterFinished"].is_number());
            barrier.extend(unready.extract_if(.., expires));
        }
        if outcome.problems.is_empty() {
            outcome.problems = executor.wait_for("readiness", barrier).await;
        }
        if !outcome.problems.is_empty() {
            break;
        }
    }
    if outcome.problems.is_empty() {
        executor.remove_all(&mut outcome).await;
    }
    outcome.problems.dedup();
    outcome.problems.extend(plan.failures.iter().cloned());
    outcome
}

impl<'a> Executor<'a> {
    /// Returns what the next wave must wait for. What only the next phase must wait for goes into `unready`.
    async fn apply_wave(
        &self,
        wave: &'a Wave,
        unready: &mut Vec<Target<'a>>,
        outcome: &mut Outcome,
    ) -> Vec<Target<'a>> {
        let mut barrier = Vec::new();
        let start = async |apply: &'a Apply| (apply, self.apply(apply).await);
        let mut results = stream::iter(&wave.applies).map(start).buffer_unordered(self.cluster.concurrency);
        while let Some((apply, result)) = results.next().await {
            let (id, config) = (&apply.desired.id, &apply.desired.config);
            let applied = match result {
                Ok(applied) => applied,
                Err(problem) => {
                    outcome.fail(id, problem, self.cluster.stop_reason());
                    continue;
                }
            };
            if apply.change.action != Action::Unchanged {
                outcome.done(id, applied.action);
                self.events.send(Event::Done(id, applied.action));
            }
            let Some(resource) = applied.resource else { continue };
            let Some(object) = applied.object else {
                // The approved plan counted on it, and it has been deleted since.
                unready.extend((self.options.wait && self.plan.approved).then_some(Target {
                    id,
                    resource,
                    goal: Goal::Ready,
                }));
                continue;
            };
            let is_ready = || health::of(&object) == Health::Ready;
            let holds_up_next_wave = marks::has(config, marks::WAIT_FOR_READY, "true") || (id.is_crd() && !is_ready());
            let target = |goal| Target { id, resource: resource.clone(), goal };
            if config.annotation(marks::WAIT_FOR_PROPERTIES).is_some() {
                barrier.push(target(Goal::Properties(config)));
            }
            let may_be_unready = || !kinds::is_built_in(&id.group) || !object["status"].is_null() || !is_ready();
            if (holds_up_next_wave || self.options.wait) && may_be_unready() && !self.binds_on_first_use(&object).await
            {
                if holds_up_next_wave { &mut barrier } else { &mut *unready }.push(target(Goal::Ready));
            }
        }
        barrier
    }

    /// Repeats a write for as long as a webhook that it needs is not up, within the timeout.
    async fn outlast_webhooks<T>(&self, id: &Id, write: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
        let started = Instant::now();
        let mut attempts = 0;
        loop {
            match write().await {
                Err(error) if error.is_webhook_down() && started.elapsed() < self.options.timeout => {
                    let (why, elapsed) = (error.to_string(), started.elapsed());
                    self.events.send(Event::Waiting { what: "a webhook", pending: &[(id, &why)], total: 1, elapsed });
                    attempts += 1;
                    self.pause(backoff(attempts + 2).min(Duration::from_secs(1))).await?;
                }
                outcome => return outcome,
            }
        }
    }

    async fn pause(&self, duration: Duration) -> Result<(), Error> {
        self.cluster.unless_stopped(sleep(duration)).await.map_err(Error::Stopped)
    }
}
