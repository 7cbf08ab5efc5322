//! A rollback: an earlier revision's objects, deployed like any others.

use super::{Input, Policy, Purpose, Reading, Request, Role, TakeOver, change};
use crate::history::{Adoptions, History, Revision, Status, rollback_target};
use crate::object::{Catalog, Id, Manifest, Object, Origin, marks, references};
use crate::problem::{Failure, Problem, Result, some_of};

/// What is known of the releases that a rollback undoes.
#[derive(Clone, Default)]
pub struct Undoing {
    pub from: u64,
    pub to: u64,
    pub adoptions: Adoptions,
    /// A Secret of the earlier release that is gone, and whose values history does not hold.
    pub lost_secret: Option<Id>,
}

/// What was read for a rollback.
pub struct Earlier<'a> {
    pub history: &'a History,
    pub target: &'a Revision,
    pub objects: Vec<Object>,
    /// Those objects as they are today.
    pub live: Reading,
    pub adoptions: Adoptions,
}

pub fn request(earlier: Earlier, mut policy: Policy, catalog: &Catalog, namespace: &str) -> Result<Request> {
    let Earlier { history, target, mut objects, live, adoptions } = earlier;
    objects.iter_mut().for_each(|object| carry_keep_marks(object, &live));
    let origin = Origin::new(&format!("revision {}", target.number));
    let mut manifests: Vec<_> = objects.into_iter().map(|object| Manifest { object, origin: origin.clone() }).collect();
    let role = |object: &Object| match object.id() {
        _ if Role::of(object, true) != Role::Applied => Role::of(object, true),
        id if id.is_job() => Role::LeftOut,
        id if id.is_secret() && !target.summary.secret_values => Role::Frozen,
        _ => Role::Applied,
    };
    policy.skip_gc |= target.summary.partial;
    // History that holds values keeps holding them.
    policy.history_secrets |= target.summary.secret_values;
    if policy.take_over == TakeOver::Refuse {
        policy.take_over = TakeOver::Skip;
    }
    Input::scope(&mut manifests, catalog, namespace);
    let input = Input::new(manifests, namespace, &policy, role);
    let mut warnings = Vec::new();
    let lost_secret = check_secrets(&input, target, &live, &mut warnings)?;

    let jobs = some_of(input.objects.iter().filter(|it| it.role == Role::LeftOut).map(|it| &it.id));
    if !jobs.is_empty() {
        warnings.push(Problem::new(format!("a rollback does not run Jobs again, so it leaves out {jobs}")));
    }
    if target.summary.partial {
        warnings.push(Problem::new(format!("revision {} is partial, so nothing is collected", target.number)));
    }
    let undoing = Undoing { from: history.newest_number(), to: target.number, adoptions, lost_secret };
    let commit = target.summary.commit.clone();
    Ok(Request { commit, warnings, ..Request::new(Purpose::Rollback(undoing), input, policy) })
}

/// Secrets whose values were not stored have to be live still. Returns one that is gone and that nothing names.
fn check_secrets(input: &Input, target: &Revision, live: &Reading, warnings: &mut Vec<Problem>) -> Result<Option<Id>> {
    let frozen = input.objects.iter().filter(|it| it.role == Role::Frozen).map(|it| &it.id);
    let (gone, kept): (Vec<&Id>, Vec<&Id>) = frozen.partition(|id| live.is_gone(id));
    let mut refusals = Vec::new();
    for &id in &gone {
        let names_it = |config: &Object| references(config).iter().any(|it| it.id == *id && !it.optional);
        let problem = Problem::new(format!("{id} is gone, and revision {} holds no Secret values", target.number));
        match input.selected().find(|desired| names_it(&desired.config)) {
            Some(user) => refusals.push(problem.hint(format!("{} needs it, so create it again first", user.id))),
            None => warnings.push(problem),
        }
    }
    if !kept.is_empty() {
        let what = format!("history holds no Secret values, so these stay as they are: {}", some_of(kept));
        warnings.push(Problem::new(what).hint("deploy with --history-secrets to make Secrets part of a rollback"));
    }
    Failure::check(refusals).map(|()| gone.first().copied().cloned())
}

/// Gives `object` the keep marks that it was last deployed with, since the next update may count on them.
fn carry_keep_marks(object: &mut Object, reading: &Reading) {
    let recorded = reading.live.get(&object.id()).map(change::base_of).unwrap_or_default();
    for path @ [_, place, key] in marks::protective_fields(&recorded) {
        object.set(&path, recorded["metadata"][place][key].clone());
    }
}

/// The revision to go back to.
pub fn choose(history: &History, number: Option<u64>) -> Result<&Revision, Problem> {
    let tag = &history.home.tag;
    let hint = format!("`deploy history --gc-tag {tag}` lists the revisions");
    if history.revisions.is_empty() {
        return Err(Problem::new(format!("tag {tag:?} has no history")));
    }
    Ok(match number {
        None => rollback_target(&history.revisions).ok_or_else(|| {
            Problem::new(format!("tag {tag:?} has no earlier complete revision to go back to")).hint(&hint)
        })?,
        Some(number) => history
            .revisions
            .iter()
            .find(|it| it.number == number && it.status != Status::InProgress)
            .ok_or_else(|| Problem::new(format!("tag {tag:?} has no finished revision {number}")).hint(&hint))?,
    })
}
