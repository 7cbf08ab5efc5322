//! Runs an intent on a release: load, connect, plan, lock, execute, record.

mod disown;
pub mod environment;
mod fencing;
mod loading;
mod locked;
mod looking;
pub mod planning;
mod recording;
mod recovery;
mod release;
mod requests;
pub mod saved;
mod session;
mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use disown::Disowned;
pub use loading::{offline_input, offline_plan, read_input, scoped_input};
pub use release::{Intent, Options, Previous, Release};
pub use session::Session;

use crate::cluster::Cancellation;
use crate::event::Events;
use crate::execute::Outcome;
use crate::plan::{Approved, Depth, Plan, Request};
use crate::problem::{Failure, Problem, Result};
use requests::Work;
use saved::SavedPlan;

/// What all the releases of a process share.
#[derive(Clone)]
pub struct Process {
    pub cancellation: Cancellation,
    pub events: Events,
}

/// Waits for the user's yes or no.
pub type Answer = Box<dyn FnOnce() -> bool + Send>;

/// How far a run goes.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Preview,
    /// A preview that can be run later. It holds the values of Secrets only `with_secrets`.
    Save {
        with_secrets: bool,
    },
    /// Shows the plan to this function, and carries it out if the answer is yes.
    Ask(&'a dyn Fn(&Plan) -> Answer),
    Execute,
}

pub enum Report {
    /// `errors` say why the plan cannot run, or could not be saved.
    Preview {
        plan: Box<Plan>,
        errors: Vec<Problem>,
        saved: Option<Box<SavedPlan>>,
    },
    Run(Outcome),
}

/// An error means that none of the release's objects was touched.
pub async fn run(release: &Release, intent: &Intent, mode: Mode<'_>, process: &Process) -> Result<Report> {
    let (session, loaded) = Box::pin(loading::open(release, intent, process)).await?;
    // These find their objects by the tag alone, so a mistyped one finds nothing.
    if release.input.is_none() && matches!(intent, Intent::Rollback(_) | Intent::Test | Intent::Delete(_)) {
        session.warn_of_unknown_tag().await;
    }
    let work = Box::pin(session.work(release, intent, loaded)).await?;
    let work = match mode {
        Mode::Preview | Mode::Save { .. } => return session.report_preview(&work, mode).await,
        Mode::Ask(ask) => session.approve(&work, ask, process).await?,
        Mode::Execute => work,
    };
    let outcome = Box::pin(session.carry_out(&work, release.options)).await;
    free_later(work);
    outcome.map(Report::Run)
}

/// Freeing every object of a run takes a tenth of a short one, and a process that is about to end need not wait for it.
pub fn free_later(objects: impl Send + 'static) {
    tokio::task::spawn_blocking(|| drop(objects));
}

impl Process {
    /// Runs blocking work, such as evaluation, on a thread of its own. It starts at once.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let task = tokio::task::spawn_blocking(work);
        async { self.cancellation.unless_cancelled(task).await.map_err(Problem::new)?.map_err(Problem::new)? }
    }
}

impl Session {
    async fn preview(&self, work: &Work) -> Result<Plan> {
        let plan = self.plan(work, Depth::Preview).await?;
        self.announce_preview(&plan);
        Ok(plan)
    }

    fn announce_preview(&self, plan: &Plan) {
        if let Some(holder) = self.state.as_ref().and_then(|state| state.holder(&self.cluster)) {
            let what = format!("{holder} is changing this tag right now, so the plan may be out of date");
            self.events.warn(Problem::new(what));
        }
        self.announce(plan);
    }

    async fn report_preview(&self, work: &Work, mode: Mode<'_>) -> Result<Report> {
        let plan = self.preview(work).await?;
        let (mut errors, mut saved) = (plan.errors(), None);
        if let (Mode::Save { with_secrets }, true) = (mode, errors.is_empty()) {
            match self.save(&plan, with_secrets).await {
                Ok(plan) => saved = Some(Box::new(plan)),
                Err(failure) => errors = failure.0,
            }
        }
        Ok(Report::Preview { plan: Box::new(plan), errors, saved })
    }

    /// Narrows the work to its plan, if the user agrees to that.
    async fn approve(&self, work: &Work, ask: &dyn Fn(&Plan) -> Answer, process: &Process) -> Result<Work> {
        let plan = self.preview(work).await?;
        Failure::check(plan.errors())?;
        let approval = self.approval(&plan).await?;
        if plan.has_writes() {
            let answer = ask(&plan);
            if !process.spawn(|| Ok(answer())).await? {
                return Err(Problem::new("the plan was not approved").into());
            }
        }
        let request = Request::clone(&plan.facts.request).limited_to(Approved { approval, spared: plan.spared });
        Ok(Work::Fixed(Arc::new(request)))
    }
}
