//! Turns a panic in a parser or evaluator crate into an error, since any file can reach those crates.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

thread_local! {
    /// Whether this thread is inside `catch_panic`.
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Keeps the messages of caught panics off stderr, because they may quote the input. Rust prints a message before
/// it unwinds, and only the process's panic hook can prevent that, so `main` calls this once.
pub fn hide_caught_panics() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |info| match IS_CATCHING.get() {
        true => tracing::debug!("caught a panic at {:?}", info.location()),
        false => print(info),
    }));
}

/// `None` if `work` panics.
pub fn catch_panic<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outer = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(outer);
    result.ok()
}
