//! What is live of the input, and what else the tag has.

use std::collections::{BTreeSet, HashMap};
use std::convert::identity;
use std::sync::Arc;

use super::search::Search;
use crate::cluster::Reader;
use crate::history::History;
use crate::object::schema::Schemas;
use crate::object::{Catalog, Id, Packed, Resource};
use crate::plan::delete::{Ownership, Rules, ownership};
use crate::plan::{Basis, Desired, Found, Reading, Request};
use crate::problem::Problem;

/// The live objects of the input, and what else the tag search found.
pub async fn inventory(
    cluster: &impl Reader,
    catalog: &Catalog,
    request: &Request,
    earlier_namespaces: BTreeSet<String>,
) -> Result<(Reading<Packed>, Found), Problem> {
    // A version that this run adds cannot be read yet, but the object may exist under another.
    let readable =
        |it: &Desired| catalog.exact(it.config.api_version(), &it.id.kind).or_else(|| catalog.preferred(&it.id));
    let mut unread: HashMap<&Id, &Arc<Resource>> = request
        .input
        .selected()
        .filter(|it| it.role.is_ordinary())
        .filter_map(|it| Some((&it.id, readable(it)?)))
        .collect();
    let hold = |object| Packed::new(object, request.input.is_large());
    let mut reading = Reading::default();
    let mut found = Found::default();
    if request.searches() {
        let search = Search::new(request, earlier_namespaces);
        // The search lists the input's kinds anyway, so it reads most of the input on the way.
        let kinds: HashMap<_, _> = unread.iter().map(|(id, resource)| ((&*id.group, &*id.kind), *resource)).collect();
        let whole = |it: &Arc<Resource>| {
            kinds.get(&(it.group(), &*it.kind)).filter(|_| !search.full_scan).map(|it| Arc::clone(it))
        };
        let Found { objects, gaps } = search.run(cluster, catalog, whole, |it| (it.id(), hold(it))).await?;
        found.gaps = gaps;
        for (resource, (id, object)) in objects {
            match !search.full_scan && unread.get(&id).is_some_and(|wanted| **wanted == resource) {
                true => drop(reading.live.insert(id, object)),
                false => found.objects.push((resource, object.into_object())),
            }
        }
        unread.retain(|id, _| !reading.live.contains_key(*id));
    }
    let unread = unread.into_iter().map(|(id, resource)| (&**resource, id));
    reading.absorb(super::live::try_read(cluster, unread, hold).await?);
    Ok((reading, found))
}

/// The whole live objects that the request's own tag owns, and their schemas.
pub async fn owned(
    cluster: &impl Reader,
    catalog: &Catalog,
    request: &Request,
    history: Option<&History>,
) -> Result<(Found, Schemas), Problem> {
    let search = Search::new(request, history.map(History::namespaces).unwrap_or_default());
    let found = only_owned(search.run(cluster, catalog, |resource| Some(resource.clone()), identity).await?, request);
    let versions: BTreeSet<&str> = found.objects.iter().map(|(_, object)| object.api_version()).collect();
    let schemas = super::server_schemas(cluster, &versions).await?;
    Ok((found, schemas))
}

pub fn only_owned(mut found: Found, request: &Request) -> Found {
    let rules = Rules { tags: request.policy.tag.iter().cloned().collect(), ..request.rules() };
    found.objects.retain(|(_, object)| ownership(object, Basis::Tag, &rules) == Ownership::Ours);
    found
}
