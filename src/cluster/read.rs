//! Gets and lists. Every read is up to date: none is answered from a stale cache.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use bytes::Bytes;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::parse::{self, Item, Page};
use super::request::{Request, path};
use super::{Cluster, Deletion, DryRun, Error, Listing, Mode, Query, Reader, Written};
use crate::object::schema::Schemas;
use crate::object::{Id, Object, Resource, items};

const PAGE_SIZE: &str = "500";
/// A smaller page is parsed in less time than a thread takes to start.
const LARGE_PAGE_BYTES: usize = 64 << 10;
pub(super) const METADATA_LIST: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1,application/json";
/// How often a list starts over because its continue token has expired.
const RESTARTS: u32 = 6;

impl Query<'_> {
    pub(super) fn request(self, resource: &Resource) -> Request {
        let request = Request { patience: self.patience, ..Request::get(path(resource, self.namespace, "")) };
        request.query("labelSelector", self.labels).query("fieldSelector", self.fields)
    }
}

impl Cluster {
    /// The lists of a search come in at the same time, so the large ones are parsed side by side.
    async fn parse_page(&self, body: Bytes) -> Result<Page, Error> {
        let (is_large, shows_editors) = (body.len() > LARGE_PAGE_BYTES, self.connection.shows_editors);
        let parse = move || parse::page(&body, shows_editors);
        if is_large { spawn_blocking(parse).await.map_err(|error| Error::Lost(error.to_string()))? } else { parse() }
    }

    /// The definitions of the columns that `kubectl get` prints for an object. One that has gone has none.
    pub async fn columns(&self, resource: &Resource, id: &Id) -> Result<Value, Error> {
        match self.send(&Request { accept: TABLE, ..Request::get(path(resource, &id.namespace, &id.name)) }).await {
            Err(error) if error.is_not_found() => Ok(Value::Null),
            answer => Ok(parse::json::<Value>(&answer?.body)?.get("columnDefinitions").cloned().unwrap_or_default()),
        }
    }
}

impl Reader for Cluster {
    fn now(&self) -> jiff::Timestamp {
        Cluster::now(self)
    }

    async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Object>, Error> {
        match self.send(&Request::get(path(resource, namespace, name))).await {
            Ok(answer) => Ok(Some(parse::json::<Item>(&answer.body)?.of(resource))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn managed_fields(&self, resource: &Resource, id: &Id) -> Result<Vec<Value>, Error> {
        let answer = self.send(&Request::get(path(resource, &id.namespace, &id.name))).await?;
        Ok(items(&parse::json::<Value>(&answer.body)?["metadata"]["managedFields"]).to_vec())
    }

    async fn scan<T>(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(Object) -> Option<T>,
        go_on: impl Fn(usize, Option<usize>) -> ControlFlow<()>,
    ) -> Result<Listing<T>, Error> {
        let (mut objects, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let mut request = query.request(resource).query("limit", PAGE_SIZE).query("continue", &token);
            if query.metadata_only {
                request.accept = METADATA_LIST;
            }
            let page = match self.send(&request).await {
                Ok(answer) => self.parse_page(answer.body).await?,
                Err(error) if error.code() == 410 && restarts < RESTARTS => {
                    (objects, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                    continue;
                }
                Err(error) => return Err(error),
            };
            objects.extend(page.items.into_iter().flatten().map(|item| item.of(resource)).filter_map(&keep));
            let next = page.metadata.r#continue;
            if !next.is_empty() && next == token {
                return Err(Error::Malformed("a list that does not advance".to_owned()));
            }
            if next.is_empty() || go_on(objects.len(), page.metadata.remaining_item_count).is_break() {
                let resource_version = page.metadata.resource_version;
                return Ok(Listing { objects, resource_version, is_complete: next.is_empty() });
            }
            token = next;
        }
    }

    async fn dry_run(&self, resource: &Resource, write: DryRun<'_>, strict: bool) -> Result<Written, Error> {
        let mode = Mode { dry_run: true, strict, ..Mode::default() };
        match write {
            DryRun::Delete(live) => {
                // A preview stores nothing, so it need not lose a race with a controller.
                let lingering =
                    self.delete(resource, live, Deletion { despite_changes: true, ..Deletion::default() }, mode);
                Ok(Written { object: lingering.await?.unwrap_or_default(), warnings: Vec::new() })
            }
            DryRun::Create(body) => self.create(resource, body, mode).await,
            DryRun::Update { live, body } => self.update(resource, live, body, mode).await,
        }
    }

    async fn schemas(&self, api_versions: &BTreeSet<&str>) -> Result<Schemas, Error> {
        self.fetch_schemas(api_versions).await
    }

    fn concurrency(&self) -> usize {
        self.concurrency
    }
}
