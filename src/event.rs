//! What a run tells the report while it goes.

use std::time::Duration;

use crate::object::{Id, Object};
use crate::plan::Action;
use crate::problem::Problem;

pub enum Event<'a> {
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

pub trait Events: Sync {
    fn send(&self, event: Event);

    fn warn(&self, problem: Problem) {
        self.send(Event::Warning(problem));
    }
}
