//! Gets and lists. Every read is up to date: none is answered from a stale cache.

use std::ops::ControlFlow;

use super::parse::{self, Item, Page};
use super::request::{Request, path};
use super::{Cluster, Error, Patience};
use crate::object::{Object, Resource};

const PAGE_SIZE: &str = "500";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
/// How often a list starts over because its continue token has expired.
const RESTARTS: u32 = 6;

/// What to list. The default is every whole object in every namespace.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    pub namespace: &'a str,
    pub labels: &'a str,
    pub fields: &'a str,
    pub metadata_only: bool,
    pub patience: Patience,
}

impl<'a> Query<'a> {
    pub fn within(namespace: &'a str) -> Self {
        Self { namespace, ..Self::default() }
    }

    pub fn labelled(self, labels: &'a str) -> Self {
        Self { labels, ..self }
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    pub(super) fn request(self, resource: &Resource) -> Request {
        let request = Request { patience: self.patience, ..Request::get(path(resource, self.namespace, "")) };
        request.query("labelSelector", self.labels).query("fieldSelector", self.fields)
    }
}

pub struct Listing {
    pub objects: Vec<Object>,
    pub resource_version: String,
    /// False if the caller broke off.
    pub is_complete: bool,
}

impl Cluster {
    pub async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Object>, Error> {
        match self.send(&Request::get(path(resource, namespace, name))).await {
            Ok(answer) => Ok(Some(parse::json::<Item>(&answer.body)?.of(resource))),
            Err(error) if error.is_not_found() => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn list(&self, resource: &Resource, query: Query<'_>) -> Result<Vec<Object>, Error> {
        self.list_where(resource, query, |_| true).await
    }

    /// Holds only one page of the objects that `keep` turns down.
    pub async fn list_where(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, Error> {
        Ok(self.scan(resource, query, keep, |_, _| ControlFlow::Continue(())).await?.objects)
    }

    /// Lists page by page. Between pages, `go_on` gets the number of objects kept and of those still to come.
    pub async fn scan(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(&Object) -> bool,
        go_on: impl Fn(usize, Option<usize>) -> ControlFlow<()>,
    ) -> Result<Listing, Error> {
        let (mut objects, mut token, mut restarts) = (Vec::new(), String::new(), 0);
        loop {
            let mut request = query.request(resource).query("limit", PAGE_SIZE).query("continue", &token);
            if query.metadata_only {
                request.accept = METADATA_LIST;
            }
            let page: Page = match self.send(&request).await {
                Ok(answer) => parse::json(&answer.body)?,
                Err(error) if error.code() == 410 && restarts < RESTARTS => {
                    (objects, token, restarts) = (Vec::new(), String::new(), restarts + 1);
                    continue;
                }
                Err(error) => return Err(error),
            };
            objects.extend(page.items.into_iter().flatten().map(|item| item.of(resource)).filter(&keep));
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
}
