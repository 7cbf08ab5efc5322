//! Which Secrets data uses, and who has set their values.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::future::{join_all, try_join_all};

use crate::cluster::{Error, Query, Reader};
use crate::history::History;
use crate::object::{Catalog, Id, Object, kinds};
use crate::plan::Reading;
use crate::plan::charts::credentials::used_by_data;
use crate::plan::rollback::{Credentials, Earlier};
use crate::problem::Problem;

/// Those that `configs` say so of, or the workloads and PVCs in `namespaces`.
pub async fn secrets_used_by_data(
    cluster: &impl Reader,
    configs: &[&Object],
    namespaces: BTreeSet<&str>,
) -> Result<HashSet<Id>, Error> {
    let users = kinds::workloads().filter(|it| ["Deployment", "StatefulSet"].contains(&&*it.kind));
    let kinds = Vec::from_iter(users.chain([kinds::claims()]));
    let lists = namespaces.iter().flat_map(|it| kinds.iter().map(|kind| cluster.list(kind, Query::within(it))));
    let live = try_join_all(lists).await?;
    Ok(used_by_data(configs.iter().copied().chain(live.iter().flatten())))
}

/// Of the Secrets of a chart that data uses, and that a rollback would give other values.
pub async fn credentials(
    cluster: &impl Reader,
    catalog: &Catalog,
    history: &History,
    earlier: &Earlier<'_>,
    live: &Reading,
) -> Result<HashMap<Id, Credentials>, Problem> {
    let mut secrets = earlier.changed_chart_secrets(live);
    // The live Secrets may say that they are data, where the earlier ones do not.
    let configs = Vec::from_iter(earlier.objects().into_iter().map(|it| it.0).chain(secrets.iter().copied()));
    // What cannot be checked is taken to be used.
    if let Ok(used) = secrets_used_by_data(cluster, &configs, secrets.iter().map(|it| it.namespace()).collect()).await {
        secrets.retain(|it| used.contains(&it.id()));
    }
    let managers = super::managed_fields(cluster, catalog, secrets.into_iter()).await?;
    let read = async |revision| {
        // A revision that cannot be read vouches for no value.
        let content = history.content(cluster, revision).await.unwrap_or_default();
        Vec::from_iter(content.all().filter(|it| managers.contains_key(&it.id())).cloned())
    };
    // A rollback has no values of its own, but may have kept an edited one.
    let updates = history.revisions.iter().filter(|it| it.summary.rollback_to.is_none() && !managers.is_empty());
    let stored = join_all(updates.map(read)).await;
    let versions = || stored.iter().flatten().chain(earlier.written.iter().copied());
    let with_versions = |(id, managers): (Id, _)| {
        let released = versions().filter(|it| it.id() == id).cloned().collect();
        (id, Credentials { managers, released })
    };
    Ok(managers.into_iter().map(with_versions).collect())
}
