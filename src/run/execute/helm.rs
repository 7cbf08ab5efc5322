//! Puts the records of a release that has been taken over out of Helm's sight.

use super::{Executor, Outcome};
use crate::cluster::{Mode, Reader};
use crate::event::Event;
use crate::object::Id;
use crate::plan::helm::{self, HelmRelease};
use crate::plan::{Action, Apply};
use crate::problem::Problem;
use crate::run::survey;

impl Executor<'_> {
    /// The newest record goes last, so a run that is cut short leaves a release that the next one can take over.
    pub(super) async fn hide_from_helm(&self, release: &HelmRelease, outcome: &mut Outcome) -> Result<(), Problem> {
        // Helm takes no lock. A first look keeps its running upgrade whole, and a second finds one that began meanwhile.
        let look = async || release.check_unchanged(&survey::helm_records(self.cluster, &release.name).await?);
        look().await?;
        for Apply { desired, live, change, .. } in &self.plan.helm_records {
            let (Some(live), resource) = (live, &release.records.resource) else { continue };
            let hide = async || self.cluster.update(resource, live, &change.body, Mode::default()).await;
            match self.outlast_webhooks(&desired.id, hide).await {
                Err(error) if !self.is_hidden(release, &desired.id).await => {
                    let problem = error.during(format!("{}: cannot hide it from Helm", desired.id));
                    outcome.fail(&desired.id, problem.hint("run this again"), self.cluster.stop_reason());
                    return Ok(());
                }
                _ => outcome.done(&desired.id, Action::Update),
            }
            self.events.send(Event::Done(&desired.id, Action::Update));
        }
        look().await?;
        self.events.send(Event::Note(release.farewell()));
        Ok(())
    }

    /// A write whose reply was lost is sent again, and then conflicts with itself.
    async fn is_hidden(&self, release: &HelmRelease, record: &Id) -> bool {
        let now = self.cluster.get_by_id(&release.records.resource, record).await;
        now.is_ok_and(|now| now.is_none_or(|record| record.label(helm::OWNER) == Some(helm::HIDDEN)))
    }
}
