//! The claims that workloads leave behind when they are deleted.

use std::collections::HashSet;

use super::guards::{Fates, User};
use crate::object::{Id, Object, pod};

/// Those of `claims` that the workloads being deleted, or their pods, mount or made.
pub fn of_deleted_workloads(claims: Vec<Object>, users: &[User], fates: &Fates) -> Vec<Object> {
    let is_going =
        |user: &&User| fates.is_going(user.object.uid()) || user.ancestors.iter().any(|(_, uid)| fates.is_going(uid));
    let going: Vec<&Object> = users.iter().filter(is_going).map(|user| &user.object).collect();
    let mounted: HashSet<Id> = going.iter().flat_map(|it| pod::references(it)).map(|reference| reference.id).collect();
    let is_theirs = |claim: &Object| {
        let id = claim.id();
        mounted.contains(&id) || going.iter().any(|workload| pod::makes_claim(workload, &id))
    };
    claims.into_iter().filter(|claim| !fates.is_going(claim.uid()) && is_theirs(claim)).collect()
}
