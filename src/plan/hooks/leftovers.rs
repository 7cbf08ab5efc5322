//! A hook cannot run afresh until its last run has been deleted, so the plan asks the laws about that deletion.

use std::collections::HashMap;

use super::start;
use crate::object::hook::Moment;
use crate::object::{Id, Object, hook};
use crate::plan::delete::{Fates, Sight};
use crate::plan::{Candidate, Draft, Step};

impl Draft {
    /// The earlier runs of the due hooks. One with an objection of its own has been seen to already.
    pub fn leftovers_in_the_way(&mut self, instances: &HashMap<Id, Vec<Object>>) -> Vec<Candidate> {
        let needed_last = self.schedule.needed_last.clone();
        let of_step = |step: &mut Step| {
            let Step::Hook(run) = step else { return None };
            let id = &run.desired.id;
            let mut leftovers = start::leftovers(run, run.resource.as_ref()?, instances.get(id)?);
            let follows_deletion = run.moment == Moment::PostDelete && !needed_last.contains(id);
            leftovers.retain(|it| !follows_deletion || !self.fates.is_going(it.object.uid()));
            leftovers.retain(|it| run.resumes.as_deref() != Some(it.object.uid()));
            Some(leftovers)
        };
        let mut leftovers: Vec<Candidate> = self.schedule.main_line().filter_map(of_step).flatten().collect();
        leftovers.retain(|it| start::objection(&it.object, &self.facts).is_none());
        leftovers.sort_by(|a, b| a.id.cmp(&b.id));
        leftovers.dedup_by(|a, b| a.id == b.id);
        leftovers
    }

    /// Refuses a Job or Pod whose earlier run has to stay, warns of any other hook, and notes the data that goes.
    pub fn judge_leftovers(&mut self, leftovers: Vec<Candidate>, mut fates: Fates, sight: &Sight) {
        let case = self.case();
        let passed = case.judge(leftovers, &mut fates, sight);
        let losses = case.ruling(&passed, &fates, sight).losses;
        let hook_of =
            |it: &Candidate| hook::generator(&it.object).filter(|_| !self.is_hook(&it.id)).unwrap_or(it.id.clone());
        let lost = Vec::from_iter(passed.iter().filter_map(|it| Some((hook_of(it), &losses.get(&it.id)?.data))));
        for (hook, data) in lost.into_iter().filter(|(_, data)| !data.is_empty()) {
            let known = &mut self.side_effects.entry(hook).or_default().data;
            known.extend(Vec::from_iter(data.iter().filter(|id| !known.contains(id)).cloned()));
        }
        for spared in &fates.spared[self.fates.spared.len()..] {
            let objects = &self.facts.request.input.objects;
            let hook = objects.iter().find(|it| it.id == spared.candidate.id);
            match hook.filter(|hook| hook::runs_to_an_end(&hook.id)) {
                Some(hook) => self.refusals.push(start::held(hook, &spared.reason)),
                None => self.warnings.push(start::not_afresh(spared, hook.is_some())),
            }
        }
    }

    fn is_hook(&self, id: &Id) -> bool {
        self.facts.request.input.objects.iter().any(|desired| desired.id == *id)
    }
}
