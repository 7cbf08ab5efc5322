//! One question to the laws: the run that asks it, and the moment at which it does.

use super::needs::Look;
use super::rules::{Neighbours, Rules};
use super::wanted::{Excused, Wanted};
use crate::object::Catalog;

pub struct Case<'a> {
    pub rules: &'a Rules,
    pub wanted: &'a Wanted,
    pub neighbours: &'a dyn Neighbours,
    pub catalog: &'a Catalog,
    pub look: Look,
    /// The run will wait for the pods that its rollouts replace, so they count as gone already.
    pub outwaits_old_pods: bool,
    pub excused: Excused,
}
