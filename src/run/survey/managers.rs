//! Who has set which field of a live object.

use std::collections::HashMap;

use futures::future::try_join_all;
use serde_json::Value;

use crate::cluster::Reader;
use crate::object::{Catalog, Id, Object};
use crate::problem::Problem;

/// The `managedFields` of each object, at the cost of a request. One that has gone, or may only be listed, has none.
pub async fn managed_fields<'a>(
    cluster: &impl Reader,
    catalog: &Catalog,
    objects: impl Iterator<Item = &'a Object>,
) -> Result<HashMap<Id, Vec<Value>>, Problem> {
    let read = async |(resource, id): (_, Id)| match cluster.managed_fields(resource, &id).await {
        Ok(managers) => Ok((id, managers)),
        Err(error) if error.is_not_found() || error.is_forbidden() => Ok((id, Vec::new())),
        Err(error) => Err(error.during(format!("cannot read {id}"))),
    };
    let served = objects.filter_map(|it| Some((&**catalog.exact(it.api_version(), it.kind())?, it.id())));
    Ok(try_join_all(served.map(read)).await?.into_iter().collect())
}
