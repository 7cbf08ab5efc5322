//! Holds a release's writes back while its lock is in doubt, and for good once the lock is lost.

use std::time::{Duration, Instant, SystemTime};

use tokio::sync::watch;

/// A moment by both clocks. The monotonic one stands still while the machine is suspended, and the wall clock can be
/// set back, so an age is the greater of the two.
#[derive(Clone, Copy, PartialEq)]
struct Moment {
    monotonic: Instant,
    wall: SystemTime,
}

impl Moment {
    fn now() -> Self {
        Self { monotonic: Instant::now(), wall: SystemTime::now() }
    }

    fn elapsed(self) -> Duration {
        self.monotonic.elapsed().max(self.wall.elapsed().unwrap_or_default())
    }
}

/// Each lock has its own. The default belongs to no lock, and lets every write through.
#[derive(Clone, Default)]
pub struct WriteFence(watch::Sender<State>);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Open,
    /// After that, the lock may be someone else's.
    OpenFor(Duration, Moment),
    Lost,
}

impl State {
    fn is_open(&self) -> bool {
        match self {
            Self::Open => true,
            Self::OpenFor(duration, since) => since.elapsed() < *duration,
            Self::Lost => false,
        }
    }
}

impl WriteFence {
    /// Call this before a renewal is sent, and the returned function once it has succeeded. The fence is then open
    /// for what is left of the given duration, however late the reply came.
    pub fn opener(&self) -> impl FnOnce(Duration) + use<> {
        let (fence, sent) = (self.clone(), Moment::now());
        move |duration| {
            fence.0.send_replace(State::OpenFor(duration, sent));
        }
    }

    /// For a lock that the run has deleted itself, with its namespace.
    pub fn open_for_good(&self) {
        self.0.send_replace(State::Open);
    }

    pub fn close(&self) {
        self.0.send_replace(State::Lost);
    }

    pub fn is_open(&self) -> bool {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fence_shuts_when_either_clock_says_that_its_time_is_up() {
        let (hour, now) = (Duration::from_secs(3600), Moment::now());
        assert!(State::OpenFor(hour, now).is_open());
        let before_a_suspend = Moment { wall: now.wall - 2 * hour, ..now };
        assert!(!State::OpenFor(hour, before_a_suspend).is_open());
        let second = Duration::from_secs(1);
        let before_the_clock_was_set_back = Moment { wall: now.wall + hour, monotonic: now.monotonic - second };
        assert!(!State::OpenFor(second, before_the_clock_was_set_back).is_open());
        assert!(State::OpenFor(hour, before_the_clock_was_set_back).is_open());
    }
}
