//! Decides again on a fresh read, when the cluster has moved on since planning. The rules are the plan's own.

use super::approval::{breach, fingerprint};
use super::change::Change;
use super::delete::{Code, Ownership, Reason, ownership};
use super::trial::Verdict;
use super::{Action, Apply, Candidate, Facts, other_tools, refusal};
use crate::object::{Id, Object, data};
use crate::problem::Problem;

/// Whether `change`, which was merged afresh with `live`, may stand in for the planned one. Returns a warning.
/// `verdict` is that of its trial, if it was in doubt.
pub fn change(
    planned: &Apply,
    live: Option<&Object>,
    change: &mut Change,
    verdict: Option<Verdict>,
    facts: &Facts,
) -> Result<Option<Problem>, Problem> {
    if let Some(Verdict::Unchanged) = verdict {
        change.action = Action::Unchanged;
    }
    let mut warning = refusal::permit(&planned.desired, change, facts)?;
    let is_as_planned = match (&planned.live, live) {
        (Some(old), Some(new)) if old.api_version() != new.api_version() => {
            old.resource_version() == new.resource_version()
        }
        (old, new) => old.as_deref().filter(|it| !it.is_terminating()).map(fingerprint) == new.map(fingerprint),
    };
    if !is_as_planned {
        warning = warning.or(other_tools::permit(&planned.desired, live, change, facts)?);
    }
    if is_as_planned && change.action == Action::Update && planned.change.action == Action::Replace {
        (change.action, change.renewal) = (Action::Replace, planned.change.renewal);
    }
    match facts.is_approved() && !is_as_planned && change.action != Action::Unchanged {
        true => Err(breach(&planned.desired.id)),
        false => Ok(warning),
    }
}

/// What to do about an object that the update, as it stands, cannot change.
pub enum Remedy {
    /// The object already is as a new one would be.
    Nothing,
    Update(Object),
    Replace,
}

pub fn remedy(planned: &Apply, verdict: Verdict, facts: &Facts) -> Result<Remedy, Problem> {
    let desired = &planned.desired;
    match verdict {
        Verdict::Unchanged | Verdict::Moot | Verdict::Accepted { fitted: None, .. } => Ok(Remedy::Nothing),
        Verdict::Accepted { fitted: Some(body), .. } => Ok(Remedy::Update(body)),
        Verdict::Replace { .. } if facts.is_approved() && planned.change.action != Action::Replace => {
            let problem = desired.problem("it has to be replaced, which the approved plan does not say");
            Err(problem.hint("make a new plan and review it again"))
        }
        Verdict::Replace { .. } => Ok(Remedy::Replace),
        Verdict::Rejected(problem) => Err(problem),
        Verdict::Unknown(error) => Err(desired.own(error.during("cannot check that it can be created again"))),
        Verdict::Excused(why) => Err(desired.problem(why)),
    }
}

/// Why a candidate stays after all, now that it has changed to `latest`.
pub fn deletion(latest: &Candidate, is_status_only: bool, facts: &Facts) -> Option<Reason> {
    let (Candidate { id, object, basis, .. }, rules) = (latest, &facts.rules);
    if object.is_terminating() {
        return None;
    }
    let changed = |text: &str| Some(Reason::new(Code::Changed, text));
    let is_unforeseen = data::is_data(object) && !rules.consent.covers(id);
    let reason =
        rules.keeps(object, *basis).or_else(|| rules.not_restorable(object)).or_else(|| facts.objection(latest));
    let reason = reason.or_else(|| is_unforeseen.then(|| rules.without_consent(*basis, "it holds data", [id])));
    match ownership(object, *basis, rules) {
        _ if reason.is_some() || !basis.is_for_good() => reason,
        Ownership::Unproven(reason) => Some(reason),
        Ownership::Ours if facts.is_approved() && !is_status_only => changed("it has changed since the plan was made"),
        Ownership::Ours if facts.policy().filter.matches(object) => None,
        _ => changed("it changed during the run, and is no longer this run's to delete"),
    }
}

/// Whether a deletion may do without its resourceVersion. The next run cannot stop such a request of a paused one, so
/// it is never sent for data, or for what is made to hold data.
pub fn may_ignore_status(id: &Id) -> bool {
    !id.is_namespace() && !id.is_crd() && !data::is_data_kind(&id.group, &id.kind)
}
