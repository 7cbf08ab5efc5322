//! Holds an evaluation to its limits of time and memory.
//!
//! The thread that waits for the input does the measuring, so the evaluating thread only reads a flag. Once a limit
//! is passed, that thread fails at its next function call, with a trace. If it is inside one long operation of
//! jrsonnet's, the waiting thread gives up on it and returns the error itself.

use std::cell::OnceCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::settings::Limits;
use crate::problem::Problem;

/// The time between two measurements. Most inputs have loaded before the first.
const INTERVAL: Duration = Duration::from_millis(25);
/// How many intervals an evaluation gets to notice that it has passed a limit.
const GRACE_INTERVALS: u32 = 8;
/// A longer interval means that the process was suspended, which is not the evaluation's doing.
const LONGEST_INTERVAL: Duration = Duration::from_secs(1);

thread_local! {
    /// What watches this thread. It is here since jrsonnet passes nothing of ours to the functions that it calls.
    static WATCHDOG: OnceCell<Arc<Watchdog>> = const { OnceCell::new() };
}

#[derive(Default)]
pub struct Watchdog {
    limits: OnceLock<Limits>,
    is_evaluating: AtomicBool,
    /// The name of what is being evaluated.
    input: Mutex<String>,
    breach: OnceLock<Problem>,
    is_noticed: AtomicBool,
}

impl Watchdog {
    /// Makes the calling thread the one that is watched.
    pub fn attach(self: Arc<Self>) {
        WATCHDOG.with(|slot| _ = slot.set(self));
    }

    /// Waits for the result of the watched thread.
    pub fn receive<T>(&self, receiver: &Receiver<T>) -> Result<T, Problem> {
        let (mut spent, mut intervals_since_breach) = (Duration::ZERO, 0);
        loop {
            let started = Instant::now();
            match receiver.recv_timeout(INTERVAL) {
                Ok(result) => return Ok(result),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Problem::new("reading the input failed with an internal error"));
                }
            }
            let Some(limits) = self.limits.get().filter(|_| self.is_evaluating.load(Relaxed)) else { continue };
            spent += started.elapsed().min(LONGEST_INTERVAL);
            match self.breach.get() {
                None => _ = judge(limits, spent, resident_bytes()).map(|breach| self.breach.set(breach)),
                Some(_) if self.is_noticed.load(Relaxed) => {}
                Some(_) if intervals_since_breach < GRACE_INTERVALS => intervals_since_breach += 1,
                Some(breach) => {
                    return Err(breach.clone().at(self.input.lock().unwrap_or_else(PoisonError::into_inner)));
                }
            }
        }
    }
}

fn judge(limits: &Limits, spent: Duration, resident: u64) -> Option<Problem> {
    if resident > limits.memory {
        let limit = match limits.memory >> 20 {
            mebibytes if mebibytes % 1024 == 0 => format!("{} GiB", mebibytes >> 10),
            mebibytes => format!("{mebibytes} MiB"),
        };
        let problem = Problem::new(format!("evaluating jsonnet takes more than the memory limit of {limit}"));
        Some(problem.hint("look for a value that grows without bound, or raise --jsonnet-memory"))
    } else if spent > limits.time {
        let limit = humantime::format_duration(limits.time);
        let problem = Problem::new(format!("evaluating jsonnet takes longer than the time limit of {limit}"));
        Some(problem.hint("look for work that is repeated without bound, or raise --jsonnet-timeout"))
    } else {
        None
    }
}

/// The allocator asks the operating system, in the way that each one has.
fn resident_bytes() -> u64 {
    let statistics = mimalloc::stats_json().and_then(|json| serde_json::from_str::<Value>(json.as_str()).ok());
    statistics.and_then(|it| it["process"]["rss_current"].as_u64()).unwrap_or_default()
}

fn with_watchdog<T>(read: impl FnOnce(&Watchdog) -> Option<T>) -> Option<T> {
    WATCHDOG.with(|slot| read(slot.get()?))
}

/// Runs an evaluation. Its time adds to that of the earlier ones on this thread.
pub fn watched<T>(limits: Limits, input: &str, work: impl FnOnce() -> T) -> T {
    with_watchdog(|watchdog| watchdog.input.lock().ok().map(|mut name| input.clone_into(&mut name)));
    with_watchdog(|watchdog| watchdog.limits.set(limits).ok());
    marked_as(true, work)
}

/// Waits for a download or a program, which has a time limit of its own and must get to remove its temporary files.
pub fn unwatched<T>(work: impl FnOnce() -> T) -> T {
    marked_as(false, work)
}

fn marked_as<T>(is_evaluating: bool, work: impl FnOnce() -> T) -> T {
    let mark = |value| with_watchdog(|watchdog| Some(watchdog.is_evaluating.swap(value, Relaxed)));
    let before = mark(is_evaluating);
    let result = work();
    before.and_then(mark);
    result
}

/// The limit that this thread has passed, if any. The caller has to stop evaluating.
#[inline]
pub fn breach() -> Option<Problem> {
    with_watchdog(|watchdog| watchdog.breach.get().inspect(|_| watchdog.is_noticed.store(true, Relaxed)).cloned())
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn an_evaluation_that_never_notices_its_limit_is_given_up_on() {
        let (watchdog, (_sender, receiver)) = (Arc::new(Watchdog::default()), mpsc::channel::<()>());
        Arc::clone(&watchdog).attach();
        let limits = Limits { time: Duration::ZERO, memory: u64::MAX };
        let problem = watched(limits, "a.jsonnet", || watchdog.receive(&receiver)).unwrap_err();
        assert!(problem.what.contains("time limit of 0s"), "{problem}");
        assert_eq!(problem.place.as_deref(), Some("a.jsonnet"));
    }
}
