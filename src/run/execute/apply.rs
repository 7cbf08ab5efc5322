//! Writes one object, and decides again whenever the cluster has moved on.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::Executor;
use super::held::Pace;
use super::wait::{Goal, Target};
use crate::cluster::Reader;
use crate::cluster::{Error, Mode, Patch, Written, backoff};
use crate::event::Event;
use crate::object::{Id, Object, Packed, Resource, entries};
use crate::plan::approval::fingerprint;
use crate::plan::change::{self, Change};
use crate::plan::hooks::aftermath;
use crate::plan::reconsider::{self, Remedy};
use crate::plan::trial::{Answers, Trial, Verdict};
use crate::plan::{Action, Apply, Desired, unread};
use crate::problem::Problem;
use crate::run::survey;

const MAX_CONFLICTS: u32 = 12;
/// After this many conflicts that only a status caused, the write stops depending on the resourceVersion.
pub const STATUS_CONFLICTS: u32 = 2;
/// How long a change to a CRD, or a new namespace's default account, may take to show.
const SETTLING: Duration = Duration::from_secs(8);
/// How long a kind that nothing served may take to appear.
const KIND_APPEARS: Duration = Duration::from_secs(60);

pub struct Applied {
    pub action: Action,
    pub resource: Option<Arc<Resource>>,
    pub object: Option<Packed>,
}

/// Why one attempt did not finish the job.
pub enum Setback {
    Request(Error),
    /// An eager attempt has met an obstacle that may pass.
    Early,
    Final(Problem),
}

/// How one write is sent.
struct Manner {
    strict: bool,
    ignores_status: bool,
    pace: Pace,
}

impl<'a> Executor<'a> {
    /// `None` if it is too early for the object, which a patient attempt never says.
    /// One that `has_moved` is merged again although the plan leaves it unchanged.
    pub(super) async fn attempt(
        &self,
        apply: &'a Apply,
        has_moved: bool,
        pace: Pace,
    ) -> Result<Option<Applied>, Problem> {
        let desired = &*apply.desired;
        if apply.change.action == Action::Unchanged && !has_moved {
            let object = apply.live.clone();
            return Ok(Some(Applied { action: Action::Unchanged, resource: apply.resource.clone(), object }));
        }
        let resource = match &apply.resource {
            Some(resource) => resource.clone(),
            None => Box::pin(self.await_kind(desired)).await?,
        };
        // Boxed, so that the many unchanged objects do not each carry room for a write.
        match Box::pin(self.write(apply, &resource, pace)).await {
            Ok((action, it)) => Ok(Some(Applied { action, resource: Some(resource), object: Some(it.into()) })),
            Err(Setback::Early) => Ok(None),
            Err(Setback::Request(error)) if pace == Pace::Eager && error.is_webhook_down() => Ok(None),
            Err(Setback::Final(problem)) => Err(problem),
            Err(Setback::Request(error)) if apply.change.action == Action::Create && apply.live.is_none() => {
                Err(desired.own(error.during("cannot create it")))
            }
            Err(Setback::Request(error)) => Err(desired.own(error.during("cannot update it"))),
        }
    }

    /// Those of `applies` that the plan leaves unchanged, and that have changed since, if a hook has run.
    pub(super) async fn moved_by_hooks(&self, applies: &[&'a Apply]) -> Result<HashSet<&'a Id>, Problem> {
        if !self.has_run_hook.load(Ordering::Relaxed) {
            return Ok(HashSet::new());
        }
        let again: Vec<&'a Apply> =
            applies.iter().copied().filter(|it| aftermath::is_read_again(it, &self.plan.facts)).collect();
        let reading =
            survey::read(self.cluster, again.iter().filter_map(|it| Some((it.resource.as_deref()?, &it.desired.id))));
        let reading = self.cluster.unless_stopped(reading).await.map_err(Problem::new)??;
        let has_moved = |it: &&Apply| {
            !reading.forbidden.contains(&it.desired.id) && aftermath::has_moved(it, reading.live.get(&it.desired.id))
        };
        Ok(again.into_iter().filter(has_moved).map(|it| &it.desired.id).collect())
    }

    /// Reads an object again. One that the plan could not read is given time, since this run may be repairing it.
    async fn read(&self, desired: &Desired, resource: &Resource, pace: Pace) -> Result<Option<Object>, Setback> {
        let read = async || self.cluster.get_by_id(resource, &desired.id).await;
        if !self.plan.facts.unread.contains_key(&desired.id) {
            return read().await.map_err(Setback::Request);
        }
        let may_pass = |error: &Error| error.is_forbidden() || survey::is_local_failure(error, resource);
        match self.outlast("a read", &desired.id, |error| pace == Pace::Patient && may_pass(error), read).await {
            Err(error) if pace == Pace::Eager && may_pass(&error) => Err(Setback::Early),
            read => read.map_err(|error| Setback::Final(desired.own(error.during("cannot read it")))),
        }
    }

    async fn write(&self, apply: &'a Apply, resource: &Arc<Resource>, pace: Pace) -> Result<(Action, Object), Setback> {
        let desired = &*apply.desired;
        let is_changing = |id: &Id| self.plan.changes().any(|other| other.desired.id == *id);
        let brought = self.plan.facts.siblings().ahead.blocker(&desired.config.open(), Some(resource));
        let has_new_schema =
            || brought.is_some_and(Id::is_crd) || apply.prerequisites.iter().any(|id| id.is_crd() && is_changing(id));
        let started = Instant::now();
        // A copy, so that what gets unpacked does not outlive the write.
        let mut current: (Option<Packed>, Change) = (apply.live.clone(), apply.change.clone());
        let (mut setbacks, mut status_conflicts) = (0, 0);
        // A version that this run adds could not be read while planning.
        let mut must_read = apply.live.as_ref().is_some_and(|live| live.api_version() != resource.api_version)
            || self.plan.facts.unread.contains_key(&desired.id)
            || apply.change.action == Action::Unchanged;
        loop {
            if must_read {
                let before = current.0.as_deref().map(fingerprint);
                let live = self.read(desired, resource, pace).await?;
                if live.is_none() && apply.live.is_some() && has_new_schema() && started.elapsed() < SETTLING {
                    self.pause(backoff(3)).await.map_err(Setback::Request)?;
                    continue;
                }
                let is_status_only = live.is_some() && live.as_ref().map(fingerprint) == before;
                status_conflicts = if is_status_only { status_conflicts + 1 } else { 0 };
                let change = self.decide_again(apply, resource, live.as_ref(), is_status_only).await?;
                match live {
                    // Most likely our own write, whose reply was lost.
                    Some(live) if change.action == Action::Unchanged => {
                        let written =
                            if apply.change.action == Action::Unchanged { &current.1 } else { &apply.change }.action;
                        let is_ours = setbacks > 0 && change.held_by.is_none();
                        return Ok((if is_ours { written } else { Action::Unchanged }, live));
                    }
                    _ => current = (live.map(Packed::from), change),
                }
            }
            let (live, change) = (current.0.as_deref(), &current.1);
            // Without strictness, a field that the server does not know yet would be dropped in silence.
            let strict =
                !self.plan.facts.policy().skip_validation || (started.elapsed() < SETTLING / 2 && has_new_schema());
            let ignores_status = status_conflicts >= STATUS_CONFLICTS && change.renewal.is_none();
            let error = match self.send(apply, resource, live, change, Manner { strict, ignores_status, pace }).await {
                Ok(Written { object, warnings }) => {
                    warnings.iter().for_each(|warning| self.events.warn(Problem::new(&desired.id).relaying(warning)));
                    return Ok((if change.renewal.is_some() { Action::Replace } else { change.action }, object));
                }
                Err(Setback::Request(error)) => error,
                Err(final_setback) => return Err(final_setback),
            };
            setbacks += 1;
            let may_be_stale = error.is_not_found() || error.has_unknown_field() || error.is_invalid();
            let is_early =
                started.elapsed() < SETTLING && ((may_be_stale && has_new_schema()) || error.lacks_default_account());
            must_read = error.is_conflict() || (live.is_some() && error.is_not_found()) || ignores_status;
            if ignores_status {
                // A failed test looks like any invalid request, so the usual way has to tell.
                status_conflicts = 0;
            }
            match live {
                _ if is_early || (must_read && setbacks < MAX_CONFLICTS) => {
                    self.pause(backoff(setbacks.min(5))).await.map_err(Setback::Request)?;
                }
                Some(live) if error.is_invalid() && !live.is_terminating() && setbacks < MAX_CONFLICTS => {
                    let answers = Answers { write: Some(Err(error)), ..Answers::default() };
                    let verdict = self.try_out(desired, resource, live, change, answers).await;
                    match reconsider::remedy(apply, verdict, &self.plan.facts).map_err(Setback::Final)? {
                        Remedy::Nothing => return Ok((Action::Unchanged, live.clone())),
                        Remedy::Replace => return Ok((Action::Replace, self.replace(apply, resource, live).await?)),
                        Remedy::Update(body) => {
                            current.1 = Change { action: Action::Update, body: body.into(), ..Change::default() };
                        }
                    }
                }
                _ => return Err(Setback::Request(error)),
            }
        }
    }

    async fn send(
        &self,
        apply: &'a Apply,
        resource: &Arc<Resource>,
        live: Option<&Object>,
        change: &Change,
        Manner { strict, ignores_status, pace }: Manner,
    ) -> Result<Written, Setback> {
        let (id, mode) = (&apply.desired.id, Mode { strict, ..Mode::default() });
        let may_pass = |error: &Error| pace == Pace::Patient && error.is_webhook_down();
        if let Some(old) = live.filter(|live| live.is_terminating()) {
            let target = Target { id, resource: resource.clone(), goal: Goal::Gone(old.uid().to_owned()) };
            if let Some(problem) = self.wait_for("an old object to go", vec![target]).await.pop() {
                return Err(Setback::Final(problem));
            }
        }
        if let Some(live) = live.filter(|live| !live.is_terminating() && id.is("apps", "StatefulSet")) {
            Box::pin(self.judge_scale_down(apply, live, change)).await.map_err(Setback::Final)?;
        }
        let written = match (live.filter(|live| !live.is_terminating()), change.renewal) {
            (Some(live), Some(_)) => {
                // The plan's dry runs may be minutes old, and the old object must not go for one that cannot be made.
                let verdict = self.try_out(&apply.desired, resource, live, change, Answers::default()).await;
                reconsider::remedy(apply, verdict, &self.plan.facts).map_err(Setback::Final)?;
                return Ok(Written { object: self.replace(apply, resource, live).await?, warnings: Vec::new() });
            }
            (Some(live), None) if ignores_status => {
                self.cluster.patch(resource, live, &patch_despite_status(live, &change.body), mode).await
            }
            (Some(live), None) => {
                self.outlast("a webhook", id, may_pass, async || {
                    self.cluster.update(resource, live, &change.body, mode).await
                })
                .await
            }
            (None, _) => {
                self.outlast("a webhook", id, may_pass, async || {
                    self.cluster.create(resource, &change.body, mode).await
                })
                .await
            }
        };
        written.map_err(Setback::Request)
    }

    async fn try_out(
        &self,
        desired: &Desired,
        resource: &Resource,
        live: &Object,
        change: &Change,
        answers: Answers,
    ) -> Verdict {
        let facts = &self.plan.facts;
        let trial = Trial { desired, resource, live: Some(live), change, facts, excuse: None, is_shown: false };
        survey::put_to_server(self.cluster, &trial, answers).await
    }

    /// Has the planner decide on a fresh read.
    async fn decide_again(
        &self,
        apply: &Apply,
        resource: &Resource,
        live: Option<&Object>,
        is_status_only: bool,
    ) -> Result<Change, Setback> {
        let facts = &self.plan.facts;
        let replanned = self.has_run_hook.load(Ordering::Relaxed).then(|| aftermath::replanned(apply, live));
        let apply = replanned.as_ref().unwrap_or(apply);
        let desired = &*unread::desired(apply, live, facts);
        live.into_iter().for_each(|live| self.events.send(Event::Secret(live)));
        let mut change = change::decide(desired, live, facts);
        let verdict = match live.filter(|_| change.in_doubt && !is_status_only) {
            Some(live) => Some(self.try_out(desired, resource, live, &change, Answers::default()).await),
            None => None,
        };
        let warning = reconsider::change(apply, live, &mut change, verdict, facts).map_err(Setback::Final)?;
        warning.into_iter().for_each(|warning| self.events.warn(warning));
        Ok(change)
    }

    /// Waits for an APIService or an operator of this run to start serving the object's kind.
    pub(super) async fn await_kind(&self, desired: &Desired) -> Result<Arc<Resource>, Problem> {
        let started = Instant::now();
        loop {
            if let Some(resource) = self.cluster.discover().await?.exact(desired.config.api_version(), &desired.id.kind)
            {
                return Ok(resource.clone());
            }
            let (why, elapsed) = (
                format!("the server does not serve {} {}", desired.config.api_version(), desired.id.kind),
                started.elapsed(),
            );
            if elapsed >= KIND_APPEARS.min(self.timeout) {
                return Err(desired.problem(why).hint("install what defines the kind, or add its CRD to the input"));
            }
            self.events.send(Event::Waiting { what: "a kind", pending: &[(&desired.id, &why)], total: 1, elapsed });
            self.pause(Duration::from_secs(1)).await.map_err(Problem::new)?;
        }
    }
}

/// A JSON patch that holds as long as all but the status is as it was read, so a busy controller cannot starve it.
fn patch_despite_status(live: &Object, wanted: &Object) -> Patch {
    let fields = entries(live).filter(|(key, _)| !matches!(key.as_str(), "status" | "metadata"));
    let metadata =
        entries(&live["metadata"]).filter(|(key, _)| !matches!(key.as_str(), "resourceVersion" | "generation"));
    let test = |prefix: &str, (key, value): (&String, &Value)| {
        let path = format!("{prefix}/{}", key.replace('~', "~0").replace('/', "~1"));
        json!({"op": "test", "path": path, "value": value})
    };
    let tests = fields.map(|field| test("", field)).chain(metadata.map(|field| test("/metadata", field)));
    Patch::Json(tests.chain(json_patch::diff(live, wanted).0.into_iter().map(|operation| json!(operation))).collect())
}
