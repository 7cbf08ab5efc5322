//! Asks the server whether an object whose update it refuses has to be replaced, and can be.

use super::addresses;
use super::dry_run::Doubt;
use crate::cluster::{Cluster, Error, Mode, Written};
use crate::object::{Object, Resource};
use crate::plan::replace::{self, Cause};
use crate::plan::{Desired, Facts};

/// An update in place of `body`, which the server refuses, with its dry run. Defaults and admission can give an
/// immutable field another value than the config's, and would do so again in a new object.
pub async fn in_place(
    cluster: &Cluster,
    resource: &Resource,
    desired: &Desired,
    (live, body): (&Object, &Object),
    facts: &Facts,
) -> Option<(Object, Written)> {
    let stored = as_stored(cluster, resource, &replace::successor(&desired.config, live, &facts.schemas), live).await?;
    let fitted = Object(replace::without_futile_changes(Some(body), Some(live), Some(&stored))?);
    let mode = Mode { dry_run: true, strict: !facts.policy.skip_validation, ..Mode::default() };
    let written = cluster.update(resource, live, &fitted, mode).await.ok()?;
    Some((fitted, written))
}

/// An object that cannot be updated in place.
pub struct Replacement<'a> {
    pub resource: &'a Resource,
    pub desired: &'a Desired,
    pub live: &'a Object,
    pub cause: Cause,
    /// The server's 422 to the update.
    pub rejection: Option<Error>,
}

impl Replacement<'_> {
    /// The new object, if the old one may go for it.
    pub async fn vet(self, cluster: &Cluster, facts: &Facts) -> Result<Object, Doubt> {
        let Self { resource, desired, live, cause, rejection } = self;
        let body = replace::successor(&desired.config, live, &facts.schemas);
        // The server has no code for immutability. But it validates before it looks for the name, so this answer
        // shows that the config is sound and only the step from the old object is not.
        let mode = Mode { dry_run: true, strict: !facts.policy.skip_validation, ..Mode::default() };
        let trial = cluster.create(resource, &replace::without_own_addresses(body.clone(), live), mode).await.err();
        let trial = trial.filter(|error| !error.already_exists());
        let objection = replace::objection(desired, live, cause);
        match (trial, objection, rejection) {
            (Some(error), ..) if error.is_invalid() || (error.code() == 400 && !error.is_denial()) => {
                return Err(Doubt::of(desired, error));
            }
            (_, Some(objection), Some(rejection)) => return Err(Doubt::Rejected(objection.relaying(rejection))),
            (_, Some(objection), None) => return Err(Doubt::Rejected(objection)),
            (Some(error), None, _) => return Err(Doubt::of(desired, error)),
            (None, None, _) => {}
        }
        let pins = addresses::new_pins(&body, Some(live));
        let others = addresses::holders(cluster, resource, &pins, &[live.namespace()]).await.map_err(Doubt::Unasked)?;
        match addresses::clash(&pins, &others) {
            Some((other, address)) => {
                Err(Doubt::Rejected(desired.problem(format!("it cannot be replaced, since {other} holds {address}"))))
            }
            None => Ok(body),
        }
    }
}

/// A replacement with its defaults filled in. Its name is taken, so the server is asked under another.
pub(super) async fn as_stored(cluster: &Cluster, resource: &Resource, body: &Object, live: &Object) -> Option<Object> {
    let alias = format!("preview-{:016x}", fastrand::u64(..));
    let mut twin = replace::without_own_addresses(body.clone(), live);
    twin.set(&["metadata", "name"], alias.as_str());
    let stored = cluster.create(resource, &twin, Mode { dry_run: true, ..Mode::default() }).await.ok()?.object;
    // Some fields are made from the name and the UID, such as a Job's labels.
    let text = stored.to_string().replace(&alias, body.name());
    serde_json::from_str(&if stored.uid().is_empty() { text } else { text.replace(stored.uid(), live.uid()) }).ok()
}
