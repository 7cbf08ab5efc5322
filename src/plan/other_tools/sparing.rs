//! An adopted object is not deleted from under a Helm release that still has it. Unlike Argo CD and Flux, Helm would
//! not bring it back.

use std::collections::BTreeSet;

use crate::plan::delete::{Code, Reason};
use crate::plan::helm::ReleaseName;
use crate::plan::{Basis, Candidate, Draft, TakeOver};

impl Draft {
    /// As with another tag's object, a command that names it or selects it deletes it.
    fn helm_release_of(&self, candidate: &Candidate) -> Option<ReleaseName> {
        let is_pruned = matches!(candidate.basis, Basis::Tag | Basis::Previous);
        let is_minded = is_pruned && !matches!(self.facts.policy().take_over, TakeOver::FromAny);
        ReleaseName::of(&candidate.object)
            .filter(|it| is_minded && self.facts.request.helm_release().as_ref() != Some(it))
    }

    pub fn helm_releases_of_candidates(&self) -> BTreeSet<ReleaseName> {
        self.going.iter().filter_map(|candidate| self.helm_release_of(candidate)).collect()
    }

    pub fn spare_for_helm(&mut self) {
        for candidate in std::mem::take(&mut self.going) {
            let reason = self.helm_release_of(&candidate).and_then(|release| {
                match self.facts.other_tools.releases.get(&release)? {
                    Ok(objects) if objects.contains(&candidate.id) => {
                        let text = format!("{release} has it too; an update with --take-over deletes it all the same");
                        Some(Reason::new(Code::OtherTool, text))
                    }
                    Ok(_) => None,
                    Err(unread) => Some(Reason::unread(format!("{release} may have it too"), unread.clone())),
                }
            });
            match reason {
                Some(reason) => self.fates.spare(candidate, reason),
                None => self.going.push(candidate),
            }
        }
    }
}
