//! Follows objects as they change.

use std::collections::HashSet;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::time::Duration;

use futures::future::try_join_all;
use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::parse::{self, Item};
use super::{Cluster, Error, Query, Reader, backoff};
use crate::object::{Id, Object, Resource};

/// The server ends each watch after this long, so that one which has silently died is not trusted for ever.
const WATCH_SECONDS: u64 = 60;
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// The requests that waits repeat go at 20 a second, all together, after a burst of 10.
const POLL_SPACING: Duration = Duration::from_millis(50);
const POLL_BURST: u32 = 10;

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Item,
}

/// What has been seen of an object.
pub enum Sighting {
    Present(Object),
    /// Its last state.
    Deleted(Object),
    Absent,
}

impl Cluster {
    /// Waits for the turn of a request that a wait makes again and again.
    pub async fn poll_turn(&self) {
        let mut due = self.connection.polls_due.lock().await;
        *due = (*due).max(Instant::now()) + POLL_SPACING;
        sleep(due.saturating_duration_since(Instant::now()).saturating_sub(POLL_SPACING * POLL_BURST)).await;
    }

    /// Calls `seen` with the state of each object, then with every change, until dropped. With `version`, it starts
    /// with the changes since that resourceVersion, so an object that has come and gone meanwhile is still seen.
    ///
    /// It ends only if the objects cannot be read at all.
    pub async fn follow(
        &self,
        resource: &Resource,
        ids: &HashSet<&Id>,
        version: Option<&str>,
        seen: impl Fn(&Id, Sighting),
    ) -> Error {
        let namespaces: HashSet<&str> = ids.iter().map(|id| id.namespace.as_str()).collect();
        let only = ids.iter().next().filter(|_| ids.len() == 1);
        let fields =
            only.filter(|id| !id.name.contains([',', '=', '\\'])).map(|id| format!("metadata.name={}", id.name));
        let namespace = namespaces.iter().next().filter(|_| namespaces.len() == 1).copied().unwrap_or_default();
        let query = Query { fields: fields.as_deref().unwrap_or_default(), ..Query::within(namespace) };
        let changed = |object: Object, is_deleted| {
            if let Some(id) = ids.get(&object.id()) {
                seen(id, if is_deleted { Sighting::Deleted(object) } else { Sighting::Present(object) });
            }
        };
        let list = async || {
            let is_followed = |object: Object| ids.contains(&object.id()).then_some(object);
            let listing = self.scan(resource, query, is_followed, |_, _| ControlFlow::Continue(())).await?;
            let present: HashSet<Id> = listing.objects.iter().map(Object::id).collect();
            listing.objects.into_iter().for_each(|object| changed(object, false));
            ids.iter().filter(|id| !present.contains(id)).for_each(|id| seen(id, Sighting::Absent));
            Ok(listing.resource_version)
        };
        let mut reached = version.unwrap_or_default().to_owned();
        for failures in 0.. {
            let list_and_watch = async {
                if reached.is_empty() {
                    reached = list().await?;
                }
                self.watch(resource, query, &mut reached, &changed).await
            };
            match list_and_watch.await {
                Err(error) if is_final(&error) => break,
                // Only an expired watch makes a caller that wants every change start again from a list.
                ended if version.is_none() || ended.as_ref().is_err_and(|it| !it.is_transient()) => reached.clear(),
                _ => {}
            }
            sleep(backoff(failures)).await;
        }
        // The account may only get, or the kind itself is gone.
        let get = async |id: &&Id| {
            seen(id, self.get_by_id(resource, id).await?.map_or(Sighting::Absent, Sighting::Present));
            Ok::<_, Error>(())
        };
        let poll = async {
            try_join_all(ids.iter().map(get)).await?;
            loop {
                sleep(POLL_INTERVAL).await;
                for id in ids {
                    self.poll_turn().await;
                    get(id).await?;
                }
            }
        };
        let Err(error): Result<Infallible, Error> = poll.await;
        error
    }

    /// Calls `seen` with every state of the objects that `query` finds, until dropped or until they cannot be listed.
    pub async fn follow_all(&self, resource: &Resource, query: Query<'_>, seen: impl Fn(Object)) -> Error {
        let mut may_watch = true;
        loop {
            self.poll_turn().await;
            match self.scan(resource, query, Some, |_, _| ControlFlow::Continue(())).await {
                Err(error) if is_final(&error) => return error,
                Err(_) => {}
                Ok(mut listing) => {
                    listing.objects.into_iter().for_each(&seen);
                    if may_watch {
                        let ended = self.watch(resource, query, &mut listing.resource_version, &|it, _| seen(it)).await;
                        may_watch = !ended.is_err_and(|error| is_final(&error));
                    }
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Gives `changed` each object that changes after `version`, and whether the change is its deletion.
    /// `version` moves on with the changes.
    async fn watch(
        &self,
        resource: &Resource,
        query: Query<'_>,
        version: &mut String,
        changed: &impl Fn(Object, bool),
    ) -> Result<(), Error> {
        let request = query.request(resource).query("watch", "true").query("resourceVersion", version);
        // Bookmarks keep the version of a quiet watch from expiring.
        let request = request.query("allowWatchBookmarks", "true");
        let mut body = self.stream(&request.query("timeoutSeconds", &WATCH_SECONDS.to_string())).await?;
        let mut buffer = Vec::new();
        while let Ok(Some(Ok(frame))) = timeout(Duration::from_secs(WATCH_SECONDS + 5), body.frame()).await {
            buffer.extend(frame.data_ref().into_iter().flatten());
            let complete = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in buffer[..complete].split_inclusive(|byte| *byte == b'\n') {
                let event: WatchEvent = parse::json(line)?;
                let Some(object) = event.object.unless_status(resource) else {
                    version.clear();
                    return Ok(());
                };
                object.resource_version().clone_into(version);
                if event.r#type != "BOOKMARK" {
                    changed(object, event.r#type == "DELETED");
                }
            }
            buffer.drain(..complete);
        }
        Ok(())
    }
}

/// Whether asking again would get the same answer.
fn is_final(error: &Error) -> bool {
    error.is_forbidden() || matches!(error.code(), 401 | 404 | 405)
}
