//! What can be asked of a cluster without changing it.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use serde_json::Value;

use super::{Error, Patience, Written};
use crate::object::schema::Schemas;
use crate::object::{Id, Object, Resource, data};

/// Planning sees a cluster only through this, so it cannot write, and its tests can answer from memory.
pub trait Reader {
    /// The time, by the server's clock if there is one.
    fn now(&self) -> jiff::Timestamp {
        jiff::Timestamp::now()
    }

    async fn get(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Option<Object>, Error>;

    /// An object's `managedFields`, which every other read leaves out.
    async fn managed_fields(&self, resource: &Resource, id: &Id) -> Result<Vec<Value>, Error>;

    /// Lists page by page, and holds only what `keep` makes of each object. Between pages, `go_on` gets the number of
    /// objects kept and of those still to come.
    async fn scan<T>(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(Object) -> Option<T>,
        go_on: impl Fn(usize, Option<usize>) -> ControlFlow<()>,
    ) -> Result<Listing<T>, Error>;

    /// With `strict`, an unknown field is an error.
    async fn dry_run(&self, resource: &Resource, write: DryRun<'_>, strict: bool) -> Result<Written, Error>;

    /// A version that the server does not describe is left out.
    async fn schemas(&self, api_versions: &BTreeSet<&str>) -> Result<Schemas, Error>;

    /// How many requests may be in flight.
    fn concurrency(&self) -> usize;

    async fn get_by_id(&self, resource: &Resource, id: &Id) -> Result<Option<Object>, Error> {
        self.get(resource, &id.namespace, &id.name).await
    }

    async fn list(&self, resource: &Resource, query: Query<'_>) -> Result<Vec<Object>, Error> {
        self.list_where(resource, query, |_| true).await
    }

    /// Holds only one page of the objects that `keep` turns down.
    async fn list_where(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(&Object) -> bool,
    ) -> Result<Vec<Object>, Error> {
        self.list_as(resource, query, |object| Some(object).filter(&keep)).await
    }

    async fn list_as<T>(
        &self,
        resource: &Resource,
        query: Query<'_>,
        keep: impl Fn(Object) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        Ok(self.scan(resource, query, keep, |_, _| ControlFlow::Continue(())).await?.objects)
    }
}

/// A write that the server tries and does not store.
#[derive(Clone, Copy)]
pub enum DryRun<'a> {
    Delete(&'a Object),
    Create(&'a Object),
    Update { live: &'a Object, body: &'a Object },
}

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

    /// As much of each object as the laws of deleting need.
    pub fn for_deleting(self, resource: &Resource) -> Self {
        Self { metadata_only: !data::is_data_kind(resource.group(), &resource.kind), ..self }
    }

    pub fn metadata(self) -> Self {
        Self { metadata_only: true, ..self }
    }
}

pub struct Listing<T> {
    pub objects: Vec<T>,
    pub resource_version: String,
    /// False if the caller broke off.
    pub is_complete: bool,
}
