//! Which Secrets data uses, going by an input and by what runs.

use std::collections::{BTreeSet, HashSet};

use futures::future::try_join_all;

use crate::cluster::{Error, Query, Reader};
use crate::object::{Id, Object, kinds};
use crate::plan::charts::credentials::used_by_data;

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
