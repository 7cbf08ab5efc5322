//! Puts the planner's questions about a change to the server.

use crate::cluster::{DryRun, Error, Query, Reader};
use crate::object::{Catalog, Object, Resource};
use crate::plan::Candidate;
use crate::plan::addresses::{self, Pins};
use crate::plan::delete::Note;
use crate::plan::trial::{Answers, Question, Trial, Verdict};

/// Answers the trial's questions until it has a verdict. `answers` are those that are known already.
pub async fn put_to_server(cluster: &impl Reader, trial: &Trial<'_>, mut answers: Answers) -> Verdict {
    let write = async |live: Option<&Object>, body: &Object| {
        let write = live.map_or(DryRun::Create(body), |live| DryRun::Update { live, body });
        cluster.dry_run(trial.resource, write, !trial.facts.policy().skip_validation).await
    };
    loop {
        match trial.judge(&answers) {
            Ok(verdict) => return verdict,
            Err(Question::Write) => answers.write = Some(write(trial.live, &trial.change.body).await),
            Err(Question::Twin(body)) => answers.twin = Some(twin(cluster, trial, body).await),
            Err(Question::Fitted(body)) => answers.fitted = Some(write(trial.live, &body).await.ok()),
            Err(Question::Create(body)) => answers.create = Some(write(None, &body).await.err()),
            Err(Question::Holders(pins)) => answers.holders = Some(address_holders(cluster, &pins).await),
        }
    }
}

/// `body` with its defaults filled in. Its name is taken, so the server is asked under another.
async fn twin(cluster: &impl Reader, trial: &Trial<'_>, mut body: Object) -> Option<Object> {
    let alias = format!("preview-{:016x}", fastrand::u64(..));
    body.set(&["metadata", "name"], alias.as_str());
    let stored = cluster.dry_run(trial.resource, DryRun::Create(&body), false).await.ok()?.object;
    // Some fields are made from the name and the UID, such as a Job's labels.
    let text = stored.to_string().replace(&alias, &trial.desired.id.name);
    serde_json::from_str(&if stored.uid().is_empty() { text } else { text.replace(stored.uid(), trial.live?.uid()) })
        .ok()
}

/// The live Services that hold any of `pins`.
pub async fn address_holders(cluster: &impl Reader, pins: &Pins) -> Result<Vec<Object>, Error> {
    if pins.addresses.is_empty() {
        return Ok(Vec::new());
    }
    let services = Resource::namespaced("v1", "Service", "services");
    let holds = |service: &Object| addresses::clash(&pins.addresses, [service]).is_some();
    match cluster.list_where(&services, Query::default(), holds).await {
        Err(error) if error.is_forbidden() => {
            Ok(super::list_in_each(cluster, &services, &pins.namespaces, Query::default(), holds).await?.0)
        }
        listed => listed,
    }
}

pub async fn try_note(cluster: &impl Reader, catalog: &Catalog, note: &Note) -> Result<(), Error> {
    if let Some(resource) = catalog.preferred(&note.id)
        && let Some(live) = &cluster.get_by_id(resource, &note.id).await?
        && let Some(body) = &note.written_on(live)
    {
        cluster.dry_run(resource, DryRun::Update { live, body }, false).await?;
    }
    Ok(())
}

/// Why the server would not delete the candidate, if it would not.
pub async fn try_deletion(cluster: &impl Reader, candidate: &Candidate) -> Option<Error> {
    cluster.dry_run(&candidate.resource, DryRun::Delete(&candidate.object), false).await.err()
}
