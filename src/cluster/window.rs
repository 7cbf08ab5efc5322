//! Bounds the requests in flight. The bound narrows when the server answers 429, and widens again once it has stopped.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until};

/// How long after a 429 the window first tries to widen. The wait doubles with each try that meets another, because
/// a server that keeps rejecting requests asks for ever longer pauses.
const FIRST_CALM: Duration = Duration::from_secs(3);
const LONGEST_CALM: Duration = Duration::from_secs(48);

pub struct Window {
    permits: Semaphore,
    widest: usize,
    state: Mutex<State>,
}

struct State {
    width: usize,
    in_flight: usize,
    /// How many of the permits that are out will not be given back, as the window has narrowed since.
    excess: usize,
    calm: Duration,
    rejected: Instant,
    admitted: Instant,
    has_widened: bool,
    held_until: Option<Instant>,
}

/// A place in the window, until it is dropped.
pub struct Slot<'a> {
    window: &'a Window,
    pub is_the_only_one: bool,
}

impl Window {
    pub fn new(widest: usize) -> Self {
        let now = Instant::now();
        let state = State {
            width: widest,
            in_flight: 0,
            excess: 0,
            calm: FIRST_CALM,
            rejected: now,
            admitted: now,
            has_widened: false,
            held_until: None,
        };
        Self { permits: Semaphore::new(widest), widest, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn enter(&self) -> Slot<'_> {
        let permit = self.permits.acquire().await;
        let held_until = || self.state().held_until.filter(|until| *until > Instant::now());
        while let Some(until) = held_until() {
            sleep_until(until).await;
        }
        // The slot gives the permit back. The semaphore is never closed.
        permit.into_iter().for_each(|permit| permit.forget());
        let mut state = self.state();
        state.in_flight += 1;
        Slot { window: self, is_the_only_one: state.width == 1 }
    }

    /// After a 429, before its slot is dropped. The other requests in flight are what the server has room for, and the
    /// window becomes half of that: a write keeps its seat for a moment after its answer, and each further rejection
    /// costs a longer pause. One answer takes no more than half of the window, so a stray 429 costs little.
    pub fn narrow(&self) {
        let mut state = self.state();
        let width = (state.in_flight.saturating_sub(1).max(state.width) / 2).clamp(1, state.width);
        let removed = state.width - width;
        state.excess += removed - self.permits.forget_permits(removed);
        if std::mem::take(&mut state.has_widened) {
            state.calm = (state.calm * 2).min(LONGEST_CALM);
        }
        (state.width, state.rejected) = (width, Instant::now());
    }

    /// After any other outcome, before its slot is dropped. A full window then doubles with each round trip.
    pub fn note_admission(&self) {
        let mut state = self.state();
        state.admitted = Instant::now();
        if state.width < self.widest && self.permits.available_permits() == 0 && state.rejected.elapsed() > state.calm {
            (state.width, state.has_widened) = (state.width + 1, true);
            self.give_back(&mut state);
        }
    }

    pub fn since_admission(&self) -> Duration {
        self.state().admitted.elapsed()
    }

    /// Lets no request in until one that is sent again after `pause` has had a head start.
    pub fn hold(&self, pause: Duration) {
        let mut state = self.state();
        state.held_until = state.held_until.max(Some(Instant::now() + pause + Duration::from_millis(20)));
    }

    fn give_back(&self, state: &mut State) {
        match state.excess {
            0 => self.permits.add_permits(1),
            _ => state.excess -= 1,
        }
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut state = self.window.state();
        state.in_flight -= 1;
        self.window.give_back(&mut state);
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn fill(window: &Window) -> Vec<Slot<'_>> {
        std::iter::from_fn(|| window.enter().now_or_never()).collect()
    }

    #[test]
    fn a_burst_of_rejections_leaves_half_of_what_the_server_took_and_a_calm_gives_the_rest_back() {
        let window = Window::new(64);
        let mut slots = fill(&window);
        while slots.len() > 4 {
            window.narrow();
            slots.pop();
            assert!(fill(&window).is_empty());
        }
        window.note_admission();
        drop(slots);
        assert_eq!(fill(&window).len(), 2);

        window.state().calm = Duration::ZERO;
        let widths = [(); 7].map(|()| {
            let mut slots = fill(&window);
            let width = slots.len();
            for _ in 0..width {
                window.note_admission();
                slots.pop();
                slots.extend(fill(&window));
            }
            width
        });
        assert_eq!(widths, [2, 4, 8, 16, 32, 64, 64]);
    }

    #[test]
    fn a_stray_rejection_halves_the_window_and_none_shuts_it() {
        let window = Window::new(64);
        window.narrow();
        assert_eq!(fill(&window).len(), 32);
        (0..100).for_each(|_| window.narrow());
        assert!(matches!(fill(&window)[..], [Slot { is_the_only_one: true, .. }]));
    }
}
