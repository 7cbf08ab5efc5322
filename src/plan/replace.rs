//! When an object may be deleted and created again.

use serde_json::Value;

use super::delete::{Code, Reason};
use super::{Desired, Facts};
use crate::object::schema::Schemas;
use crate::object::{Id, Object, entries, hook, items, kinds, marks, text};
use crate::problem::Problem;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// The server refuses the update, and would accept the config as a new object.
    Immutable,
    /// `clusterIP: None` was dropped. The server would accept that and silently keep it.
    NoLongerHeadless,
    FailedJob,
}

impl Cause {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Immutable => "an immutable field changes",
            Self::NoLongerHeadless => "spec.clusterIP is immutable, so the Service cannot stop being headless",
            Self::FailedJob => "the Job has failed",
        }
    }
}

/// A cause that the server would not point out.
pub fn cause(base: &Object, config: &Object, live: &Object) -> Option<Cause> {
    let is_headless = |service: &Object| service["spec"]["clusterIP"] == "None";
    let leaves_address_open = text(&config["spec"]["clusterIP"]).is_empty() && config["spec"]["type"] != "ExternalName";
    if live.is("", "Service") && is_headless(live) && is_headless(base) && leaves_address_open {
        return Some(Cause::NoLongerHeadless);
    }
    let has_failed = live.is("batch", "Job") && live.condition("Failed")["status"] == "True";
    (has_failed && marks::has(config, marks::ON_FAILURE, "replace")).then_some(Cause::FailedJob)
}

pub fn is_opted_in(config: &Object) -> bool {
    // Helm creates every hook afresh, so no chart expects its hooks' fields to be immutable.
    marks::has(config, marks::ON_IMMUTABLE, "replace") || (hook::is_hook(config) && !hook::runs_to_an_end(&config.id()))
}

/// Why `live` must not be replaced, if it must not.
pub fn objection(desired: &Desired, live: &Object, cause: Cause) -> Option<Problem> {
    let id = &desired.id;
    let hint = if id.is_namespace() || id.is_crd() || id.is_claim() || id.is_volume() {
        format!("a {} is never replaced, since its data would go with it; undo the change or use a new name", id.kind)
    } else if let Some(mark) = marks::protection(live).or_else(|| marks::protection(&desired.config)) {
        format!("it is never replaced while it is marked {mark}")
    } else if live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
        "it is never replaced while whenDeleted is Delete, since its claims would go with it; set Retain first"
            .to_owned()
    } else if cause != Cause::FailedJob && !is_opted_in(&desired.config) {
        format!("to delete it and create it again, annotate it with {}: replace", marks::ON_IMMUTABLE)
    } else {
        return None;
    };
    Some(desired.problem(cause.describe()).hint(hint))
}

/// The refusal of a replacement that a law of deleting objects to.
pub fn refusal(desired: &Desired, reason: &Reason) -> Problem {
    let problem = desired.problem(format!("it cannot be replaced, since {}", reason.text));
    let hint = "undo the change, or see to that first. Kubernetes leaves a dependent alone once its owner reference is removed";
    reason.explain(problem.hint(hint))
}

/// A run that ends while a finalizer holds the Service cannot put its `endpoints` back, and the next does not know them.
pub fn risk_to(endpoints: &Id, service: &Object, facts: &Facts) -> Option<Reason> {
    let is_slow = !items(&service["metadata"]["finalizers"]).is_empty();
    let text = format!("it has a finalizer, so {endpoints} could be lost unless it is in the input");
    (is_slow && !facts.wanted.contains_key(endpoints)).then(|| Reason::new(Code::Protected, text))
}

/// Whether the run puts back the Endpoints of a replaced Service. With a selector, a controller makes new ones.
pub fn restores_endpoints(service: &Object, facts: &Facts) -> bool {
    let has_selector = entries(&service["spec"]["selector"]).next().is_some();
    kinds::endpoints_of(&service.id()).is_some_and(|id| !has_selector || facts.wanted.contains_key(&id))
}

/// The cluster IPs and node ports that a Service holds, or pins in its config.
pub fn addresses(service: &Value) -> Vec<&Value> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]).chain([&spec["healthCheckNodePort"]]);
    let all = items(&spec["clusterIPs"]).iter().chain([&spec["clusterIP"]]).chain(ports);
    all.filter(|it| {
        service["apiVersion"] == "v1"
            && service["kind"] == "Service"
            && !(it.is_null() || *it == "" || *it == "None" || *it == 0)
    })
    .collect()
}

pub fn drop_addresses(service: &mut Object, addresses: &[Value]) {
    let drop_from = |holder: &mut Value, fields: &[&str]| {
        let is_address = |value: &Value| items(value).iter().chain([value]).any(|it| addresses.contains(it));
        holder
            .as_object_mut()
            .into_iter()
            .for_each(|it| it.retain(|key, value| !(fields.contains(&key.as_str()) && is_address(value))));
    };
    if let Some(spec) = service.0.get_mut("spec") {
        drop_from(spec, &["clusterIP", "clusterIPs", "healthCheckNodePort"]);
        spec.get_mut("ports")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
            .for_each(|it| drop_from(it, &["nodePort"]));
    }
}

/// `body` without the addresses that `live` holds, which a dry run would find taken.
pub fn without_own_addresses(mut body: Object, live: &Object) -> Object {
    drop_addresses(&mut body, &addresses(live).into_iter().cloned().collect::<Vec<_>>());
    body
}

/// `wanted`, less the changes to `live` that a new object would not have either. `stored` is such an object.
pub fn without_futile_changes(wanted: Option<&Value>, live: Option<&Value>, stored: Option<&Value>) -> Option<Value> {
    match (wanted, live, stored) {
        _ if stored == live => live.cloned(),
        (Some(Value::Object(wanted)), Some(Value::Object(live)), Some(Value::Object(stored))) => {
            let field = |key: &String| {
                Some((key.clone(), without_futile_changes(wanted.get(key), live.get(key), stored.get(key))?))
            };
            Some(wanted.keys().chain(live.keys().filter(|key| !wanted.contains_key(*key))).filter_map(field).collect())
        }
        _ => wanted.cloned(),
    }
}

/// `live` as a create request that brings it back.
pub fn restoration(live: &Object) -> Object {
    let mut body = super::input::clean(live.clone());
    if let Some(record) = live.annotation(marks::RECORD) {
        body.set_annotation(marks::RECORD, record);
    }
    body
}

/// The new object. A run without a tag leaves the old object's tag on it.
pub fn successor(config: &Object, live: &Object, schemas: &Schemas) -> Object {
    let mut config = config.clone();
    if let (None, Some(tag)) = (marks::tag(&config), marks::tag(live)) {
        marks::set_tag(&mut config, tag);
    }
    super::change::creation(&config, schemas.of(&config))
}
