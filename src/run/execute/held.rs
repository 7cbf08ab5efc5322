//! Holds back what cannot be applied yet, so that the rest of its phase, which may hold the repair, goes first.
//!
//! That is an object that cannot be read, one whose webhook is down, a resource of a CRD that is not established, and
//! whatever depends on any of them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::wait::{Goal, Target};
use super::{Executor, Progress};
use crate::object::{Id, Resource};
use crate::plan::{Apply, Step};

/// What an attempt does about an obstacle that may pass.
#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    /// It gives up at once, to be made again later.
    Eager,
    /// It waits, within the timeout.
    Patient,
}

#[derive(Default)]
pub struct Held<'a> {
    /// In the order of the plan.
    waves: Vec<Vec<&'a Apply>>,
    ids: HashSet<&'a Id>,
    /// The CRDs that were applied, are not established, and that no step waits for.
    pub definitions: HashMap<&'a Id, Arc<Resource>>,
}

impl<'a> Held<'a> {
    pub fn blocks(&self, apply: &Apply) -> bool {
        apply.must_follow(&self.ids) || apply.prerequisites.iter().any(|id| self.definitions.contains_key(id))
    }

    pub fn add(&mut self, wave: Vec<&'a Apply>) {
        self.ids.extend(wave.iter().map(|apply| &apply.desired.id));
        self.waves.extend((!wave.is_empty()).then_some(wave));
    }
}

impl<'a> Executor<'a> {
    /// Applies what is held back, unless `next` may go ahead of it. It stops at the first wave that fails.
    pub(super) async fn catch_up(&self, next: Option<&Step>, progress: &mut Progress<'a>) {
        let known = progress.outcome.problems.len();
        let may_wait = next.is_some_and(|step| self.plan.may_overtake(step, &progress.held.ids));
        for wave in if may_wait { Vec::new() } else { std::mem::take(&mut progress.held.waves) } {
            let needed: HashSet<&Id> = wave.iter().flat_map(|apply| &apply.prerequisites).collect();
            self.await_definitions(|crd| needed.contains(crd), progress).await;
            if progress.outcome.problems.len() == known {
                self.apply_step(wave, Pace::Patient, progress).await;
            }
            if progress.outcome.problems.len() > known {
                return;
            }
        }
        progress.held.ids.retain(|_| may_wait);
        if let Some(Step::Hook(run)) = next {
            let kind = run.resource.as_ref().map(|resource| resource.full_name());
            self.await_definitions(|crd| Some(&crd.name) == kind.as_ref(), progress).await;
        }
    }

    async fn await_definitions(&self, is_needed: impl Fn(&Id) -> bool, progress: &mut Progress<'a>) {
        let needed = progress.held.definitions.extract_if(|id, _| is_needed(id));
        let targets = needed.map(|(id, resource)| Target { id, resource, goal: Goal::Ready }).collect();
        progress.outcome.problems.extend(self.wait_for("readiness", targets).await);
    }
}
