//! The steps that commands share: from flags to a job, to a plan, to a release.

mod job;
mod locked;
mod planning;
mod recording;
mod removals;
mod rollback;
pub mod saved;
mod status;
mod validation;

use std::sync::Arc;

pub use job::{Job, Previous, Purpose, Sweep};
pub use locked::Settings;
pub use planning::Depth;

use crate::cluster::Cluster;
use crate::event::Events;
use crate::object::Catalog;
use crate::problem::{Problem, Result};
use crate::state::{History, State};

/// A connection, and what is read once at the start of a run.
pub struct Session {
    pub cluster: Cluster,
    pub events: Events,
    pub catalog: Arc<Catalog>,
    /// The tag's Lease and history, if there is a tag.
    pub state: Option<State>,
}

impl Session {
    /// The Lease is read before anything is listed, so a run that slips in between is noticed.
    pub async fn open(cluster: Cluster, tag: Option<&str>, events: &Events) -> Result<Self> {
        let events = events.of_release(tag.unwrap_or_default());
        let state = async {
            match tag {
                Some(tag) => State::read(&cluster, tag, &cluster.state_namespace).await.map(Some),
                None => Ok(None),
            }
        };
        let opened = cluster.unless_stopped(async { futures::try_join!(cluster.discover(), state) }).await;
        let (catalog, state) = opened.map_err(Problem::new)??;
        Ok(Self { cluster, events, catalog: Arc::new(catalog), state })
    }

    pub fn tag_state(&self) -> Result<&State> {
        Ok(self.state.as_ref().ok_or_else(|| Problem::new("this command needs --gc-tag"))?)
    }

    /// For commands that cannot do without it.
    pub fn history(&self) -> Result<&History> {
        let history = &self.tag_state()?.history;
        history
            .forbidden
            .as_ref()
            .map_or(Ok(history), |error| Err(error.during("cannot read the tag's history").into()))
    }

    /// Runs reads, which an interruption may cut short at any point.
    async fn reading<T>(&self, reads: impl Future<Output = Result<T>>) -> Result<T> {
        self.cluster.unless_stopped(reads).await.map_err(Problem::new)?
    }
}
