//! Gathers the facts that the planner asks for.

mod addresses;
pub mod dry_run;
mod live;
pub mod replacement;
mod search;
mod surroundings;

use std::collections::{BTreeSet, HashSet};

pub use live::{Reading, read};
pub use search::{Found, Search};
pub use surroundings::{claims_and_users, surroundings};

use crate::cluster::Reader;
use crate::cluster::{Cluster, Error, Query};
use crate::object::{Catalog, Id, Object, Resource};
use crate::plan::change;
use crate::problem::Problem;

/// Lists in each of `namespaces`. Also returns those where that is forbidden.
async fn list_in_each<'a>(
    cluster: &Cluster,
    resource: &Resource,
    namespaces: impl IntoIterator<Item = &'a String>,
    query: Query<'_>,
    keep: impl Fn(&Object) -> bool,
) -> Result<(Vec<Object>, Vec<&'a String>), Error> {
    let list = async |namespace: &'a String| {
        (namespace, cluster.list_where(resource, Query { namespace, ..query }, &keep).await)
    };
    let (mut objects, mut forbidden) = (Vec::new(), Vec::new());
    for (namespace, listed) in futures::future::join_all(namespaces.into_iter().map(list)).await {
        match listed {
            Ok(listed) => objects.extend(listed),
            Err(error) if error.is_forbidden() => forbidden.push(namespace),
            Err(error) => return Err(error),
        }
    }
    Ok((objects, forbidden))
}

/// What the autoscalers of `namespaces` target. Where they may not be listed, the input has to tell.
pub async fn autoscaled(
    cluster: &Cluster,
    catalog: &Catalog,
    namespaces: &BTreeSet<String>,
) -> Result<HashSet<Id>, Problem> {
    let Some(resource) = catalog.versions("autoscaling", "HorizontalPodAutoscaler").first() else {
        return Ok(HashSet::new());
    };
    let listed = list_in_each(cluster, resource, namespaces, Query::default(), |_| true).await;
    let (autoscalers, _) = listed.map_err(|error| error.during("cannot list autoscalers"))?;
    Ok(autoscalers.iter().filter_map(change::scale_target).collect())
}
