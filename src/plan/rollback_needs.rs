//! What a rollback needs and could not bring back, and what it must not take away.

use std::collections::HashMap;

use super::delete::{Code, Reason};
use super::removals::Loaded;
use super::{Candidate, Draft, Facts, Purpose};
use crate::history::{History, Revision, Status, back_to_complete};
use crate::object::{Id, Object, hook, references};

impl Draft {
    /// The releases that a rollback of this one would go back to, if a Secret that they may need is about to go.
    pub fn predecessors<'a>(&self, history: Option<&'a History>) -> Option<Vec<&'a Revision>> {
        let deletes_secret = self.going.iter().any(|it| it.id.is_secret()) && !self.facts.wanted.is_empty();
        let history = history.filter(|history| deletes_secret && history.forbidden.is_none())?;
        let mut revisions: Vec<&Revision> = back_to_complete(&history.revisions).collect();
        // A run with nothing else to write is no new release, so the one before the latest is still its predecessor.
        let only_tidies = self.going.iter().all(|it| it.id.is_secret() || it.id.is_namespace());
        if only_tidies && self.changes().next().is_none() && !history.is_unsettled() {
            revisions.extend(back_to_complete(&history.revisions[..history.revisions.len() - revisions.len()]));
        }
        revisions.retain(|revision| revision.status == Status::Succeeded && !revision.summary.secret_values);
        Some(revisions)
    }

    /// Spares the Secrets that a rollback to one of `predecessors` would need, where those lack their values.
    pub fn spare_for_rollback(&mut self, predecessors: Vec<Loaded>, history: Option<&History>) {
        let (mut needed, mut unreadable): (HashMap<Id, Id>, _) = (HashMap::new(), None);
        let mut add = |user: &Object, is_kept: &dyn Fn(&Id) -> bool| {
            let ids =
                references(user).into_iter().map(|reference| reference.id).filter(|id| id.is_secret() && !is_kept(id));
            needed.extend(ids.map(|id| (id, user.id())).filter(|(_, user)| self.facts.wanted.contains_key(user)));
        };
        // A tag that has objects and no history gets a baseline, which holds the live workloads.
        let lacks_values = self.owned > 0 && !self.facts.policy().history_secrets;
        if lacks_values && history.is_some_and(|history| history.revisions.is_empty()) {
            self.applies().filter_map(|apply| apply.live.as_ref()).for_each(|live| add(&live.open(), &|_| false));
        }
        for (revision, objects) in predecessors {
            match objects {
                Ok(objects) => {
                    let lacking: Vec<Id> =
                        objects.iter().filter(|it| !revision.has_values_of(it)).map(Object::id).collect();
                    let is_kept = |id: &Id| revision.summary.keeps_values_in(&id.namespace) && !lacking.contains(id);
                    objects.iter().for_each(|user| add(user, &is_kept));
                }
                Err(problem) => {
                    unreadable = Some(revision.number);
                    self.warnings.push(problem);
                }
            }
        }
        let is_needed = |it: &mut Candidate| {
            it.id.is_secret() && !it.object.is_terminating() && (unreadable.is_some() || needed.contains_key(&it.id))
        };
        for secret in self.going.extract_if(.., is_needed) {
            let why = match needed.get(&secret.id) {
                Some(user) => format!("a rollback of {user} needs it"),
                None => format!("revision {} cannot be read and may need it", unreadable.unwrap_or_default()),
            };
            self.fates.spare(secret, Reason::new(Code::RollbackNeeds, why + ", so it goes one release later"));
        }
    }
}

/// Why a rollback leaves the candidate.
pub(super) fn check(Candidate { id, object, .. }: &Candidate, facts: &Facts) -> Option<Reason> {
    let Purpose::Rollback(undoing) = facts.purpose() else { return None };
    let adopted = |who: &str| Reason::new(Code::Adopted, format!("{who}; the next update that lacks it deletes it"));
    Some(if id.is_crd() {
        Reason::new(Code::Protected, "a rollback leaves CRDs as they are; the next update that lacks it deletes it")
    } else if undoing.adoptions.adopted.contains(id) {
        adopted("a release adopted it and did not create it")
    } else if undoing.adoptions.may_include(id) {
        adopted("a revision that cannot be read may have adopted it")
    } else if undoing.reason.is_some() && hook::is_hook(object) {
        Reason::new(
            Code::Protected,
            "it is a hook of the release that failed, and may still be running or worth a look",
        )
    } else {
        let lost = undoing.lost_secret.as_ref().filter(|_| id.is_secret())?;
        Reason::new(Code::RollbackNeeds, format!("it may be the successor of {lost}, which cannot be brought back"))
    })
}
