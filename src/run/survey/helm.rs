//! Helm's records of a release.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use futures::future::join_all;

use crate::cluster::{Error, Query, Reader};
use crate::object::{Catalog, Id, Object, Resource, kinds};
use crate::plan::helm::{self, HelmRelease, Records, ReleaseName};
use crate::problem::Problem;

/// The metadata of the records, hidden or not, and their kind. Under `HELM_DRIVER=configmap` they are no Secrets.
async fn find(cluster: &impl Reader, release: &ReleaseName) -> Result<(Resource, Vec<Object>), Error> {
    let labels = release.selector(&[helm::VISIBLE, helm::HIDDEN]);
    let query = Query::within(&release.namespace).labelled(&labels).metadata();
    let secrets = cluster.list(&kinds::secrets(), query).await;
    if secrets.as_ref().map_or_else(Error::is_forbidden, Vec::is_empty) {
        let config_maps = Resource::namespaced("v1", "ConfigMap", "configmaps");
        match cluster.list(&config_maps, query).await {
            Ok(found) if !found.is_empty() => return Ok((config_maps, found)),
            Err(error) if !error.is_forbidden() => return Err(error),
            _ => {}
        }
    }
    Ok((kinds::secrets(), secrets?))
}

pub async fn helm_records(cluster: &impl Reader, release: &ReleaseName) -> Result<Records, Problem> {
    let read = async {
        let (resource, found) = find(cluster, release).await?;
        let has_owner = |owner| found.iter().any(|record| record.label(helm::OWNER) == Some(owner));
        let labels = release.selector(&[helm::VISIBLE]);
        let visible = match has_owner(helm::VISIBLE) {
            true => cluster.list(&resource, Query::within(&release.namespace).labelled(&labels)).await?,
            false => Vec::new(),
        };
        Ok(Records { resource: resource.into(), visible, has_hidden: has_owner(helm::HIDDEN) })
    };
    read.await.map_err(|error: Error| error.during(format!("cannot read {release}")).code("helm-unreadable"))
}

/// The objects that Helm has in each of `releases`. One that is not installed has none.
pub async fn objects_of_helm(
    cluster: &impl Reader,
    catalog: &Catalog,
    releases: BTreeSet<ReleaseName>,
) -> BTreeMap<ReleaseName, Result<HashSet<Id>, Problem>> {
    let read = async |name: &ReleaseName| {
        let release = HelmRelease::new(name.clone(), helm_records(cluster, name).await?, catalog)?;
        Ok(release.objects.into_keys().collect())
    };
    let found = join_all(releases.iter().map(read)).await;
    releases.into_iter().zip(found).collect()
}
