//! The claims that workloads leave behind when they are deleted.

use std::collections::HashSet;

use super::guards::{Fates, User};
use crate::object::{Id, Object, entries, pod};

/// Ordinals with more digits than this are likely dates.
const ORDINAL_DIGITS: usize = 3;

/// Those of `claims` that the workloads being deleted, or their pods, mount or made.
pub fn of_deleted_workloads(claims: Vec<Object>, users: &[User], fates: &Fates) -> Vec<Object> {
    let is_going =
        |user: &&User| fates.is_going(user.object.uid()) || user.ancestors.iter().any(|(_, uid)| fates.is_going(uid));
    let going: Vec<&Object> = users.iter().filter(is_going).map(|user| &user.object).collect();
    let mounted: HashSet<Id> = going.iter().flat_map(|it| pod::references(it)).map(|reference| reference.id).collect();
    let is_theirs = |claim: &Object| mounted.contains(&claim.id()) || going.iter().any(|set| has_made(set, claim));
    claims.into_iter().filter(|claim| !fates.is_going(claim.uid()) && is_theirs(claim)).collect()
}

/// A StatefulSet labels its claims with its selector. One that was made for it by hand has only its name to show.
pub fn has_made(set: &Object, claim: &Object) -> bool {
    let ordinal = claim.name().rsplit('-').next().unwrap_or_default();
    let is_plausible = ordinal == "0" || (ordinal.len() <= ORDINAL_DIGITS && !ordinal.starts_with('0'));
    let mut selector = entries(&set["spec"]["selector"]["matchLabels"]).peekable();
    let is_labelled = selector.peek().is_some() && selector.all(|(key, value)| claim.label(key) == value.as_str());
    pod::makes_claim(set, &claim.id()) && (is_labelled || is_plausible)
}
