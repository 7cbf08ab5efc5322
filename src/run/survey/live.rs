//! Reads named objects in as few requests as pays off.

use std::collections::{BTreeMap, HashSet};
use std::convert::identity;
use std::ops::ControlFlow;

use futures::future::try_join_all;

use crate::cluster::Reader;
use crate::cluster::{Error, Query};
use crate::object::{Catalog, Id, Object, Resource, kinds};
use crate::plan::Reading;
use crate::problem::Problem;

/// Up to this many objects are fetched one by one, since a list may hold any number of others.
const FEW: usize = 8;
/// One GET costs about as much as this many items of a list.
const ITEMS_PER_GET: usize = 20;

/// Reads each object in the version that the server prefers. One of a kind that it does not serve counts as gone.
pub async fn read_served<'a>(
    cluster: &impl Reader,
    catalog: &'a Catalog,
    ids: impl IntoIterator<Item = &'a Id>,
) -> Result<Reading, Problem> {
    try_read_served(cluster, catalog, ids).await?.require(|_| true)
}

pub async fn try_read_served<'a>(
    cluster: &impl Reader,
    catalog: &'a Catalog,
    ids: impl IntoIterator<Item = &'a Id>,
) -> Result<Reading, Problem> {
    try_read(cluster, ids.into_iter().filter_map(|id| Some((&**catalog.preferred(id)?, id))), identity).await
}

pub async fn read<'a>(
    cluster: &impl Reader,
    objects: impl IntoIterator<Item = (&'a Resource, &'a Id)>,
) -> Result<Reading, Problem> {
    try_read(cluster, objects, identity).await?.require(|_| true)
}

/// Whether a read has failed for a reason that lies with the object or with what backs its kind, and not with the server.
pub fn is_local_failure(error: &Error, resource: &Resource) -> bool {
    match error {
        Error::Api { code: 500, .. } | Error::Malformed(_) => true,
        Error::Api { code: 429 | 501.., .. } | Error::Lost(_) => !kinds::is_built_in(resource.group()),
        _ => false,
    }
}

/// Goes on past an object that cannot be read. Each of the others goes through `hold` as soon as it has come.
pub async fn try_read<'a, T: Clone + Default>(
    cluster: &impl Reader,
    objects: impl IntoIterator<Item = (&'a Resource, &'a Id)>,
    hold: impl Fn(Object) -> T,
) -> Result<Reading<T>, Problem> {
    let mut kinds: BTreeMap<&Resource, BTreeMap<&str, Vec<&Id>>> = BTreeMap::new();
    for (resource, id) in objects {
        kinds.entry(resource).or_default().entry(&id.namespace).or_default().push(id);
    }
    let mut batches = Vec::new();
    for (resource, namespaces) in kinds {
        if namespaces.len() > FEW {
            batches.push(read_batch(cluster, resource, "", namespaces.into_values().flatten().collect(), &hold));
        } else {
            batches.extend(
                namespaces.into_iter().map(|(namespace, ids)| read_batch(cluster, resource, namespace, ids, &hold)),
            );
        }
    }
    let mut reading = Reading::default();
    try_join_all(batches).await?.into_iter().for_each(|batch| reading.absorb(batch));
    Ok(reading)
}

async fn read_batch<T: Clone + Default>(
    cluster: &impl Reader,
    resource: &Resource,
    namespace: &str,
    ids: Vec<&Id>,
    hold: impl Fn(Object) -> T,
) -> Result<Reading<T>, Problem> {
    let mut reading = Reading::default();
    if ids.len() > FEW {
        let wanted: HashSet<&Id> = ids.iter().copied().collect();
        let go_on = |found: usize, remaining: Option<usize>| {
            let pays_off = remaining.unwrap_or(1) <= ids.len().saturating_sub(found) * ITEMS_PER_GET;
            if pays_off { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        };
        let keep = |object: Object| wanted.get(&object.id()).map(|id| (Id::clone(id), hold(object)));
        match cluster.scan(resource, Query::within(namespace), keep, go_on).await {
            Ok(listing) => {
                reading.live.extend(listing.objects);
                if listing.is_complete {
                    return Ok(reading);
                }
            }
            // Someone else's object may be what makes the list unreadable.
            Err(error) if matches!(error.code(), 403..=405) || is_local_failure(&error, resource) => {}
            Err(error) => return Err(error.during(format!("cannot list {}", resource.full_name()))),
        }
    }
    let get = async |id: &Id| match cluster.get_by_id(resource, id).await {
        Ok(live) => {
            Ok(Reading { live: live.map(|live| (id.clone(), hold(live))).into_iter().collect(), ..Reading::default() })
        }
        Err(error) if error.is_forbidden() => Ok(Reading { forbidden: [id.clone()].into(), ..Reading::default() }),
        Err(error) if is_local_failure(&error, resource) => {
            Ok(Reading { failed: [(id.clone(), error)].into(), ..Reading::default() })
        }
        Err(error) => Err(error.during(format!("cannot read {id}"))),
    };
    let rest = try_join_all(ids.into_iter().filter(|id| !reading.live.contains_key(id)).map(get)).await?;
    rest.into_iter().for_each(|one| reading.absorb(one));
    Ok(reading)
}
