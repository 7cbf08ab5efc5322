//! The saved plan of an environment: one saved plan for each release on each cluster.

use std::path::Path;
use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use super::group::{Group, Run};
use super::{Environment, Prune};
use crate::plan::approval::Approval;
use crate::plan::{HookMode, Plan, Policy};
use crate::problem::{Failure, Problem, Result};
use crate::run::saved::{self, ClusterIdentity, SavedPlan};
use crate::run::{Intent, Session};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct EnvironmentPlan {
    kind: String,
    version: u64,
    project: String,
    environment: String,
    /// Tells the revisions that the plan has made, so that a second run of it can go on where the first stopped.
    rollout: String,
    releases: Vec<SavedRelease>,
}

#[derive(Serialize, Deserialize)]
struct SavedRelease {
    release: String,
    cluster: String,
    tag: String,
    #[serde(flatten)]
    step: Step,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Step {
    Update(Arc<SavedPlan>),
    Prune(Arc<Removal>),
}

/// The removal of a release that has left the file.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Removal {
    pub(super) cluster: ClusterIdentity,
    allow_cascade: bool,
    #[serde(flatten)]
    pub approval: Approval,
}

impl Removal {
    async fn of(plan: &Plan, session: &Session) -> Result<Self> {
        let (cluster, approval) = futures::try_join!(session.identity(), session.approval(plan))?;
        Ok(Self { cluster, allow_cascade: plan.facts.policy().allow_cascade, approval })
    }

    /// The plan overrules `policy` in all that it stores.
    pub(super) fn policy(&self, policy: Policy) -> Policy {
        let hooks = self.approval.hooks.map_or(HookMode::Skip, |hooks| hooks.mode);
        Policy { hooks, allow_cascade: self.allow_cascade, ..policy }
    }
}

/// `None` if a release cannot run or cannot be saved. Its plan then says why.
pub(super) async fn save(
    environment: &Environment,
    groups: &mut [Group],
    with_secrets: bool,
) -> Option<EnvironmentPlan> {
    let save = async |run: &mut Run| {
        let plan = run.plan.as_mut().ok().filter(|plan| plan.errors().is_empty())?;
        let step = match run.has_left {
            true => Removal::of(plan, &run.session).await.map(|removal| Step::Prune(Arc::new(removal))),
            false => run.session.save(plan, with_secrets).await.map(|plan| Step::Update(Arc::new(plan))),
        };
        let step = step.map_err(|failure| plan.failures.extend(failure.0)).ok()?;
        let subject = run.subject.clone();
        Some(SavedRelease { release: subject.release, cluster: subject.cluster, tag: subject.tag, step })
    };
    let releases = join_all(groups.iter_mut().flat_map(|group| &mut group.runs).map(|run| Box::pin(save(run)))).await;
    Some(EnvironmentPlan {
        kind: saved::ENVIRONMENT_KIND.to_owned(),
        version: VERSION,
        project: environment.project.clone(),
        environment: environment.name.clone(),
        rollout: environment.rollout.clone(),
        releases: releases.into_iter().collect::<Option<_>>()?,
    })
}

impl EnvironmentPlan {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let document = saved::read_document(path, saved::ENVIRONMENT_KIND, VERSION)?;
        for release in crate::object::items(&document["releases"]).iter().filter_map(|it| it.get("update")) {
            saved::check_version(release, path)?;
        }
        serde_json::from_value(document).map_err(|_| saved::damaged(path))
    }

    pub fn write(&self, path: &Path) -> Result<(), Problem> {
        saved::write_document(self, path)
    }

    /// Makes the environment run this plan, and nothing else. Its clusters, order and options stay the deployfile's.
    pub fn impose(self, environment: &mut Environment, path: &Path) -> Result<()> {
        let misfit = |what: String| Problem::new(what).at(path.display()).hint("make a new plan and review it again");
        if (&self.project, &self.environment) != (&environment.project, &environment.name) {
            let what = format!("the plan was made for environment {} of project {}", self.environment, self.project);
            return Err(Problem::new(what).at(path.display()).hint("check --env and --project").into());
        }
        for member in environment.targets.iter_mut().flat_map(|target| &mut target.members) {
            (member.is_selected, member.release.input) = (false, None);
        }
        let (mut removals, mut problems) = (Vec::new(), Vec::new());
        for SavedRelease { release, cluster, tag, step } in self.releases {
            let Some(target) = environment.targets.iter_mut().find(|target| target.name == cluster) else {
                let what = format!("the plan has the cluster {cluster}, and the deployfile no longer does");
                problems.extend((!environment.has_chosen_clusters).then(|| misfit(what)));
                continue;
            };
            match (step, target.members.iter_mut().find(|member| member.tag() == tag)) {
                (Step::Update(plan), Some(member)) if plan.tag.as_ref() == Some(&tag) => {
                    member.release.target.namespace = Some(plan.namespace.clone());
                    member.release.target.state_namespace = Some(plan.state_namespace.clone());
                    (member.intent, member.is_selected) = (Intent::RunPlan(plan), true);
                }
                (Step::Prune(removal), None) => removals.push((cluster, tag, removal)),
                (Step::Update(_), _) => {
                    problems.push(misfit(format!(
                        "the plan has release {release} with tag {tag}, and the deployfile does not"
                    )));
                }
                (Step::Prune(_), Some(_)) => {
                    problems
                        .push(misfit(format!("the plan removes release {release}, and the deployfile has it again")));
                }
            }
        }
        problems.dedup();
        Failure::check(problems)?;
        let is_planned = |name: &String| removals.iter().any(|(cluster, ..)| cluster == name);
        environment.targets.retain(|target| is_planned(&target.name) || target.members.iter().any(|it| it.is_selected));
        if environment.targets.is_empty() {
            return Err(misfit("the plan has nothing for these clusters".to_owned()).into());
        }
        (environment.prune, environment.rollout) = (Prune::Approved(removals), self.rollout);
        Ok(())
    }
}
