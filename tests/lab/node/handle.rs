//! What a test can do to the pods of a namespace, and what it can learn about them.

use std::fmt;
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use super::container::Container;
use super::{Message, Shared, State};

const PATIENCE: Duration = Duration::from_secs(90);

/// The pods of one namespace.
///
/// A `name` is that of a pod, or the start of it up to a dash, such as the name of its Job or Deployment. A method that
/// takes one waits until there is a container to act on, and then acts on all that there are.
#[derive(Clone)]
pub struct Pods {
    shared: Arc<Shared>,
    namespace: String,
}

/// A pod's start or end. It prints as `migrate started` or `migrate exited 0`, with the workload's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub pod: String,
    /// The name of the Job, Deployment or other controller; for a bare pod, its own.
    pub workload: String,
    /// `None` for a start. A pod that is deleted while it runs ends with 143, or with 137 if by force.
    pub exit_code: Option<i32>,
}

impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.exit_code {
            None => write!(out, "{} started", self.workload),
            Some(code) => write!(out, "{} exited {code}", self.workload),
        }
    }
}

impl Pods {
    pub(super) fn new(shared: Arc<Shared>, namespace: &str) -> Self {
        Self { shared, namespace: namespace.to_owned() }
    }

    /// Waits until a container of such a pod is running.
    #[track_caller]
    pub fn await_running(&self, name: &str) {
        self.act(name, "running", is_running, |_| {});
    }

    /// Lets containers with the tag `hold` go on: they turn ready, or exit with 0 if they are meant to end.
    #[track_caller]
    pub fn release(&self, name: &str) {
        self.act(name, "held", Container::is_held, Container::release);
    }

    /// Ends running containers, held or not. The pod's restart policy says what happens next.
    #[track_caller]
    pub fn exit(&self, name: &str, code: i32) {
        self.act(name, "running", is_running, |container| container.exit(code));
    }

    /// Adds lines to the logs of running containers.
    #[track_caller]
    pub fn print(&self, name: &str, lines: &str) {
        self.act(name, "running", is_running, |container| container.print(lines));
    }

    /// From now on a deleted pod keeps running, in Terminating.
    pub fn hold_terminating(&self) {
        self.shared.lock().lingering.insert(self.namespace.clone());
    }

    /// Undoes `hold_terminating`.
    pub fn release_terminating(&self) {
        self.shared.lock().lingering.remove(&self.namespace);
        self.wake();
    }

    /// Every start and end so far, in order. A pod starts with its first container, and a restart is no new start.
    pub fn journal(&self) -> Vec<Entry> {
        self.shared.lock().journals.get(&self.namespace).cloned().unwrap_or_default()
    }

    /// The journal as one line, like `migrate started, migrate exited 0, web started`.
    pub fn story(&self) -> String {
        self.journal().iter().map(Entry::to_string).collect::<Vec<_>>().join(", ")
    }

    #[track_caller]
    fn act(&self, name: &str, sort: &str, is_fit: fn(&Container) -> bool, act: impl Fn(&mut Container)) {
        let has_none = |state: &mut State| !self.containers(state, name).any(|container| is_fit(container));
        let waited = self.shared.changed.wait_timeout_while(self.shared.lock(), PATIENCE, has_none);
        let (mut state, wait) = waited.unwrap_or_else(PoisonError::into_inner);
        assert!(!wait.timed_out(), "gave up waiting for a {sort} container of {}/{name}", self.namespace);
        self.containers(&mut state, name).filter(|container| is_fit(container)).for_each(act);
        self.wake();
    }

    fn containers<'a>(&'a self, state: &'a mut State, name: &'a str) -> impl Iterator<Item = &'a mut Container> {
        let is_named = move |pod: &str| pod.strip_prefix(name).is_some_and(|it| it.is_empty() || it.starts_with('-'));
        let pods = state.pods.values_mut().filter(move |pod| pod.namespace() == self.namespace && is_named(pod.name()));
        pods.flat_map(|pod| &mut pod.containers)
    }

    fn wake(&self) {
        let _ = self.shared.inbox.send(Message::Wake(self.namespace.clone()));
    }
}

fn is_running(container: &Container) -> bool {
    container.running().is_some()
}
