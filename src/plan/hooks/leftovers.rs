//! A Job or Pod cannot run again until its last run has been deleted, so the plan asks the guards about that deletion.

use std::collections::HashMap;

use super::start;
use crate::object::hook::Moment;
use crate::object::{Id, Object, hook};
use crate::plan::guards::{Fates, Surroundings};
use crate::plan::{Candidate, Draft, Step};

impl Draft {
    /// The earlier runs that hold the name of a due hook. One with an objection of its own has been refused already.
    pub fn leftovers_in_the_way(&mut self, instances: &HashMap<Id, Vec<Object>>) -> Vec<Candidate> {
        let needed_last = self.schedule.needed_last.clone();
        let of_step = |step: &mut Step| {
            let Step::Hook(run) = step else { return None };
            let (id, config) = (&run.desired.id, &run.desired.config);
            let needs_name = hook::runs_to_an_end(id) && !config.name().is_empty() && run.resumes.is_none();
            let mut leftovers =
                start::leftovers(run, run.resource.as_ref()?, instances.get(id).filter(|_| needs_name)?);
            let follows_deletion = run.moment == Moment::PostDelete && !needed_last.contains(id);
            leftovers.retain(|it| !follows_deletion || !self.fates.is_going(it.object.uid()));
            Some(leftovers)
        };
        let mut leftovers: Vec<Candidate> = self.schedule.main_line().filter_map(of_step).flatten().collect();
        leftovers.retain(|it| start::objection(&it.object, &self.facts).is_none());
        leftovers.sort_by(|a, b| a.id.cmp(&b.id));
        leftovers.dedup_by(|a, b| a.id == b.id);
        leftovers
    }

    /// Refuses each hook whose earlier run has a dependent that must stay.
    pub fn guard_leftovers(&mut self, leftovers: Vec<Candidate>, mut fates: Fates, around: &Surroundings) {
        fates.guard(leftovers, &self.facts, around);
        for step in self.schedule.main_line() {
            if let Step::Hook(run) = step
                && let Some(at) = fates.spared.iter().position(|it| it.candidate.id == run.desired.id)
            {
                self.refusals.push(start::held(&run.desired, &fates.spared.remove(at).reason.text));
            }
        }
    }
}
