//! Finds and deletes the images that nothing runs and no rollback needs.

mod mentions;
pub mod oci;
pub mod openshift;
mod usage;
mod usage_scan;
mod verdict;

use std::cell::Cell;
use std::time::Duration;

use futures::{StreamExt, stream};

pub use usage_scan::UsageScan;
pub use verdict::{Kind, Reason, Rules, Verdict};

use crate::cluster::Cluster;
use crate::problem::{Problem, Result};
use crate::registry::{Http, Removal, Untagging};

/// Registries throttle far sooner than API servers do.
const REGISTRY_CONCURRENCY: usize = 8;
const GRACE: Duration = Duration::from_secs(5);

/// What a run decided, and how far it got.
#[derive(Default)]
pub struct Outcome {
    pub verdicts: Vec<Verdict>,
    /// What `--prune-registry` deletes, and whether that is done.
    pub removals: Vec<(Removal, bool)>,
    pub problems: Vec<Problem>,
}

fn registry_concurrency(cluster: &Cluster) -> usize {
    cluster.concurrency.min(REGISTRY_CONCURRENCY)
}

/// Runs reads, which a signal ends at once.
async fn unless_interrupted<T>(cluster: &Cluster, reads: impl Future<Output = Result<T>>) -> Result<T> {
    cluster.unless_stopped(reads).await.map_err(Problem::new)?
}

/// Deletes from the registry, and starts nothing more after a failure. Each removal comes with its tags, if it has any.
/// Returns what was deleted, each with the tags that had moved away from it, and that failure.
async fn remove(
    http: &Http,
    removals: Vec<(Removal, &[String])>,
    cluster: &Cluster,
) -> (Vec<(Removal, Vec<String>)>, Option<Problem>) {
    let has_failed = Cell::new(false);
    let remove_one = async |(removal, tags): (Removal, &[String])| {
        if has_failed.get() {
            return None;
        }
        // A registry's pause can last minutes, so a signal leaves a deletion only a moment to finish.
        let abandoned = async { (cluster.stopped().await, tokio::time::sleep(GRACE).await).0 };
        let mut untagging = Untagging::default();
        let mut result = match cluster.stop_reason() {
            Some(stop) => Err(Problem::new(stop)),
            None => tokio::select! {
                result = http.delete(&removal, tags, &mut untagging) => {
                    result.map_err(|it| it.during(format!("cannot delete {removal}")))
                }
                stop = abandoned => Err(Problem::new(stop)),
            },
        };
        if let Some(problem) = result.as_mut().err().filter(|_| !untagging.deleted.is_empty()) {
            problem.details.push(format!("these tags of {removal} are gone: {}", untagging.deleted.join(", ")));
        }
        has_failed.set(has_failed.get() || result.is_err());
        Some(result.map(|()| (removal, untagging.moved)))
    };
    let results: Vec<_> =
        stream::iter(removals).map(remove_one).buffered(registry_concurrency(cluster)).collect().await;
    // Several deletions can be under way when one fails, and each may have lost tags.
    let failure = results.iter().flatten().filter_map(|result| result.clone().err()).reduce(|mut first, other| {
        first.details.extend(other.details);
        first
    });
    (results.into_iter().flatten().flatten().collect(), failure)
}
