//! Spreads work that needs only the processor over the machine's cores.

use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;

/// More threads, or threads for fewer items, cost more to start than they save.
const MOST_THREADS: usize = 8;
const ITEMS_PER_THREAD: usize = 16;
/// As deep as that of the main thread, which would otherwise do the work.
const STACK_BYTES: usize = 8 << 20;

/// Asking the system reads several files.
pub static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));

/// `work` on each item, in the order of the items.
pub fn map<T: Send, R: Send>(items: Vec<T>, work: impl Fn(T) -> R + Sync) -> Vec<R> {
    let threads = CORES.min(MOST_THREADS).min(items.len() / ITEMS_PER_THREAD);
    // Items differ in cost, so each thread comes back for more several times.
    let batch = (items.len() / (8 * threads.max(1))).max(1);
    let mut results: Vec<Option<R>> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.into_iter().zip(&mut results));
    let next = || Vec::from_iter(queue.lock().unwrap_or_else(PoisonError::into_inner).by_ref().take(batch));
    let drain = || {
        while let taken = next()
            && !taken.is_empty()
        {
            taken.into_iter().for_each(|(item, result)| *result = Some(work(item)));
        }
    };
    thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        (1..threads).for_each(|_| drop(thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, drain)));
        drain();
    });
    results.into_iter().flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_item_is_worked_on_and_keeps_its_place() {
        for count in [0, 1, 31, 32, 1001] {
            assert_eq!(super::map(Vec::from_iter(0..count), |it| it * 2), Vec::from_iter((0..count).map(|it| it * 2)));
        }
    }
}
