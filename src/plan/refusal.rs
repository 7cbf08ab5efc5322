//! Reasons to stop before the first write, and the warnings that go with them.

use std::collections::BTreeSet;

use super::change::{self, Change};
use super::{Action, Apply, Check, Desired, Input, Plan, TakeOver};
use crate::object::marks;
use crate::problem::{Problem, some_of};

/// Completes a plan whose changes and removals are settled.
pub fn review(plan: &mut Plan, input: &Input, is_preview: bool) {
    let policy = plan.facts.policy.clone();
    let (mut warnings, mut refusals) = (Vec::new(), Vec::new());
    for apply in plan.applies_mut() {
        let desired = &apply.desired;
        if let Some(owner) = apply.change.held_by.clone() {
            if apply.change.action == Action::Unchanged || policy.take_over == TakeOver::Skip {
                let how = if apply.change.action == Action::Unchanged { "already as configured" } else { "skipped" };
                warnings
                    .push(Problem::new(format!("{} belongs to tag {owner:?} and stays with it ({how})", desired.id)));
                apply.change = Change { held_by: Some(owner), ..Change::default() };
            } else {
                refusals.push(other_tag(desired, &owner));
            }
        }
        if apply.change.record_is_damaged {
            warnings.push(desired.problem("its last-applied record does not decode, so dropped fields stay this once"));
        }
        let changing = apply.live.as_ref().filter(|_| apply.change.action == Action::Update);
        if let Some((version, fields)) = changing.and_then(|live| change::out_of_reach(&desired.config, live)) {
            let problem =
                desired.problem(format!("{} was applied as {version}, and may stay in effect", some_of(fields)));
            warnings.push(problem.hint("to remove a field, drop it under the old apiVersion first"));
        }
        if apply.change.action == Action::Create && policy.forbid_create {
            refusals.push(missing(desired));
        }
        if apply.check == Check::Unreadable && !is_preview {
            refusals
                .push(desired.problem("this account may not read it").hint("grant get on its kind, to merge into it"));
        }
    }
    if is_preview && policy.tag.is_none() && !policy.tags_from_input {
        warnings.extend(tags_met(plan.applies()));
    }
    warnings.extend(super::consequences::of_moving(plan, &input.default_namespace));

    let deletions: Vec<_> = plan.deletions().map(|candidate| &candidate.id).collect();
    if !policy.filter.is_empty() && input.selected().next().is_none() && deletions.is_empty() {
        warnings.push(
            Problem::new("the filter matches no object")
                .hint("a target names the kind in full, as in ConfigMap/settings"),
        );
    }
    if input.objects.is_empty() && !policy.allow_empty {
        if deletions.is_empty() {
            warnings.push(Problem::new("the input holds no objects"));
        } else {
            let what = format!("the input is empty, so the run would delete {}", some_of(&deletions));
            refusals.push(Problem::new(what).hint("check the paths, or pass --allow-empty if that is intended"));
        }
    }
    if let Some(allowed) =
        policy.max_deletions.map(|limit| limit.allowed(plan.owned)).filter(|it| deletions.len() > *it)
    {
        let what =
            format!("the run would delete {} of {} objects, and the limit is {allowed}", deletions.len(), plan.owned);
        refusals.push(Problem::new(what).detail(some_of(&deletions)).hint("raise --max-deletions if that is intended"));
    }
    plan.warnings.extend(warnings);
    plan.refusals.extend(refusals);
}

pub fn other_tag(desired: &Desired, owner: &str) -> Problem {
    desired
        .problem(format!("it belongs to tag {owner:?}, and this run would change it"))
        .hint(format!("pass --take-over={owner} to move it to this tag, and drop it from the other tag's input"))
}

pub fn missing(desired: &Desired) -> Problem {
    desired.problem("it does not exist").hint("leave out --create=false to create it")
}

fn tags_met<'a>(applies: impl Iterator<Item = &'a Apply>) -> Option<Problem> {
    let tags: BTreeSet<&str> = applies.filter_map(|apply| marks::tag(apply.live.as_ref()?)).collect();
    let hint = format!("pass --gc-tag {} to see what an update with that tag would delete", tags.first()?);
    Some(
        Problem::new(format!("these objects carry the gc tag {}, and no deletions are shown", some_of(&tags)))
            .hint(hint),
    )
}
