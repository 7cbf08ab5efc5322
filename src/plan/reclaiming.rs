//! Kubernetes destroys a volume that has no claim as soon as its reclaim policy becomes `Delete`.

use super::{Apply, Basis, Check, Draft};
use crate::object::data::{deletes_storage, is_data};
use crate::object::text;

fn is_reclaimed(Apply { desired, live, change, .. }: &Apply) -> bool {
    let Some(live) = live.as_ref().filter(|_| desired.id.is_volume()) else { return false };
    let is_released = text(&live["status"]["phase"]) == "Released";
    is_released && !deletes_storage(live) && deletes_storage(&change.body) && is_data(&change.body)
}

impl Draft {
    /// Refuses such a change without consent, and otherwise notes the data that it destroys.
    pub fn judge_reclaimed_volumes(&mut self) {
        let (rules, applies) = (&self.facts.rules, self.waves.iter_mut().flat_map(|wave| &mut wave.applies));
        for apply in applies.filter(|apply| is_reclaimed(apply)) {
            let id = &apply.desired.id;
            let unconsented = || rules.without_consent(Basis::ScaleDown, "it holds data", [id]);
            let mark = rules.keeps(&apply.change.body, Basis::Replacement);
            match mark.or_else(|| (!rules.consent.covers(id)).then(unconsented)) {
                None => self.side_effects.entry(id.clone()).or_default().data.push(id.clone()),
                Some(reason) => {
                    let what = format!("it has no claim, so the policy Delete would destroy it, but {}", reason.text);
                    self.refusals.push(reason.explain(apply.desired.problem(what)));
                    apply.check = Check::Rejected;
                }
            }
        }
    }
}
