//! Runs a job under its tag's lock, and records it as a revision.

use std::borrow::Cow;
use std::collections::HashSet;
use std::env;
use std::time::Instant;

use super::{Depth, Job, Purpose, Session};
use crate::cluster::Error;
use crate::execute::{self, Outcome};
use crate::merge;
use crate::object::{Id, Object};
use crate::plan::{Action, Plan, Role, change};
use crate::problem::{Failure, Problem, Result};
use crate::release::{Content, History, Lock, Retention, State, Status, Summary, Unavailable};

#[derive(Clone, Copy)]
pub struct Settings {
    pub execute: execute::Options,
    pub require_lock: bool,
    pub retention: Retention,
}

impl Session<'_> {
    /// An error means that none of the job's objects was touched.
    pub async fn carry_out(&mut self, job: &Job, settings: Settings) -> Result<Outcome> {
        if settings.require_lock && self.state.is_none() {
            return Err(Problem::new("--require-lock needs --gc-tag, since the lock is the tag's").into());
        }
        let plan = self.plan(job, Depth::Run).await?;
        let Some(state) = &self.state else { return self.execute(job, &plan, settings).await };
        // While another run is at work, what was read means nothing, refusals included.
        if !state.is_claimed() {
            self.admit(&plan)?;
            let has_history_to_see_to = match job.purpose {
                Purpose::Remove => job.ends_history && (state.lease.is_some() || !state.history.revisions.is_empty()),
                _ => state.history.is_unsettled(),
            };
            if !plan.has_writes() && !has_history_to_see_to {
                return self.execute(job, &plan, settings).await;
            }
        }
        let lock = match Lock::acquire(&self.cluster, state, &self.who(), settings.execute.timeout, self.events).await?
        {
            Ok(lock) => lock,
            Err(why) => return self.without_lock(job, &plan, settings, why).await,
        };
        let outcome = self.with_lock(job, plan, settings, &lock).await;
        let is_uninstalled = outcome.as_ref().is_ok_and(|outcome| is_all_gone(job, outcome));
        let released =
            if is_uninstalled { lock.remove(&self.cluster).await } else { lock.release(&self.cluster).await };
        if let Err(error) = released {
            self.events.warn(error.during("the tag's lock was not released, and will expire by itself"));
        }
        outcome
    }

    fn admit(&self, plan: &Plan) -> Result<()> {
        plan.warnings.iter().for_each(|warning| self.events.warn(warning.clone()));
        Failure::check(plan.refusals.clone())
    }

    async fn execute(&self, job: &Job, plan: &Plan, settings: Settings) -> Result<Outcome> {
        self.admit(plan)?;
        let started = Instant::now();
        let mut outcome = execute::run(&self.cluster, plan, settings.execute, self.events).await;
        // Controllers and finalizers may bring objects back, or free ones that were in use.
        let mut searches_again = !job.purpose.deploys() && settings.execute.wait && !plan.removals.is_empty();
        while searches_again && outcome.problems.is_empty() {
            match self.plan(job, Depth::Run).await {
                Err(failure) => outcome.problems = failure.0,
                Ok(plan) if plan.removals.is_empty() => searches_again = false,
                Ok(plan) if started.elapsed() > settings.execute.timeout => {
                    let left = crate::problem::some_of(plan.removals.iter().flatten().map(|candidate| &candidate.id));
                    outcome
                        .problems
                        .push(Problem::new(format!("the timeout has passed, and something keeps creating {left}")));
                }
                Ok(plan) => outcome.absorb(execute::run(&self.cluster, &plan, settings.execute, self.events).await),
            }
        }
        Ok(outcome)
    }

    async fn with_lock(&mut self, job: &Job, mut plan: Plan, settings: Settings, lock: &Lock) -> Result<Outcome> {
        if !lock.was_undisturbed {
            drop(plan);
            *self = Session::open(self.cluster.clone(), Some(&lock.home.tag), self.events).await?;
            plan = self.plan(job, Depth::Run).await?;
        }
        self.admit(&plan)?;
        let mut history = self.begin(job, &plan, lock, settings).await?;
        let deletes_home = plan.removals.iter().flatten().any(|it| it.id == Id::of_namespace(&lock.home.namespace));
        if deletes_home {
            lock.expect_deletion();
        }
        let mut outcome = self.execute(job, &plan, settings).await?;
        if let Some(history) = &mut history {
            match self.finish(job, history, &mut outcome, settings).await {
                Err(error) if !deletes_home => {
                    self.events.warn(error.during("the tag's history could not be brought up to date"))
                }
                _ => {}
            }
        }
        Ok(outcome)
    }

    async fn without_lock(&self, job: &Job, plan: &Plan, settings: Settings, why: Unavailable) -> Result<Outcome> {
        let Some(state) = &self.state else { return self.execute(job, plan, settings).await };
        let namespace = Id::of_namespace(&state.home.namespace);
        let creates_home = plan.changes().any(|it| it.desired.id == namespace && it.change.action == Action::Create);
        let lacking = if creates_home { "a lock" } else { "a lock or history" };
        let what = format!("tag {:?} runs without {lacking}", state.home.tag);
        let problem = match why {
            Unavailable::Forbidden(error) => error.during(what),
            Unavailable::NoNamespace => Problem::new(format!("{what}: {namespace} does not exist")),
        };
        self.tolerate(problem, settings)?;
        let mut outcome = self.execute(job, plan, settings).await?;
        if creates_home && self.cluster.gate.reason().is_none() {
            // Without this, the first release could not be rolled back to.
            if let Err(Failure(problems)) = self.record_late(job, plan, &mut outcome, settings, state).await {
                problems.into_iter().for_each(|problem| self.events.warn(problem));
            }
        }
        Ok(outcome)
    }

    async fn record_late(
        &self,
        job: &Job,
        plan: &Plan,
        outcome: &mut Outcome,
        settings: Settings,
        state: &State,
    ) -> Result<()> {
        let Ok(lock) = Lock::acquire(&self.cluster, state, &self.who(), settings.execute.timeout, self.events).await?
        else {
            return Ok(());
        };
        let record = async {
            // If another run has been here meanwhile, its revision is the newer one.
            if lock.was_undisturbed {
                let mut history = state.history.clone();
                self.record(job, plan, &mut history, &lock).await?;
                self.finish(job, &mut history, outcome, settings).await?;
            }
            Ok(())
        };
        let recorded: Result<(), Error> = record.await;
        let released = lock.release(&self.cluster).await;
        Ok(recorded.and(released).map_err(|error| error.during("the release could not be recorded"))?)
    }

    /// Lock and history are extras, unless the user requires them.
    fn tolerate(&self, problem: Problem, settings: Settings) -> Result<()> {
        if settings.require_lock {
            return Err(problem
                .hint("see to that, choose another --state-namespace, or leave out --require-lock")
                .into());
        }
        self.events.warn(problem);
        Ok(())
    }

    /// Opens a revision if the run is a release. `None` if the account may not keep a history.
    async fn begin(&self, job: &Job, plan: &Plan, lock: &Lock, settings: Settings) -> Result<Option<History>> {
        let Some(mut history) = self.state.as_ref().map(|state| state.history.clone()) else { return Ok(None) };
        let is_release = job.purpose.deploys() && (plan.has_writes() || history.is_unsettled());
        let needs_baseline =
            is_release && history.revisions.is_empty() && history.forbidden.is_none() && plan.owned > 0;
        let baseline = if needs_baseline { self.reading(self.baseline(job, plan)).await? } else { Vec::new() };
        let open = async {
            history.forbidden.clone().map_or(Ok(()), Err)?;
            history.settle(&self.cluster, Status::Abandoned).await?;
            if !baseline.is_empty() {
                let summary = Summary { baseline: true, ..self.summary(job, lock) };
                let summary = Summary {
                    commit: None,
                    partial: job.policy.only_namespace.is_some(),
                    rollback_from: None,
                    rollback_to: None,
                    ..summary
                };
                let content = Content { objects: baseline.into_iter().map(Cow::Owned).collect() };
                history.record(&self.cluster, Status::InProgress, summary, content).await?;
                history.settle(&self.cluster, Status::Succeeded).await?;
            }
            if is_release { self.record(job, plan, &mut history, lock).await } else { Ok(()) }
        };
        let Err(error) = open.await else { return Ok(Some(history)) };
        // A revision that lacks a part must not look usable.
        let _ = history.settle(&self.cluster, Status::Failed).await;
        if error.code() != 403 && !error.is_denial() {
            return Err(error.during("cannot record the release").into());
        }
        self.tolerate(error.during(format!("tag {:?} runs without history", lock.home.tag)), settings).map(|()| None)
    }

    async fn record(&self, job: &Job, plan: &Plan, history: &mut History, lock: &Lock) -> Result<(), Error> {
        let mut objects: Vec<Cow<Object>> = Vec::new();
        for apply in plan.applies() {
            let config = &apply.desired.config;
            let has_lost_values = apply.desired.role == Role::Frozen && apply.desired.id.is_secret();
            objects.push(match apply.live.as_ref().filter(|_| has_lost_values && job.policy.history_secrets) {
                Some(live) => Cow::Owned(Object(merge::fill_in(config, live, plan.grounds.schemas.of(config)))),
                None if has_lost_values && job.policy.history_secrets => continue,
                None => Cow::Borrowed(config),
            });
        }
        // A rollback leaves Jobs alone, but they are still part of the release.
        let left_out = job.input.objects.iter().filter(|desired| desired.role == Role::LeftOut && !job.is_partial);
        objects.extend(left_out.map(|desired| Cow::Borrowed(&desired.config)));
        let summary = Summary { partial: plan.is_partial, ..self.summary(job, lock) };
        history.record(&self.cluster, Status::InProgress, summary, Content { objects }).await
    }

    async fn finish(
        &self,
        job: &Job,
        history: &mut History,
        outcome: &mut Outcome,
        settings: Settings,
    ) -> Result<(), Error> {
        if is_all_gone(job, outcome) {
            return history.remove_all(&self.cluster).await;
        }
        outcome.revision = history.revisions.last().filter(|it| it.status == Status::InProgress).map(|it| it.number);
        history
            .settle(&self.cluster, if outcome.problems.is_empty() { Status::Succeeded } else { Status::Failed })
            .await?;
        match outcome.revision.is_some() && self.cluster.gate.reason().is_none() {
            true => history.prune(&self.cluster, settings.retention).await,
            false => Ok(()),
        }
    }

    /// What the tag's objects were last given, from their records.
    async fn baseline(&self, job: &Job, plan: &Plan) -> Result<Vec<Object>> {
        let (owned, schemas) = self.owned(job).await?;
        let uids: HashSet<&str> = owned.iter().map(Object::uid).collect();
        // What this run adopts was there before it, so going back must not delete it.
        let taken = plan.applies().filter(|apply| apply.change.held_by.is_none() && !owned.is_empty());
        let adopted = taken.filter_map(|apply| apply.live.as_ref()).filter(|live| !uids.contains(live.uid()));
        let objects =
            owned.iter().map(|live| (live, &schemas)).chain(adopted.map(|live| (live, &plan.grounds.schemas)));
        Ok(objects.map(|(live, schemas)| change::recorded_config(live, schemas.of(live))).collect())
    }

    fn summary(&self, job: &Job, lock: &Lock) -> Summary {
        let (rollback_from, rollback_to) = match job.purpose {
            Purpose::Rollback { from, to } => (Some(from), Some(to)),
            _ => (None, None),
        };
        Summary {
            run: lock.holder.clone(),
            who: self.who(),
            started: format!("{:.0}", self.cluster.now()),
            commit: job.commit.clone(),
            rollback_from,
            rollback_to,
            secret_values: job.policy.history_secrets,
            ..Summary::default()
        }
    }

    /// The person behind the run, as far as the environment tells, and the account.
    fn who(&self) -> String {
        let mut people =
            ["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "USER", "USERNAME"].into_iter().filter_map(|it| env::var(it).ok());
        match (people.find(|name| !name.is_empty()), self.cluster.user.as_str()) {
            (Some(person), "") => person,
            (Some(person), account) => format!("{person} as {account}"),
            (None, "") => env::var("HOSTNAME").unwrap_or_else(|_| "unknown".to_owned()),
            (None, account) => account.to_owned(),
        }
    }
}

fn is_all_gone(job: &Job, outcome: &Outcome) -> bool {
    job.ends_history && outcome.problems.is_empty() && outcome.left_unasked().next().is_none()
}
