//! What commands that reach a cluster share: the runtime, signals, the connection and the way a run ends.

use std::sync::Arc;

use super::INTERRUPTED;
use super::flags::Output;
use super::parse::Invocation;
use crate::cluster::{self, Cancellation, Cluster};
use crate::event::{Event, Events};
use crate::execute::Outcome;
use crate::plan::{Plan, Policy};
use crate::problem::{Failure, Problem, Result};
use crate::report::Console;
use crate::report::outcome::{self, Format};
use crate::report::preview::{self, Preview};
use crate::run::{self, Answer, Intent, Mode, Process, Release, Report};

pub struct Context {
    pub connection: cluster::Settings,
    pub console: Arc<Console>,
    pub process: Process,
    pub invocation: Invocation,
}

impl Context {
    pub fn new(mut connection: cluster::Settings, console: Console, invocation: Invocation) -> Self {
        connection.state_namespace = invocation.options().state_namespace.map(|it| it.0);
        let console = Arc::new(console);
        let process = Process { cancellation: Cancellation::default(), events: Events::new(console.clone()) };
        Self { connection, console, process, invocation }
    }

    /// For what belongs to no release.
    pub fn events(&self) -> &Events {
        &self.process.events
    }

    /// For the thread that reads the input.
    pub fn warn(&self) -> crate::source::Warn {
        let events = self.events().clone();
        Arc::new(move |problem| events.warn(problem))
    }

    pub fn was_interrupted(&self) -> bool {
        self.process.cancellation.is_cancelled()
    }

    /// Runs the one command of this process.
    pub fn block_on<T>(&self, command: impl Future<Output = Result<T>>) -> Result<T> {
        // The command runs on this thread. The worker drives connections and renews the lock meanwhile.
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Problem::new(format!("cannot start: {error}")))?;
        let result = runtime.block_on(async {
            tokio::spawn(stop_on_signal(self.process.cancellation.clone()));
            let result = command.await;
            with_problems(result, self.connection.memory.finish().await)
        });
        // A thread may still be evaluating, or waiting for stdin.
        runtime.shutdown_background();
        result
    }

    pub async fn connect(&self, connection: &cluster::Settings) -> Result<Cluster> {
        Cluster::connect(connection, self.process.cancellation.clone()).await
    }

    /// A release on the cluster of the connection flags, without an input.
    pub fn release(&self, policy: Policy) -> Release {
        Release { target: self.connection.clone(), input: None, policy, options: run::Options::default() }
    }

    /// The same with the options of the command line, for a command that makes no plan.
    pub fn inspection(&self, policy: Policy) -> Release {
        self.invocation.options().apply_to((self.release(policy), Intent::Inspect)).0
    }

    /// Runs a command that changes the cluster, and prints its report.
    pub async fn change(&self, output: &Output, asked: Result<(Release, Intent)>) -> Result<()> {
        let format = if output.output == Format::Json { preview::Format::Json } else { preview::Format::Text };
        if output.output == Format::Json {
            self.console.reserve_stdout();
        }
        let options = preview::Options { full: output.full, ..preview::Options::default() };
        let ask = |plan: &Plan| -> Answer {
            let preview = Preview::new(plan, options);
            Box::new(self.console.confirm(|colour| preview.text(true, &[], colour), "Carry out this plan?"))
        };
        let mode = match output {
            Output { dry_run: true, .. } => Mode::Preview,
            Output { interactive: true, .. } => Mode::Ask(&ask),
            _ => Mode::Execute,
        };
        let tag = asked.as_ref().ok().and_then(|(release, _)| release.policy.tag.clone());
        let mut target = self.connection.clone();
        let report = async {
            let (mut release, intent) = self.invocation.options().apply_to(asked?);
            release.target = super::tanka::bind(release.target, release.input.as_ref(), self).await?;
            target = release.target.clone();
            run::run(&release, &intent, mode, &self.process).await
        };
        match report.await {
            Ok(Report::Run(mut outcome)) => {
                tag.iter().for_each(|tag| add_way_back(&mut outcome, &format!(" --gc-tag {tag}"), &target));
                outcome::print(&outcome, output.output, &self.console)?;
                Failure::check(outcome.problems)
            }
            Ok(Report::Preview { plan, errors, .. }) => {
                Preview::new(&plan, options).print(format, &errors, &self.console)?;
                self.events().send(Event::Note("dry run: nothing was changed".to_owned()));
                Failure::check(errors)
            }
            Err(failure) => {
                preview::print_failure(format, &failure.0, &self.console);
                Err(with_last_word(failure, "Nothing was changed."))
            }
        }
    }
}

/// Fails for any of `more` too. One that the failure already tells of is not repeated.
fn with_problems<T>(result: Result<T>, mut more: Vec<Problem>) -> Result<T> {
    match result {
        Ok(value) => Failure::check(more).map(|()| value),
        Err(Failure(mut problems)) => {
            more.retain(|new| !problems.iter().any(|known| known.to_string().contains(&new.what)));
            problems.extend(more);
            Err(Failure(problems))
        }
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

/// After a failure, says how to roll back. `choice` has the flags that name the release, and `to` adds those that
/// choose the cluster and the account, but never a credential.
pub fn add_way_back(outcome: &mut Outcome, choice: &str, to: &cluster::Settings) {
    let (Some(number), Some(last)) = (outcome.rollback_target, outcome.problems.last_mut()) else { return };
    let kubeconfig = to.kubeconfig.as_ref().map(|path| path.to_string_lossy().into_owned());
    let server = to.server.clone().filter(|server| !server.contains('@'));
    let flags = [
        ("kubeconfig", &kubeconfig),
        ("context", &to.context),
        ("cluster", &to.cluster),
        ("server", &server),
        ("user", &to.user),
        ("as", &to.as_user),
        ("namespace", &to.namespace),
        ("state-namespace", &to.state_namespace),
    ];
    let way_back = format!("to roll back, run: deploy rollback {number}{choice} --wait{}", quoted_flags(&flags));
    last.details.extend(last.hint.replace(way_back).map(|hint| format!("hint: {hint}")));
}

/// Each flag that has a value, after a space, as a shell reads it.
pub fn quoted_flags(flags: &[(&str, &Option<String>)]) -> String {
    flags
        .iter()
        .filter_map(|(flag, value)| Some(format!(" --{flag}={}", shlex::try_quote(value.as_ref()?).ok()?)))
        .collect()
}
