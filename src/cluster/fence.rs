//! Holds a release's writes back while its lock is in doubt, and for good once the lock is lost.

use tokio::sync::watch;
use tokio::time::Instant;

/// Each lock has its own. The default belongs to no lock, and lets every write through.
#[derive(Clone, Default)]
pub struct WriteFence(watch::Sender<State>);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Open,
    /// After this moment the lock may be someone else's.
    OpenUntil(Instant),
    Lost,
}

impl State {
    fn is_open(&self) -> bool {
        match self {
            Self::Open => true,
            Self::OpenUntil(deadline) => Instant::now() < *deadline,
            Self::Lost => false,
        }
    }
}

impl WriteFence {
    pub fn open_until(&self, deadline: Instant) {
        self.0.send_replace(State::OpenUntil(deadline));
    }

    /// For a lock that the run has deleted itself, with its namespace.
    pub fn open_for_good(&self) {
        self.0.send_replace(State::Open);
    }

    pub fn close(&self) {
        self.0.send_replace(State::Lost);
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.borrow().is_open()
    }

    pub(super) fn is_lost(&self) -> bool {
        *self.0.borrow() == State::Lost
    }

    pub(super) async fn opened(&self) {
        let _ = self.0.subscribe().wait_for(State::is_open).await;
    }

    pub(super) async fn lost(&self) {
        let _ = self.0.subscribe().wait_for(|state| *state == State::Lost).await;
    }
}
