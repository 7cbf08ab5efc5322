//! The cluster IPs and node ports that Services pin. A dry run does not notice all that are taken.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use crate::cluster::Reader;
use crate::cluster::{Cluster, Error, Query};
use crate::object::{Id, Object, Resource, marks, text};
use crate::plan::{Action, Apply, Check, Plan, replace};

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
    let is_service = |apply: &Apply| apply.desired.id.is("", "Service") && apply.change.action != Action::Unchanged;
    let pins_of = |apply: &Apply| new_pins(&apply.change.body, apply.live.as_ref());
    let services: Vec<&Apply> = plan.applies().filter(|apply| is_service(apply)).collect();
    let Some(resource) = services.iter().find_map(|apply| apply.resource.as_deref()) else { return };
    let pins: HashSet<Value> = services.iter().flat_map(|apply| pins_of(apply)).collect();
    if pins.is_empty() {
        return;
    }
    let namespaces: Vec<&str> = services.iter().map(|apply| apply.desired.id.namespace.as_str()).collect();
    // This only refines the plan: if the list fails, the write itself will tell.
    let mut before = holders(cluster, resource, &pins, &namespaces).await.unwrap_or_default();
    before.retain(|holder| !holder.is_terminating());
    let changing: HashSet<Id> = services.iter().map(|apply| apply.desired.id.clone()).collect();
    let bodies = services.iter().map(|apply| with_addresses_kept(&apply.change.body));
    let mut after: Vec<Object> = before.iter().filter(|holder| !changing.contains(&holder.id())).cloned().collect();
    after.extend(bodies.filter(|body| clash(&pins, [body]).is_some()));

    let mut written = HashSet::new();
    for wave in &mut plan.waves {
        for apply in wave.applies.iter_mut().filter(|apply| is_service(apply) && apply.change.held_by.is_none()) {
            let (pins, desired) = (pins_of(apply), apply.desired.clone());
            let holder_in =
                |services| clash(&pins, <[Object]>::iter(services).filter(|other| other.id() != desired.id));
            let (other, address, hint) = match (holder_in(&after), holder_in(&before)) {
                (Some((other, address)), _) => {
                    let command = format!("deploy delete -t Service/{}", other.name);
                    (
                        other,
                        address,
                        format!("pin another, or if that Service is to go, delete it first with `{command}`"),
                    )
                }
                (None, Some((other, _))) if written.contains(&other) => {
                    apply.check = Check::Unchecked(format!("it needs an address that {other} gives up in this run"));
                    continue;
                }
                (None, Some((other, address))) => {
                    (other, address, format!("it gives that up in this run, so name it in {}", marks::DEPENDS_ON))
                }
                (None, None) => continue,
            };
            plan.refusals.push(desired.problem(format!("{other} holds {address}")).hint(hint));
            apply.check = Check::Rejected;
        }
        written.extend(wave.applies.iter().filter(|apply| is_service(apply)).map(|apply| apply.desired.id.clone()));
    }
}

/// The server drops the node ports of a Service whose new type has none.
fn with_addresses_kept(body: &Object) -> Object {
    let (mut kept, has_ports) = (body.clone(), matches!(text(&body["spec"]["type"]), "NodePort" | "LoadBalancer"));
    let ports: Vec<Value> =
        replace::addresses(body).into_iter().filter(|it| it.is_number() && !has_ports).cloned().collect();
    replace::drop_addresses(&mut kept, &ports);
    kept
}
