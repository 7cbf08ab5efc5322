//! What earlier runs have left of a hook.

use crate::cluster::{Error, Query, Reader};
use crate::object::{Id, Object, Resource, hook, kinds};
use crate::plan::{Desired, hooks};

/// The object of the hook's name, or those that were generated from it. What may not be read counts as none.
pub async fn hook_instances(cluster: &impl Reader, resource: &Resource, hook: &Desired) -> Result<Vec<Object>, Error> {
    let is_instance = |live: &Object| hook::generator(live).as_ref() == Some(&hook.id);
    let found = match hook.config.name().is_empty() {
        true => cluster.list_where(resource, Query::within(&hook.id.namespace), is_instance).await,
        false => cluster.get_by_id(resource, &hook.id).await.map(Vec::from_iter),
    };
    match found {
        Err(error) if error.is_forbidden() || error.is_not_found() => Ok(Vec::new()),
        found => found,
    }
}

/// Whether the Job or Pod is at work. A Job whose pods cannot be listed is taken to be.
pub async fn is_at_work(cluster: &impl Reader, resource: &Resource, id: &Id) -> Result<bool, Error> {
    let Some(live) = cluster.get_by_id(resource, id).await?.filter(hooks::is_unfinished) else { return Ok(false) };
    if !id.is_job() {
        return Ok(hooks::is_at_work(&live));
    }
    let labels = format!("batch.kubernetes.io/controller-uid={}", live.uid());
    let pods = cluster.list(&kinds::pods(), Query::within(&id.namespace).labelled(&labels)).await;
    Ok(pods.map_or(true, |pods| pods.iter().any(hooks::is_at_work)))
}
