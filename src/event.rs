//! What a run tells the report while it goes.

use std::sync::Arc;
use std::time::Duration;

use crate::object::{Id, Object};
use crate::plan::Action;
use crate::problem::Problem;

pub enum Event<'a> {
    /// Where the release goes. It comes before any request, and lacks what is not known or not used.
    Destination {
        context: Option<&'a str>,
        server: Option<&'a str>,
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
    Note(String),
    Warning(Problem),
    /// A Secret was read, whose values must never be printed.
    Secret(&'a Object),
}

/// Receives the events of every release in the process.
pub trait Listener: Send + Sync {
    /// `release` is empty for what belongs to none, and for a run without a tag.
    fn hear(&self, release: &str, event: Event);
}

/// Sends events in the name of one release.
#[derive(Clone)]
pub struct Events {
    listener: Arc<dyn Listener>,
    release: Arc<str>,
}

impl Events {
    pub fn new(listener: Arc<dyn Listener>) -> Self {
        Self { listener, release: "".into() }
    }

    pub fn of_release(&self, name: &str) -> Self {
        Self { listener: self.listener.clone(), release: name.into() }
    }

    pub fn send(&self, event: Event) {
        self.listener.hear(&self.release, event);
    }

    pub fn warn(&self, problem: Problem) {
        self.send(Event::Warning(problem));
    }
}
