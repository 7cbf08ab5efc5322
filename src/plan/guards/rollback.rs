//! What a rollback needs and could not bring back, and what it must not take away.

use std::collections::HashMap;

use super::{Reason, Rules};
use crate::object::{Id, Object, hook, references};
use crate::plan::{Candidate, Facts, Purpose};

/// The Secrets that the release before this one needs. History does not hold their values.
#[derive(Default)]
pub struct RollbackNeeds {
    /// Each with the object that named it.
    secrets: HashMap<Id, Id>,
    /// A revision that cannot be read, and so may need any Secret.
    pub unreadable: Option<u64>,
}

impl RollbackNeeds {
    /// Adds the Secrets that the still wanted objects of an earlier release named.
    pub fn add<'a>(&mut self, release: impl IntoIterator<Item = &'a Object>, rules: &Rules) {
        for user in release.into_iter().filter(|object| rules.wanted.contains_key(&object.id())) {
            let ids = references(user).into_iter().map(|reference| reference.id);
            // One that is named today has a better reason to stay.
            let secrets = ids.filter(|id| id.is_secret() && !rules.named_by.contains_key(id));
            self.secrets.extend(secrets.map(|id| (id, user.id())));
        }
    }
}

pub fn check(candidate: &Candidate, facts: &Facts) -> Option<Reason> {
    let (id, needs) = (&candidate.id, &facts.rules.for_rollback);
    let undoing = if let Purpose::Rollback(undoing) = facts.purpose() { Some(undoing) } else { None };
    let text = if let Some(user) = needs.secrets.get(id) {
        format!("a rollback of {user} needs it, so it goes one release later")
    } else if undoing.is_some() && id.is_crd() {
        "a rollback leaves CRDs as they are; the next update that lacks it deletes it".to_owned()
    } else if undoing.is_some_and(|it| it.adoptions.adopted.contains(id)) {
        "a release adopted it and did not create it; the next update that lacks it deletes it".to_owned()
    } else if undoing.is_some_and(|it| it.adoptions.may_include(id)) {
        "a revision that cannot be read may have adopted it; the next update that lacks it deletes it".to_owned()
    } else if undoing.is_some_and(|it| it.reason.is_some()) && hook::is_hook(&candidate.object) {
        "it is a hook of the release that failed, and may still be running or worth a look".to_owned()
    } else if let Some(number) = needs.unreadable.filter(|_| id.is_secret()) {
        format!("revision {number} cannot be read and may need it, so it goes one release later")
    } else {
        let lost = undoing?.lost_secret.as_ref().filter(|_| id.is_secret())?;
        format!("it may be the successor of {lost}, which cannot be brought back")
    };
    Some(Reason::unasked(text))
}
