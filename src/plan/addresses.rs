//! The cluster IPs and node ports that Services pin. A dry run does not notice all that are taken.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::{Action, Apply, Check, Draft, replace};
use crate::object::{Id, Object, Packed, marks, text};

/// Addresses whose holders the survey is to look for.
pub struct Pins {
    pub addresses: HashSet<Value>,
    /// Where to look, for an account that may not list Services everywhere.
    pub namespaces: BTreeSet<String>,
}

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

fn is_service(apply: &Apply) -> bool {
    apply.desired.id.is("", "Service") && apply.change.action != Action::Unchanged
}

fn pins_of(apply: &Apply) -> HashSet<Value> {
    new_pins(&apply.change.body.open(), apply.live.as_ref().map(Packed::open).as_deref())
}

impl Draft {
    /// The addresses that this run's Services newly pin.
    pub fn pins(&self) -> Pins {
        let services = || self.applies().filter(|apply| is_service(apply));
        let namespaces = services().map(|apply| apply.desired.id.namespace.clone()).collect();
        Pins { addresses: services().flat_map(pins_of).collect(), namespaces }
    }

    /// Rejects each change that pins what another Service will still have by then. `before` are today's holders.
    pub fn refuse_taken_addresses(&mut self, pins: &Pins, mut before: Vec<Object>) {
        let pins = &pins.addresses;
        if pins.is_empty() {
            return;
        }
        let services: Vec<&Apply> = self.applies().filter(|apply| is_service(apply)).collect();
        before.retain(|holder| !holder.is_terminating());
        let changing: HashSet<Id> = services.iter().map(|apply| apply.desired.id.clone()).collect();
        let bodies = services.iter().map(|apply| with_addresses_kept(&apply.change.body.open()));
        let mut after: Vec<Object> = before.iter().filter(|holder| !changing.contains(&holder.id())).cloned().collect();
        after.extend(bodies.filter(|body| clash(pins, [body]).is_some()));

        let mut written = HashSet::new();
        for wave in &mut self.waves {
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
                        apply.check =
                            Check::Unchecked(format!("it needs an address that {other} gives up in this run"));
                        continue;
                    }
                    (None, Some((other, address))) => {
                        (other, address, format!("it gives that up in this run, so name it in {}", marks::DEPENDS_ON))
                    }
                    (None, None) => continue,
                };
                self.refusals.push(desired.problem(format!("{other} holds {address}")).hint(hint));
                apply.check = Check::Rejected;
            }
            written.extend(wave.applies.iter().filter(|apply| is_service(apply)).map(|apply| apply.desired.id.clone()));
        }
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
