//! The server has the last word on what the schemas object to. Admission can fill in a required field, and a custom
//! resource may keep a value that its CRD has since ruled out.

use std::collections::HashMap;
use std::sync::Arc;

use super::{Action, Apply, Check, Desired, Draft, Role, change, input};
use crate::api::Error;
use crate::object::schema::{self, Finding};
use crate::object::{Id, Object, Resource};
use crate::problem::{Failure, Problem, Result};

pub type Doubts = HashMap<Id, Vec<Finding>>;

impl Draft {
    /// The creations of the hooks that the schemas object to.
    pub fn doubted_hooks(&self) -> Vec<(Id, Arc<Resource>, Object)> {
        let creation = |hook: &Arc<Desired>| {
            let resource = self.facts.catalog.exact(hook.config.api_version(), &hook.id.kind)?.clone();
            Some((hook.id.clone(), resource, change::creation(&hook.config, self.facts.schemas.of(&hook.config))))
        };
        let objects = self.facts.request.input.objects.iter();
        objects.filter(|it| it.role == Role::Hook && self.doubts.contains_key(&it.id)).filter_map(creation).collect()
    }

    /// `error` is the server's answer to one of the [`Self::doubted_hooks`]. It validates before it looks for the name.
    pub fn take_hook_answer(&mut self, id: &Id, error: Option<Error>) {
        if error.is_none_or(|error| error.already_exists()) {
            self.doubts.remove(id);
        }
    }

    /// Fails with the findings that the trials have not cleared.
    pub fn settle_doubts(&mut self) -> Result<()> {
        let mut doubts = std::mem::take(&mut self.doubts);
        let (mut rejections, mut warnings) = (Vec::new(), Vec::new());
        for apply in self.applies() {
            let Some(findings) = doubts.get_mut(&apply.desired.id) else { continue };
            match (&apply.check, apply.change.action) {
                (Check::Rejected, _) => rejections.extend(self.rejection_for_more(&apply.desired.id, findings)),
                (Check::Passed(_), _) | (_, Action::Unchanged) | (Check::NotAsked, Action::Replace) => findings.clear(),
                _ if self.facts.unread.contains_key(&apply.desired.id) || !self.adds_a_fault(apply) => {
                    warnings.extend(findings.drain(..).map(|finding| left_to_the_write(&apply.desired, finding)));
                }
                _ => {}
            }
        }
        self.warnings.extend(warnings);
        let mut faults = Vec::new();
        for desired in &self.facts.request.input.objects {
            faults.extend(doubts.remove(&desired.id).into_iter().flatten().map(|it| desired.own(it.problem)));
        }
        Failure::check([faults, rejections].concat())
    }

    /// The server's rejection of an object, unless it only repeats one of `findings`.
    fn rejection_for_more(&self, id: &Id, findings: &[Finding]) -> Option<Problem> {
        let rejection = self.refusals.iter().find(|it| it.what.starts_with(&format!("{id}: ")))?;
        let repeats = |finding: &Finding| rejection.relayed.as_ref().is_some_and(|it| it.contains(&finding.field));
        (!findings.iter().any(repeats)).then(|| rejection.clone())
    }

    /// Whether the merged object has a fault that the live one is free of.
    fn adds_a_fault(&self, apply: &Apply) -> bool {
        let node = self.facts.schemas.of(&apply.desired.config);
        let findings = |object: &Object| schema::validate(&input::clean(object.clone()), node);
        let Some(known) = apply.live.as_deref().map(findings) else { return true };
        findings(&apply.change.body).iter().any(|finding| !known.contains(finding))
    }
}

fn left_to_the_write(desired: &Desired, finding: Finding) -> Problem {
    desired.own(finding.problem).hint("the server cannot be asked ahead of the write, and may reject it then")
}
