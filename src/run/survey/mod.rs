//! Gathers the facts that the planner asks for. It decides nothing, and cannot write.

mod credentials;
mod dry_run;
mod graph;
mod helm;
mod hooks;
mod inventory;
mod live;
mod managers;
mod other_tags;
mod search;
mod shared;

use std::collections::BTreeSet;

use futures::future::join_all;

pub use credentials::{credentials, secrets_used_by_data};
pub use dry_run::{address_holders, put_to_server, try_deletion, try_note};
pub use graph::{Memory, answer, look};
pub use helm::{helm_records, objects_of_helm};
pub use hooks::{hook_instances, is_at_work};
pub use inventory::{inventory, only_owned, owned};
pub use live::{is_local_failure, read, read_served, try_read_served};
pub use managers::managed_fields;
pub use search::tags_selector;
pub use shared::Shared;

use crate::cluster::{Error, Patience, Query, Reader};
use crate::object::schema::Schemas;
use crate::object::{Catalog, Object, Resource};
use crate::plan::candidates::Swept;
use crate::plan::{Input, Request, validation};
use crate::problem::Problem;

/// Lists in each of `namespaces`. Also returns those where that is forbidden.
async fn list_in_each<'a>(
    cluster: &impl Reader,
    resource: &Resource,
    namespaces: impl IntoIterator<Item = &'a String>,
    query: Query<'_>,
    keep: impl Fn(&Object) -> bool,
) -> Result<(Vec<Object>, Vec<&'a String>), Error> {
    list_in_each_as(cluster, resource, namespaces, query, |object| Some(object).filter(&keep)).await
}

async fn list_in_each_as<'a, T>(
    cluster: &impl Reader,
    resource: &Resource,
    namespaces: impl IntoIterator<Item = &'a String>,
    query: Query<'_>,
    keep: impl Fn(Object) -> Option<T>,
) -> Result<(Vec<T>, Vec<&'a String>), Error> {
    let list =
        async |namespace: &'a String| (namespace, cluster.list_as(resource, Query { namespace, ..query }, &keep).await);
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

/// The schemas of the input's kinds. Its own CRDs say what the server will hold by the time they are used.
pub async fn schemas(cluster: &impl Reader, catalog: &Catalog, input: &Input) -> Result<Schemas, Problem> {
    Ok(with_own_crds(server_schemas(cluster, &validation::versions_in_use(input, catalog)).await?, input))
}

async fn server_schemas(cluster: &impl Reader, api_versions: &BTreeSet<&str>) -> Result<Schemas, Problem> {
    cluster.schemas(api_versions).await.map_err(|error| error.during("cannot read the server's OpenAPI"))
}

fn with_own_crds(mut schemas: Schemas, input: &Input) -> Schemas {
    input.definitions().filter(|desired| desired.id.is_crd()).for_each(|crd| schemas.add_crd(&crd.config));
    schemas
}

/// The autoscalers of `namespaces`. Where they may not be listed, the input has to tell.
pub async fn autoscalers(
    cluster: &impl Reader,
    catalog: &Catalog,
    namespaces: &BTreeSet<String>,
) -> Result<Vec<Object>, Problem> {
    let Some(resource) = catalog.versions("autoscaling", "HorizontalPodAutoscaler").first() else {
        return Ok(Vec::new());
    };
    let listed = list_in_each(cluster, resource, namespaces, Query::default(), |_| true).await;
    Ok(listed.map_err(|error| error.during("cannot list autoscalers"))?.0)
}

/// What the selector of `clean` matches, kind by kind.
pub async fn sweep<'a>(cluster: &impl Reader, request: &'a Request) -> Vec<Swept<'a>> {
    let Some(sweep) = request.sweep() else { return Vec::new() };
    let labels = request.policy.filter.selector.to_string();
    let query = Query { patience: Patience::Brief, ..Query::within(&sweep.namespace).labelled(&labels) };
    sweep
        .kinds
        .iter()
        .zip(join_all(sweep.kinds.iter().map(|kind| cluster.list(kind, query.for_deleting(kind)))).await)
        .collect()
}
