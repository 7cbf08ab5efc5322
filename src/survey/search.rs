//! The tag search: every kind once, by label, in parallel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::future::join_all;

use crate::cluster::{Error, Patience, Query, Reader};
use crate::object::record::carried_tag;
use crate::object::{Catalog, Object, Resource, kinds, marks};
use crate::plan::{Found, Request};
use crate::problem::{Problem, some_of};

const NOT_ANSWERING: &str = "not answering";
/// More would make a URL that a proxy may refuse, so then whatever has any tag is listed.
const MOST_TAGS: usize = 64;

pub struct Search<'a> {
    tags: &'a BTreeSet<String>,
    only_namespace: Option<&'a str>,
    /// Where to look if a cluster-wide list is forbidden.
    fallback: BTreeSet<String>,
    pub full_scan: bool,
}

impl<'a> Search<'a> {
    /// `fallback` has the namespaces that earlier releases used.
    pub fn new(request: &'a Request, mut fallback: BTreeSet<String>) -> Self {
        fallback.extend(request.input.namespaces());
        let options = request.purpose.deploy_options();
        let only_namespace = options.only_default_namespace.then_some(request.input.default_namespace.as_str());
        Self { tags: &request.tags, only_namespace, fallback, full_scan: options.full_scan }
    }

    /// Kinds for which `whole` gives a resource are read in full through it, which saves reading them again.
    /// Each object goes through `hold` as soon as its page has come.
    pub async fn run<T>(
        &self,
        cluster: &impl Reader,
        catalog: &Catalog,
        whole: impl Fn(&Arc<Resource>) -> Option<Arc<Resource>>,
        hold: impl Fn(Object) -> T,
    ) -> Result<Found<T>, Problem> {
        let tags: Vec<&str> = self.tags.iter().map(String::as_str).collect();
        let labels = match tags[..] {
            _ if self.full_scan => String::new(),
            [tag] => format!("{}={tag}", marks::TAG),
            _ if tags.len() > MOST_TAGS => marks::TAG.to_owned(),
            _ => format!("{} in ({})", marks::TAG, tags.join(",")),
        };
        let search = async |preferred: &Arc<Resource>| {
            let whole = whole(preferred);
            // What backs another kind may be down for good, and must not stall every run.
            let patience = if kinds::is_built_in(preferred.group()) { Patience::Full } else { Patience::Brief };
            let query = Query { labels: &labels, patience, ..Query::default() };
            let query = if whole.is_some() { query } else { query.for_guards(preferred) };
            let resource = whole.unwrap_or_else(|| preferred.clone());
            let listed = self.list(cluster, &resource, query, &hold).await;
            (resource, listed)
        };
        let mut found = Found { objects: Vec::new(), gaps: BTreeMap::new() };
        for (resource, listed) in join_all(catalog.collectable().map(search)).await {
            let (objects, gap) = match listed {
                Ok(listed) => listed,
                // Its CRD has been deleted since discovery.
                Err(error) if error.is_not_found() => continue,
                Err(error @ Error::Api { code: 402.., .. }) => {
                    (Vec::new(), Some(format!("failing with HTTP {}", error.code())))
                }
                // A conversion webhook that hangs takes its kind along.
                Err(Error::Lost(_)) if !kinds::is_built_in(resource.group()) => {
                    (Vec::new(), Some(NOT_ANSWERING.to_owned()))
                }
                Err(error) => return Err(error.during(format!("cannot list {}", resource.full_name()))),
            };
            gap.into_iter().for_each(|gap| found.gaps.entry(gap).or_default().push(resource.full_name()));
            found.objects.extend(objects.into_iter().map(|object| (resource.clone(), object)));
        }
        if !catalog.dead.is_empty() {
            found.gaps.entry(NOT_ANSWERING.to_owned()).or_default().extend(catalog.dead.iter().cloned());
        }
        Ok(found)
    }

    /// The objects of one kind, and why they may not be all.
    async fn list<T>(
        &self,
        cluster: &impl Reader,
        resource: &Resource,
        query: Query<'_>,
        hold: impl Fn(Object) -> T,
    ) -> Result<(Vec<T>, Option<String>), Error> {
        let is_tagged = |object: &Object| match self.full_scan {
            true => carried_tag(object).is_some_and(|tag| self.tags.contains(&tag)),
            false => object.label(marks::TAG).is_some_and(|tag| self.tags.contains(tag)),
        };
        let keep = |object| Some(object).filter(is_tagged).map(&hold);
        let namespace = self.only_namespace.unwrap_or_default();
        match cluster.list_as(resource, Query { namespace, ..query }, keep).await {
            Err(error) if error.is_forbidden() => {}
            listed => return Ok((listed?, None)),
        }
        let namespaces: Vec<&String> =
            self.fallback.iter().filter(|_| resource.namespaced && namespace.is_empty()).collect();
        let (objects, forbidden) =
            super::list_in_each_as(cluster, resource, namespaces.iter().copied(), query, keep).await?;
        let gap = match some_of(namespaces.into_iter().filter(|namespace| !forbidden.contains(namespace))) {
            searched if searched.is_empty() => "forbidden".to_owned(),
            searched => format!("allowed only in {searched}"),
        };
        Ok((objects, Some(gap)))
    }
}
