//! What commands that reach a cluster share: the runtime, signals, the connection and the way a run ends.

use std::sync::Arc;

use super::INTERRUPTED;
use super::flags::Output;
use crate::cluster::{self, Cancellation, Cluster};
use crate::event::{Event, Events};
use crate::plan::Plan;
use crate::problem::{Failure, Problem, Result, some_of};
use crate::report::Console;
use crate::report::outcome::{self, Format};
use crate::report::preview::{self, Preview};
use crate::run::{self, Depth, Job, Purpose, Session};

pub struct Context {
    pub connection: cluster::Settings,
    pub console: Arc<Console>,
    /// For what belongs to no release.
    pub events: Events,
    cancellation: Cancellation,
}

impl Context {
    pub fn new(connection: cluster::Settings, console: Console) -> Self {
        let console = Arc::new(console);
        Self { connection, events: Events::new(console.clone()), console, cancellation: Cancellation::default() }
    }

    /// For the thread that reads the input.
    pub fn warn(&self) -> crate::source::Warn {
        let events = self.events.clone();
        Arc::new(move |problem| events.warn(problem))
    }

    pub fn was_interrupted(&self) -> bool {
        self.cancellation.is_cancelled()
    }

    pub fn block_on<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        // The command runs on this thread. The worker drives connections and renews the lock meanwhile.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Problem::new(format!("cannot start: {error}")))?;
        let result = runtime.block_on(async {
            tokio::spawn(stop_on_signal(self.cancellation.clone()));
            command.await
        });
        // A thread may still be evaluating, or waiting for stdin.
        runtime.shutdown_background();
        result
    }

    /// Runs blocking work, such as evaluation, on a thread of its own. It starts at once.
    pub fn spawn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let task = tokio::task::spawn_blocking(work);
        async { self.cancellation.unless_cancelled(task).await.map_err(Problem::new)?.map_err(Problem::new)? }
    }

    pub async fn connect(&self, connection: &cluster::Settings) -> Result<Cluster> {
        Cluster::connect(connection, self.cancellation.clone()).await
    }

    pub async fn session(&self, tag: Option<&str>) -> Result<Session> {
        Session::open(self.connect(&self.connection).await?, tag, &self.events).await
    }

    /// Connects while the input loads. A fault in the input is told first, since it is the user's to mend.
    pub async fn session_with<T>(
        &self,
        tag: Option<&str>,
        loading: impl Future<Output = Result<T>>,
    ) -> Result<(Session, T)> {
        let (loaded, session) = futures::try_join!(loading, async { Ok(self.session(tag).await) })?;
        Ok((session?, loaded))
    }

    /// Plans for a preview, and passes on the warnings.
    pub async fn preview(&self, session: &Session, job: &Job) -> Result<Plan> {
        let plan = session.plan(job, Depth::Preview).await?;
        if let Some(holder) = session.state.as_ref().and_then(|state| state.holder(&session.cluster)) {
            self.events
                .warn(Problem::new(format!("{holder} is changing this tag right now, so the plan may be out of date")));
        }
        plan.warnings.iter().for_each(|warning| self.events.warn(warning.clone()));
        Ok(plan)
    }

    /// Runs a command that changes the cluster, from the making of its job to its last line of output.
    pub async fn change(
        &self,
        output: &Output,
        settings: run::Settings,
        prepare: impl Future<Output = Result<(Session, Job)>>,
    ) -> Result<()> {
        let format = if output.output == Format::Json { preview::Format::Json } else { preview::Format::Text };
        if output.output == Format::Json {
            self.console.reserve_stdout();
        }
        let untouched = |failure: Failure| {
            preview::print_failure(format, &failure.0, &self.console);
            with_last_word(failure, "Nothing was changed.")
        };
        let (mut session, mut job) = prepare.await.map_err(untouched)?;
        if output.dry_run {
            let plan = self.preview(&session, &job).await.map_err(untouched)?;
            let errors = plan.errors();
            Preview::new(&plan, preview::Options::default()).print(format, &errors, &self.console)?;
            self.events.send(Event::Note("dry run: nothing was changed".to_owned()));
            return Failure::check(errors);
        }
        if output.interactive {
            job = self.ask(&session, job).await.map_err(untouched)?;
        }
        let mut outcome = session.carry_out(&job, settings).await.map_err(untouched)?;
        let left = some_of(outcome.left_unasked());
        if job.purpose == Purpose::Remove && !left.is_empty() {
            outcome.problems.push(Problem::new(format!("not everything was deleted: spared {left}")));
        }
        outcome::print(&outcome, output.output, &self.console)?;
        Failure::check(outcome.problems)
    }

    /// Shows the plan, and narrows the job to it if the user agrees.
    async fn ask(&self, session: &Session, job: Job) -> Result<Job> {
        let mut plan = self.preview(session, &job).await?;
        Failure::check(plan.errors())?;
        let approval = session.approval(&mut plan).await?;
        if plan.has_writes() {
            let preview = Preview::new(&plan, preview::Options::default());
            let answer = self.console.confirm(|colour| preview.text(true, &[], colour), "Carry out this plan?");
            if !self.spawn(|| Ok(answer())).await? {
                return Err(Problem::new("the plan was not approved").into());
            }
        }
        Ok(Job { spared: plan.spared, ..job.approved(approval) })
    }
}

pub fn with_last_word(mut failure: Failure, word: &str) -> Failure {
    if let Some(last) = failure.0.last_mut() {
        match &mut last.hint {
            Some(hint) => *hint = format!("{hint}{} {word}", if hint.ends_with(['?', '.']) { "" } else { "." }),
            None => last.details.push(word.to_owned()),
        }
    }
    failure
}

/// The first signal lets the run put things in order. A second one ends it at once.
async fn stop_on_signal(cancellation: Cancellation) -> std::io::Result<()> {
    #[cfg(unix)]
    let mut next_signal = {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        async move || tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
    };
    #[cfg(not(unix))]
    let next_signal = async || drop(tokio::signal::ctrl_c().await);
    next_signal().await;
    cancellation.cancel();
    next_signal().await;
    std::process::exit(INTERRUPTED.into())
}
