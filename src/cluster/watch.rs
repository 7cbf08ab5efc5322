//! Follows named objects as they change.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use super::parse::{self, Item};
use super::{Cluster, Error, Query, Reader, backoff};
use crate::object::{Id, Object, Resource};

/// The server ends each watch after this long, so that one which has silently died is not trusted for ever.
const WATCH_SECONDS: u64 = 60;
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct WatchEvent {
    r#type: String,
    object: Item,
}

impl Cluster {
    /// Calls `seen` with the state of each object, then with every change, until dropped. `None` is gone.
    ///
    /// It ends only if the objects cannot be read at all.
    pub async fn follow(&self, resource: &Resource, ids: &HashSet<&Id>, seen: impl Fn(&Id, Option<Object>)) -> Error {
        let namespaces: HashSet<&str> = ids.iter().map(|id| id.namespace.as_str()).collect();
        let only = ids.iter().next().filter(|_| ids.len() == 1);
        let fields =
            only.filter(|id| !id.name.contains([',', '=', '\\'])).map(|id| format!("metadata.name={}", id.name));
        let namespace = namespaces.iter().next().filter(|_| namespaces.len() == 1).copied().unwrap_or_default();
        let query = Query { fields: fields.as_deref().unwrap_or_default(), ..Query::within(namespace) };
        for failures in 0.. {
            match self.list_and_watch(resource, query, ids, &seen).await {
                Err(error) if error.is_forbidden() || matches!(error.code(), 401 | 404 | 405) => break,
                // An expired or dropped watch starts again from a fresh list.
                _ => sleep(backoff(failures)).await,
            }
        }
        // The account may only get, or the kind itself is gone.
        loop {
            let poll = |id| async move { self.get_by_id(resource, id).await.map(|object| (id, object)) };
            match futures::future::try_join_all(ids.iter().copied().map(poll)).await {
                Ok(states) => states.into_iter().for_each(|(id, object)| seen(id, object)),
                Err(error) => return error,
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn list_and_watch(
        &self,
        resource: &Resource,
        query: Query<'_>,
        ids: &HashSet<&Id>,
        seen: &impl Fn(&Id, Option<Object>),
    ) -> Result<(), Error> {
        let listing = self.scan(resource, query, |it| ids.contains(&it.id()), |_, _| ControlFlow::Continue(())).await?;
        let mut absent = ids.clone();
        for object in listing.objects {
            let id = object.id();
            absent.remove(&id);
            seen(&id, Some(object));
        }
        absent.into_iter().for_each(|id| seen(id, None));

        let request =
            query.request(resource).query("watch", "true").query("resourceVersion", &listing.resource_version);
        let mut body = self.stream(&request.query("timeoutSeconds", &WATCH_SECONDS.to_string())).await?;
        let mut buffer = Vec::new();
        while let Ok(Some(Ok(frame))) = timeout(Duration::from_secs(WATCH_SECONDS + 5), body.frame()).await {
            buffer.extend(frame.data_ref().into_iter().flatten());
            let complete = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
            for line in buffer[..complete].split_inclusive(|byte| *byte == b'\n') {
                let event: WatchEvent = parse::json(line)?;
                let Some(object) = event.object.unless_status(resource) else { return Ok(()) };
                if let Some(id) = ids.get(&object.id()) {
                    seen(id, (event.r#type != "DELETED").then_some(object));
                }
            }
            buffer.drain(..complete);
        }
        Ok(())
    }
}
