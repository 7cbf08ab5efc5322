//! What a run tells the report while it goes.

use std::sync::Arc;
use std::time::Duration;

use crate::object::health::story::Fact;
use crate::object::{Id, Object};
use crate::plan::Action;
use crate::problem::Problem;

pub enum Event<'a> {
    /// Where a release on its own goes. It comes before any request, and lacks what is not known or not used.
    Destination {
        context: Option<&'a str>,
        server: Option<&'a str>,
        tag: Option<&'a str>,
    },
    /// This many writes are ahead.
    Started(usize),
    /// An object has been dealt with. The action is `Unchanged` if a fresh read left nothing to write.
    Done(&'a Id, Action),
    /// A wait is going on. It is repeated whenever `pending` changes, and every second.
    Waiting {
        what: &'a str,
        pending: &'a [(&'a Id, &'a str)],
        total: usize,
        elapsed: Duration,
    },
    /// What now holds of an object that is waited for, in place of what was said before. It is masked.
    Facts(&'a Id, &'a [Fact]),
    /// More masked lines from a container of a hook.
    Log {
        id: &'a Id,
        source: &'a str,
        lines: &'a [String],
    },
    /// These objects are no longer waited for, for whatever reason.
    WaitEnded(&'a [&'a Id]),
    Note(String),
    Warning(Problem),
    /// A Secret was read, whose values must never be printed.
    Secret(&'a Object),
}

/// Receives the events of every release of a run.
pub trait Listener: Send + Sync {
    /// `release` is its label. That is empty for what belongs to none, and for a release on its own.
    fn hear(&self, release: &str, event: Event);

    /// The same lines without the values of the Secrets that it has heard of. One that keeps none hides everything.
    fn mask(&self, lines: &[String]) -> Vec<String> {
        vec![String::new(); lines.len()]
    }
}

/// Sends events in the name of one release.
#[derive(Clone)]
pub struct Events {
    listener: Arc<dyn Listener>,
    release: Arc<str>,
    wants_logs: bool,
}

impl Events {
    pub fn new(listener: Arc<dyn Listener>) -> Self {
        Self { listener, release: "".into(), wants_logs: true }
    }

    pub fn of_release(&self, name: &str) -> Self {
        Self { release: name.into(), ..self.clone() }
    }

    pub fn with_logs(self, wants_logs: bool) -> Self {
        Self { wants_logs, ..self }
    }

    /// Whether the logs of containers are to be read.
    pub fn wants_logs(&self) -> bool {
        self.wants_logs
    }

    /// Text from a container is masked as soon as it is read, so no error or revision can carry a value on.
    pub fn mask(&self, lines: &[String]) -> Vec<String> {
        self.listener.mask(lines)
    }

    pub fn send(&self, event: Event) {
        self.listener.hear(&self.release, event);
    }

    pub fn warn(&self, problem: Problem) {
        self.send(Event::Warning(problem));
    }
}
