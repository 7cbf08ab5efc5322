//! Reads which custom kinds print a `Ready` column.

use std::collections::{BTreeMap, HashMap};

use futures::future::try_join_all;

use crate::cluster::{Cluster, Reader};
use crate::object::health::ReadyColumn;
use crate::object::{Id, Resource, kinds};
use crate::problem::Problem;

/// By the kinds of `objects`, the column of each that has one.
pub async fn ready_columns<'a>(
    cluster: &Cluster,
    objects: impl Iterator<Item = (&'a Resource, &'a Id)>,
) -> Result<HashMap<Resource, ReadyColumn>, Problem> {
    let kinds: BTreeMap<&Resource, &Id> = objects.filter(|(it, _)| !kinds::is_built_in(it.group())).collect();
    let crds =
        Resource::cluster_scoped("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions");
    let read = async |(resource, id): (&Resource, &Id)| {
        let column = match cluster.get(&crds, "", &resource.full_name()).await {
            // An account that is bound to a namespace sees only the names of the columns.
            Err(error) if error.is_forbidden() => cluster.columns(resource, id).await.map(|it| ReadyColumn::among(&it)),
            crd => crd.map(|crd| ReadyColumn::of_crd(&crd?, &resource.api_version)),
        };
        let unknown = format!("cannot tell whether {} report their readiness", resource.full_name());
        let column = column.map_err(|error| error.during(unknown).code("readiness-unknown"))?;
        Ok::<_, Problem>(column.map(|column| (resource.clone(), column)))
    };
    Ok(try_join_all(kinds.into_iter().map(read)).await?.into_iter().flatten().collect())
}
