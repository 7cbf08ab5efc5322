//! Helm's records of a release.

use std::collections::BTreeSet;

use futures::future::join_all;

use crate::cluster::{Error, Query, Reader};
use crate::object::{Object, Resource, kinds};
use crate::plan::helm::{self, Records, ReleaseName};
use crate::problem::Problem;

/// The metadata of the records, hidden or not, and their kind. Under `HELM_DRIVER=configmap` they are no Secrets.
async fn find(cluster: &impl Reader, release: &ReleaseName) -> Result<(Resource, Vec<Object>), Error> {
    let labels = release.selector(&[helm::VISIBLE, helm::HIDDEN]);
    let query = Query::within(&release.namespace).labelled(&labels).metadata();
    let secrets = cluster.list(&kinds::secrets(), query).await;
    if secrets.as_ref().map_or_else(Error::is_forbidden, Vec::is_empty) {
        let config_maps = Resource::namespaced("v1", "ConfigMap", "configmaps");
        if let Some(found) = cluster.list(&config_maps, query).await.ok().filter(|found| !found.is_empty()) {
            return Ok((config_maps, found));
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
    read.await.map_err(|error: Error| error.during(format!("cannot read {release}")))
}

/// Those of `releases` that Helm still has, or that cannot be looked up.
pub async fn installed_helm_releases(cluster: &impl Reader, releases: BTreeSet<ReleaseName>) -> BTreeSet<ReleaseName> {
    let found = join_all(releases.iter().map(|release| find(cluster, release))).await;
    let is_installed = |found: Result<(_, Vec<_>), _>| found.map_or(true, |(_, records)| helm::is_installed(&records));
    releases.into_iter().zip(found).filter_map(|(release, found)| is_installed(found).then_some(release)).collect()
}
