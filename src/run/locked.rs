//! Runs a job under its tag's lock.

use std::env;
use std::time::Instant;

use super::{Depth, Job, Purpose, Session};
use crate::cluster::Error;
use crate::execute::{self, Outcome};
use crate::object::Id;
use crate::plan::{Action, Plan};
use crate::problem::{Failure, Problem, Result, some_of};
use crate::state::{Lock, Retention, State, Unavailable};

#[derive(Clone, Copy)]
pub struct Settings {
    pub execute: execute::Options,
    pub require_lock: bool,
    pub retention: Retention,
}

impl Session {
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
        let lock =
            match Lock::acquire(&self.cluster, state, &self.who(), settings.execute.timeout, &self.events).await? {
                Ok(lock) => lock,
                Err(why) => return self.without_lock(job, &plan, settings, why).await,
            };
        let outcome = self.with_lock(job, plan, settings, &lock).await;
        let is_uninstalled = outcome.as_ref().is_ok_and(|outcome| job.has_removed_tag(outcome));
        let released = if is_uninstalled { lock.remove().await } else { lock.release().await };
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
        let mut outcome = execute::run(&self.cluster, plan, settings.execute, &self.events).await;
        // Controllers and finalizers may bring objects back, or free ones that were in use.
        let mut searches_again = !job.purpose.deploys() && settings.execute.wait && !plan.removals.is_empty();
        while searches_again && outcome.problems.is_empty() {
            match self.plan(job, Depth::Run).await {
                Err(failure) => outcome.problems = failure.0,
                Ok(plan) if plan.removals.is_empty() => searches_again = false,
                Ok(plan) if started.elapsed() > settings.execute.timeout => {
                    let left = some_of(plan.removals.iter().flatten().map(|candidate| &candidate.id));
                    outcome
                        .problems
                        .push(Problem::new(format!("the timeout has passed, and something keeps creating {left}")));
                }
                Ok(plan) => outcome.absorb(execute::run(&self.cluster, &plan, settings.execute, &self.events).await),
            }
        }
        Ok(outcome)
    }

    async fn with_lock(&mut self, job: &Job, mut plan: Plan, settings: Settings, lock: &Lock) -> Result<Outcome> {
        self.cluster = lock.cluster.clone();
        if !lock.was_undisturbed {
            drop(plan);
            *self = Session::open(self.cluster.clone(), Some(&lock.home.tag), &self.events).await?;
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
        if creates_home && self.cluster.stop_reason().is_none() {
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
        let Ok(lock) = Lock::acquire(&self.cluster, state, &self.who(), settings.execute.timeout, &self.events).await?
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
        let released = lock.release().await;
        Ok(recorded.and(released).map_err(|error| error.during("the release could not be recorded"))?)
    }

    /// Lock and history are extras, unless the user requires them.
    pub(super) fn tolerate(&self, problem: Problem, settings: Settings) -> Result<()> {
        if settings.require_lock {
            return Err(problem
                .hint("see to that, choose another --state-namespace, or leave out --require-lock")
                .into());
        }
        self.events.warn(problem);
        Ok(())
    }

    /// The person behind the run, as far as the environment tells, and the account.
    pub(super) fn who(&self) -> String {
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
