//! The cluster IPs and node ports that Services pin. A dry run does not notice all that are taken.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::cluster::{Cluster, Error, Query};
use crate::object::{Id, Object, Resource};
use crate::plan::{Apply, Check, Plan, replace};

/// What `body` pins and `live` does not hold already.
pub fn new_pins(body: &Object, live: Option<&Object>) -> HashSet<Value> {
    let held = live.map(|live| replace::addresses(live)).unwrap_or_default();
    replace::addresses(body).into_iter().filter(|address| !held.contains(address)).cloned().collect()
}

/// The first of `services` that has one of `pins`, and which.
pub fn clash<'a>(pins: &HashSet<Value>, services: impl IntoIterator<Item = &'a Object>) -> Option<(Id, &'a Value)> {
    services
        .into_iter()
        .find_map(|it| Some((it.id(), replace::addresses(it).into_iter().find(|it| pins.contains(it))?)))
}

/// The live Services that hold any of `pins`. An account that may not see all of them looks in `namespaces`.
pub async fn holders(
    cluster: &Cluster,
    resource: &Resource,
    pins: &HashSet<Value>,
    namespaces: &[&str],
) -> Result<Vec<Object>, Error> {
    if pins.is_empty() {
        return Ok(Vec::new());
    }
    let holds = |service: &Object| clash(pins, [service]).is_some();
    match cluster.list_where(resource, Query::default(), holds).await {
        Err(error) if error.is_forbidden() => {
            let namespaces: BTreeSet<String> = namespaces.iter().map(|it| (*it).to_owned()).collect();
            Ok(super::list_in_each(cluster, resource, &namespaces, Query::default(), holds).await?.0)
        }
        listed => listed,
    }
}

/// Rejects each change that pins what another Service will still have by then.
pub async fn refuse_taken(cluster: &Cluster, plan: &mut Plan) {
    let pins_of = |apply: &Apply| new_pins(&apply.change.body, apply.live.as_ref());
    let services: Vec<&Apply> = plan.changes().filter(|apply| apply.desired.id.is("", "Service")).collect();
    let Some(resource) = services.iter().find_map(|apply| apply.resource.as_deref()) else { return };
    let pins = services.iter().flat_map(|apply| pins_of(apply)).collect();
    let namespaces: Vec<&str> = services.iter().map(|apply| apply.desired.id.namespace.as_str()).collect();
    // This only refines the plan: if the list fails, the write itself will tell.
    let mut taken = holders(cluster, resource, &pins, &namespaces).await.unwrap_or_default();
    taken.retain(|holder| !holder.is_terminating() && services.iter().all(|apply| apply.desired.id != holder.id()));
    let bodies = services.iter().map(|apply| &apply.change.body);
    taken.extend(bodies.filter(|body| clash(&pins, [*body]).is_some()).cloned());

    let mut refusals = Vec::new();
    for apply in plan.applies_mut().filter(|apply| apply.desired.id.is("", "Service") && apply.change.held_by.is_none())
    {
        let others = taken.iter().filter(|other| other.id() != apply.desired.id);
        if let Some((other, address)) = clash(&pins_of(apply), others) {
            let hint = format!(
                "pin another; deletions come last, so if that Service is to go, delete it first, as with `deploy delete -t Service/{}`",
                other.name
            );
            refusals.push(apply.desired.problem(format!("{other} holds {address}")).hint(hint));
            apply.check = Check::Rejected;
        }
    }
    plan.refusals.extend(refusals);
}
