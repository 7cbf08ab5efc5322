//! Asks the server what it would make of a change. That refines a plan; where it cannot be asked, the plan stands.

use std::collections::HashMap;

use futures::{StreamExt, stream};

use super::addresses;
use super::replacement::{self, Replacement, as_stored};
use crate::cluster::{Cluster, DryRun, Error, Mode, Reader};
use crate::object::{Id, Object, kinds};
use crate::plan::change::Change;
use crate::plan::replace::{self, Cause};
use crate::plan::{Action, Apply, Check, Desired, Facts, Plan, view};
use crate::problem::Problem;

/// Checks every change for a preview, and otherwise only those whose action hangs on the answer.
pub async fn refine(cluster: &Cluster, plan: &mut Plan, is_preview: bool) {
    addresses::refuse_taken(cluster, plan).await;
    let upcoming: HashMap<Id, Action> = plan.changes().map(|it| (it.desired.id.clone(), it.change.action)).collect();
    let is_due = |apply: &&mut Apply| {
        let change = &apply.change;
        let may_replace = change.action == Action::Update && replace::is_opted_in(&apply.desired.config);
        change.action != Action::Unchanged
            && apply.check == Check::NotAsked
            && (is_preview || change.in_doubt || change.renewal.is_some() || may_replace)
    };
    let (facts, upcoming) = (&plan.facts, &upcoming);
    let due = plan.waves.iter_mut().flat_map(|wave| &mut wave.applies).filter(is_due);
    let rule = upcoming.keys().filter(|id| kinds::steers_admission(id)).min();
    let checks = stream::iter(due).map(|apply| check(cluster, apply, facts, upcoming, rule));
    for outcome in checks.buffered(cluster.concurrency()).collect::<Vec<_>>().await {
        match outcome {
            Ok(warnings) => plan.warnings.extend(warnings.into_iter().filter(|_| is_preview)),
            Err(refusal) => plan.refusals.push(refusal),
        }
    }
}

/// The server's warnings, or why the change will fail. `rule` is a change of this run that bears on admission.
async fn check(
    cluster: &Cluster,
    apply: &mut Apply,
    facts: &Facts,
    upcoming: &HashMap<Id, Action>,
    rule: Option<&Id>,
) -> Result<Vec<Problem>, Problem> {
    let desired = apply.desired.clone();
    let needs = || apply.prerequisites.iter().filter_map(|id| Some((id, *upcoming.get(id)?)));
    let blocker = needs().find(|(id, action)| id.is_crd() || (id.is_namespace() && *action == Action::Create));
    let cause = blocker.or(needs().next()).map(|(id, _)| id).or(rule.filter(|rule| **rule != desired.id));
    let excuse = cause.map(|id| format!("it needs {id}, which this run changes"));
    let is_going = apply.live.as_ref().is_some_and(Object::is_terminating);
    let Some(resource) = apply.resource.clone().filter(|_| blocker.is_none() && !is_going) else {
        let otherwise = if is_going { "the old object is still being deleted" } else { "nothing serves its kind yet" };
        apply.check = Check::Unchecked(excuse.filter(|_| !is_going).unwrap_or_else(|| otherwise.to_owned()));
        return Ok(Vec::new());
    };

    let mode = Mode { dry_run: true, strict: !facts.policy.skip_validation, ..Mode::default() };
    let answer = match (&apply.live, apply.change.renewal) {
        (None, _) => cluster.dry_run(&resource, DryRun::Create(&apply.change.body), mode.strict).await.map_err(Some),
        (Some(live), None) => {
            match cluster.dry_run(&resource, DryRun::Update { live, body: &apply.change.body }, mode.strict).await {
                Err(error) if error.is_invalid() => {
                    let fitted = replacement::in_place(cluster, &resource, &desired, (live, &apply.change.body), facts);
                    fitted.await.map(|(_, written)| written).ok_or(Some(error))
                }
                answer => answer.map_err(Some),
            }
        }
        (Some(_), Some(_)) => Err(None),
    };
    let error = match answer {
        Ok(written) => {
            if apply.change.in_doubt && apply.live.as_ref().is_some_and(|live| view::is_same(live, &written.object)) {
                apply.change = Change { held_by: apply.change.held_by.take(), ..Change::default() };
                return Ok(Vec::new());
            }
            apply.check = Check::Passed(written.object);
            return Ok(written.warnings.iter().map(|warning| Problem::new(&desired.id).relaying(warning)).collect());
        }
        Err(error) => error,
    };
    if apply.change.held_by.is_some() {
        // It would be refused anyway, and for a better reason.
        return Ok(Vec::new());
    }
    let verdict = match (&apply.live, error) {
        (Some(live), error) if error.as_ref().is_none_or(Error::is_invalid) => {
            let cause = apply.change.renewal.unwrap_or(Cause::Immutable);
            let replacement = Replacement { resource: &resource, desired: &desired, live, cause, rejection: error };
            let verdict = replacement.vet(cluster, facts).await.map(drop);
            if verdict.is_ok() || (apply.change.renewal.is_some() && matches!(verdict, Err(Doubt::Unasked(_)))) {
                (apply.change.action, apply.change.renewal) = (Action::Replace, Some(cause));
                apply.change.body = replace::successor(&desired.config, live, &facts.schemas);
            }
            if verdict.is_ok() {
                apply.check = as_stored(cluster, &resource, &apply.change.body, live)
                    .await
                    .map_or(Check::NotAsked, Check::Passed);
            }
            verdict
        }
        (_, Some(error)) if error.is_invalid() || error.has_unknown_field() => Err(Doubt::of(&desired, error)),
        // Admission may well have other things to say once the prerequisite is there.
        (_, Some(_)) if let Some(excuse) = excuse => Err(Doubt::Excused(excuse)),
        (_, error) => error.map_or(Ok(()), |error| Err(Doubt::of(&desired, error))),
    };
    apply.check = match verdict {
        Ok(()) => return Ok(Vec::new()),
        Err(Doubt::Excused(why)) => Check::Unchecked(why),
        Err(Doubt::Unasked(error)) => Check::Unchecked(why_unasked(&error).to_owned()),
        Err(Doubt::Rejected(problem)) => {
            apply.check = Check::Rejected;
            return Err(problem);
        }
    };
    Ok(Vec::new())
}

/// Why the server did not vouch for a change.
pub enum Doubt {
    Rejected(Problem),
    /// The failure says nothing about the change itself.
    Unasked(Error),
    Excused(String),
}

impl Doubt {
    pub(super) fn of(desired: &Desired, error: Error) -> Self {
        let is_verdict = error.is_denial() || matches!(error.code(), 400 | 403 | 404 | 413 | 422);
        let is_about_dry_runs = error.to_string().contains("does not support dry run");
        match is_verdict && !error.lacks_permission() && !is_about_dry_runs {
            true => Self::Rejected(desired.own(error.during("the server rejects it"))),
            false => Self::Unasked(error),
        }
    }

    pub fn into_problem(self, desired: &Desired) -> Problem {
        match self {
            Self::Rejected(problem) => problem,
            Self::Unasked(error) => desired.own(error.during("cannot check that it can be created again")),
            Self::Excused(why) => desired.problem(why),
        }
    }
}

fn why_unasked(error: &Error) -> &'static str {
    match error {
        _ if error.lacks_permission() => "this account may not write it",
        _ if error.is_webhook_down() => "a webhook is not answering",
        _ => "the server could not try it",
    }
}
