//! The fields of an object that another tool has set, and that no record of ours lists.

use std::collections::{BTreeSet, HashMap};

use serde_json::Value;

use super::helm::{HelmRelease, ReleaseName};
use super::{Desired, Draft, Purpose, Reading, Request, Role, change, input};
use crate::object::merge::Owners;
use crate::object::schema::Schemas;
use crate::object::{Id, Object, Packed, entries, marks, secret, text};
use crate::problem::{Problem, some_of};

/// The manager of `kubectl apply --server-side`.
const KUBECTL: &str = "kubectl";

/// Bases for a merge, beside the last-applied record.
#[derive(Default)]
pub struct Inherited {
    /// What these have and the config lacks is removed.
    taken: HashMap<Id, Vec<Object>>,
    /// The managers that any object has.
    managers: BTreeSet<String>,
}

/// The live objects whose `managedFields` the plan depends on.
pub fn with_managers_in_question<'a>(
    request: &'a Request,
    reading: &'a Reading<Packed>,
) -> impl Iterator<Item = &'a Object> {
    let has_other_base =
        |live: &Object| live.annotation(marks::KUBECTL_RECORD).is_some() || ReleaseName::of(live).is_some();
    let has_base = move |live: &Packed| live.has_record() || has_other_base(&live.open());
    let is_update = matches!(request.purpose, Purpose::Deploy { .. });
    let applied = request.input.objects.iter().filter(move |desired| is_update && desired.role == Role::Applied);
    let is_open = move |desired: &Desired, live: &Packed| {
        (!request.policy.take_fields.is_empty() || !has_base(live))
            && !marks::has(&desired.config.open(), marks::CREATE_ONLY, "true")
    };
    applied
        .filter_map(move |desired| reading.live.get(&desired.id).filter(|live| is_open(desired, live)))
        .map(|live| &**live)
}

impl Inherited {
    pub fn new(
        request: &Request,
        reading: &Reading<Packed>,
        helm: Option<&HelmRelease>,
        managed_fields: &HashMap<Id, Vec<Value>>,
        schemas: &Schemas,
    ) -> Self {
        let (mut inherited, taken_managers) = (Self::default(), &request.policy.take_fields);
        for Desired { id, config, .. } in request.input.objects.iter().map(|desired| &**desired) {
            let live = reading.live.get(id);
            let mut taken =
                helm.map(|release| release.bases(id, live.map(Packed::open).as_deref())).unwrap_or_default();
            if let Some((live, managers)) = live.zip(managed_fields.get(id)) {
                let managers = &with_string_data_folded(managers, live);
                inherited.managers.extend(managers.iter().map(|it| text(&it["manager"]).to_owned()));
                // Server-side apply leaves no record, so its fields stand for one until the object has ours.
                let was_applied = managers.iter().any(|it| it["manager"] == KUBECTL && it["operation"] == "Apply")
                    && live.annotation(marks::RECORD).is_none();
                if was_applied || !taken_managers.is_empty() {
                    let is_taken =
                        |name: &str| (was_applied && name == KUBECTL) || taken_managers.iter().any(|it| it == name);
                    let mut base = Object(Owners::new(managers, is_taken).base(config, live, schemas.of(config)));
                    base.set(&["apiVersion"], live.api_version());
                    base.set(&["kind"], live.kind());
                    taken.push(secret::without_values(input::clean(base)));
                }
            }
            // Who owns an object is for the tag alone to say.
            taken.iter_mut().for_each(change::remove_tag);
            inherited.taken.extend((!taken.is_empty()).then(|| (id.clone(), taken)));
        }
        inherited
    }

    pub fn taken(&self, id: &Id) -> &[Object] {
        self.taken.get(id).map_or(&[], Vec::as_slice)
    }
}

/// Server-side apply notes a Secret's keys under `stringData` if they were sent there, though they are stored in `data`.
pub(super) fn with_string_data_folded(managers: &[Value], live: &Object) -> Vec<Value> {
    let fold = |manager: &Value| {
        let mut folded = Object(manager.clone());
        for (key, below) in entries(&manager["fieldsV1"]["f:stringData"]).filter(|_| secret::is_secret(live)) {
            folded.set(&["fieldsV1", "f:data", key], below.clone());
        }
        folded.0
    };
    managers.iter().map(fold).collect()
}

impl Draft {
    /// A misspelt manager would otherwise pass for one that has nothing to remove.
    pub(super) fn unknown_managers(&self) -> Option<Problem> {
        let known = &self.facts.inherited.managers;
        let unknown = some_of(self.facts.policy().take_fields.iter().filter(|name| !known.contains(*name)));
        let problem = Problem::new(format!("--take-fields: no object has a field of the manager {unknown}"))
            .code("unknown-field-manager");
        (!unknown.is_empty() && !known.is_empty() && !self.facts.is_approved())
            .then(|| problem.hint(format!("their managers are {}", some_of(known))))
    }
}
