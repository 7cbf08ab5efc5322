//! Holds writes back once a run is interrupted, or while its lock is in doubt.

use tokio::sync::watch;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Stop {
    #[error("interrupted")]
    Interrupted,
    #[error("this run lost the tag's lock")]
    LockLost,
}

#[derive(Clone, Default)]
pub struct Gate(watch::Sender<State>);

#[derive(Default)]
struct State {
    stop: Option<Stop>,
    /// When the lock stops being certainly ours.
    open_until: Option<Instant>,
}

impl Gate {
    pub fn close(&self, reason: Stop) {
        self.0.send_modify(|state| state.stop = state.stop.or(Some(reason)));
    }

    /// `None` lifts the limit.
    pub fn open_until(&self, deadline: Option<Instant>) {
        self.0.send_modify(|state| state.open_until = deadline);
    }

    pub fn reason(&self) -> Option<Stop> {
        self.0.borrow().stop
    }

    /// Resolves when the gate closes.
    pub async fn closed(&self) -> Stop {
        self.when(|state| state.stop.is_some()).await.unwrap_or(Stop::Interrupted)
    }

    /// Runs `work` unless the gate closes first.
    pub async fn unless_closed<T>(&self, work: impl Future<Output = T>) -> Result<T, Stop> {
        tokio::select! {
            biased;
            reason = self.closed() => Err(reason),
            done = work => Ok(done),
        }
    }

    /// Resolves when a write may go out. A lapsed lock is either renewed or declared lost, so this ends.
    pub(super) async fn pass(&self) -> Result<(), Stop> {
        let is_settled = |state: &State| state.stop.is_some() || state.open_until.is_none_or(|it| Instant::now() < it);
        self.when(is_settled).await.map_or(Ok(()), Err)
    }

    async fn when(&self, condition: impl FnMut(&State) -> bool) -> Option<Stop> {
        self.0.subscribe().wait_for(condition).await.ok().and_then(|state| state.stop)
    }
}
