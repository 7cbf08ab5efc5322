//! Objects of the input that cannot be read, as behind a dead conversion webhook or APIService.
//!
//! The same run may bring the repair, so the executor reads and merges such an object once its turn has come. The
//! graph knows nothing of what it names or owns, so the run deletes nothing.

use std::borrow::Cow;

use super::change;
use super::delete::{Code, Reason};
use super::{Apply, Basis, Candidate, Check, Depth, Desired, Draft, Facts, Purpose};
use crate::object::{Object, marks};
use crate::problem::Problem;

impl Draft {
    /// An account that may not read an object can gain that right from a role or a binding of the same run.
    pub(super) fn expect_permissions(&mut self) {
        let grants = |it: &Apply| it.desired.id.group == "rbac.authorization.k8s.io" && it.check != Check::Unreadable;
        // A reviewer often may read less than the account that deploys, and must see what that one would delete.
        if self.depth != Depth::Preview && self.changes().any(grants) {
            let forbidden = self.applies().filter(|apply| apply.check == Check::Unreadable);
            let forbidden: Vec<_> = forbidden.map(|it| (it.desired.id.clone(), forbidden_read(&it.desired))).collect();
            self.facts.unread.extend(forbidden);
        }
    }

    /// The refusals for what cannot be read, if nothing in the run could change that.
    pub(super) fn hopeless_reads(&self) -> Vec<Problem> {
        let unread = &self.facts.unread;
        let may_repair = self.changes().any(|apply| !unread.contains_key(&apply.desired.id));
        let refusal = |apply: &Apply| match unread.get(&apply.desired.id) {
            Some(problem) => (!may_repair).then(|| problem.clone()),
            None => (apply.check == Check::Unreadable && self.depth != Depth::Preview)
                .then(|| forbidden_read(&apply.desired)),
        };
        self.changes().filter_map(refusal).collect()
    }
}

fn forbidden_read(desired: &Desired) -> Problem {
    desired.problem("this account may not read it").hint("grant get on its kind, to merge into it")
}

/// The fifth law for such objects. A replaced object comes back, so it only matters whether it could own what is unread.
pub(super) fn check(candidate: &Candidate, facts: &Facts) -> Option<Reason> {
    let namespace = &candidate.id.namespace;
    let (id, _) = facts.unread.iter().find(|(id, _)| match candidate.basis {
        Basis::Replacement => namespace.is_empty() || *namespace == id.namespace,
        _ => true,
    })?;
    Some(Reason::new(Code::Unread, format!("{id} cannot be read, and may need it")))
}

/// What is wanted of `live`. A rollback keeps an object's keep marks, and could not see those of an unread one.
pub fn desired<'a>(planned: &'a Apply, live: Option<&Object>, facts: &Facts) -> Cow<'a, Desired> {
    let mut desired = Cow::Borrowed(&*planned.desired);
    if facts.unread.contains_key(&desired.id) && matches!(facts.purpose(), Purpose::Rollback(_)) {
        let recorded = live.map(change::base_of).unwrap_or_default();
        for path @ [_, place, key] in marks::protective_fields(&recorded) {
            desired.to_mut().config.edit(|config| config.set(&path, recorded["metadata"][place][key].clone()));
        }
    }
    desired
}
