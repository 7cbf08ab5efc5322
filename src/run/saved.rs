//! Saved plans: the input and the approved changes, for one cluster.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Job, Session};
use crate::cluster::Reader;
use crate::event::Event;
use crate::object::{Id, Object, Origin, Resource, secret};
use crate::plan::approval::{Approval, breach};
use crate::plan::{Candidate, Check, Desired, Input, Plan, Policy, Role, TakeOver};
use crate::problem::{Failure, Problem, Result, some_of};
use crate::survey;

const KIND: &str = "deploy plan";
const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    kind: String,
    version: u64,
    cluster: ClusterIdentity,
    pub tag: Option<String>,
    tags: Vec<String>,
    namespace: String,
    pub state_namespace: String,
    commit: Option<String>,
    partial: bool,
    validate: bool,
    ignore_unknown: bool,
    allow_cascade: bool,
    /// The tag that objects may be taken from; empty for any.
    take_over: Option<String>,
    objects: Vec<SavedObject>,
    #[serde(flatten)]
    approval: Approval,
}

#[derive(Serialize, Deserialize)]
struct ClusterIdentity {
    server: String,
    /// That of the Namespace kube-system, if the account may read it. It holds across addresses and tunnels.
    uid: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedObject {
    origin: String,
    /// False if a filter left it out.
    selected: bool,
    object: Object,
}

impl SavedPlan {
    pub fn read(path: &Path) -> Result<Self, Problem> {
        let problem = |what: String| Problem::new(what).at(path.display());
        let bytes = std::fs::read(path).map_err(|error| problem(format!("cannot read the plan: {error}")))?;
        // serde's messages quote values, and a plan may hold Secrets.
        let damaged = || {
            problem("this is not a saved plan, or it is damaged".to_owned())
                .hint("make one with `deploy diff --save-plan`")
        };
        let document: serde_json::Value = serde_json::from_slice(&bytes).map_err(|_| damaged())?;
        match document["version"].as_u64().filter(|_| document["kind"] == KIND) {
            Some(VERSION) => serde_json::from_value(document).map_err(|_| damaged()),
            Some(later) => {
                Err(problem(format!("the plan has format {later}, and this deploy reads {VERSION}"))
                    .hint("upgrade deploy"))
            }
            None => Err(damaged()),
        }
    }

    /// The file has mode 0600 from its first byte, and appears whole or not at all.
    pub fn write(&self, path: &Path) -> Result<(), Problem> {
        let write = || -> std::io::Result<()> {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&serde_json::to_vec_pretty(self)?)?;
            file.persist(path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|error| Problem::new(format!("cannot save the plan: {error}")).at(path.display()))
    }
}

impl Session {
    /// What approving `plan` would mean.
    pub async fn approval(&self, plan: &mut Plan) -> Result<Approval> {
        let unreadable = plan.applies().filter(|apply| apply.check == Check::Unreadable).map(|apply| &apply.desired.id);
        let mut unknown: Vec<Id> = unreadable.cloned().collect();
        // The search reads only metadata, and a change to an object's content must show as well.
        let mut reading = survey::read(&self.cluster, plan.deletions().map(|it| (&*it.resource, &it.id))).await?;
        unknown.extend(reading.forbidden);
        if !unknown.is_empty() {
            return Err(Problem::new(format!(
                "a plan cannot be approved for what this account may not read: {}",
                some_of(unknown)
            ))
            .into());
        }
        let mut problems = Vec::new();
        for candidate in plan.removals.iter_mut().flatten() {
            match reading.live.remove(&candidate.id) {
                Some(whole) if whole.uid() == candidate.object.uid() => candidate.object = whole,
                Some(_) => problems.push(breach(&candidate.id)),
                None => {}
            }
        }
        let newest = self.state.as_ref().and_then(|state| state.history.revisions.last());
        Failure::check(problems).map(|()| Approval::of(plan, newest.map_or(0, |revision| revision.number)))
    }

    /// A release made since the approval may want what the plan deletes, and has things that the plan does not know.
    pub(super) async fn check_newer_releases(
        &self,
        approval: &Approval,
        plan: &mut Plan,
        doomed: &[Candidate],
    ) -> Result<()> {
        let Some(history) = self.state.as_ref().map(|state| &state.history) else { return Ok(()) };
        let Some(newer) = history.revisions.last().filter(|newest| newest.number > approval.revision) else {
            return Ok(());
        };
        plan.is_partial = true;
        if !doomed.is_empty() {
            let wanted: HashSet<Id> = history.load(&self.cluster, newer).await?.iter().map(Object::id).collect();
            let clash = |id: &Id| Problem {
                what: format!("{id} is part of revision {}, which is newer than the plan", newer.number),
                ..breach(id)
            };
            plan.refusals.extend(doomed.iter().map(|it| &it.id).filter(|id| wanted.contains(id)).map(clash));
        }
        Ok(())
    }

    pub async fn save(&self, job: &Job, plan: &mut Plan, with_secrets: bool) -> Result<SavedPlan> {
        let approval = self.approval(plan).await?;
        let secrets: Vec<&Id> = approval.changes.iter().map(|change| &change.id).filter(|id| id.is_secret()).collect();
        if !with_secrets && !secrets.is_empty() {
            let problem =
                Problem::new(format!("the plan was not saved, since it would hold the values of {}", some_of(secrets)));
            return Err(problem.hint("pass --plan-secrets if the file will be kept as safe as they are").into());
        }
        let save = |desired: &Arc<Desired>| {
            let object = desired.config.clone();
            let object = if secrets.contains(&&desired.id) { object } else { secret::without_values(object) };
            SavedObject { origin: desired.origin.to_string(), selected: desired.role != Role::LeftOut, object }
        };
        Ok(SavedPlan {
            kind: KIND.to_owned(),
            version: VERSION,
            cluster: self.identity().await?,
            tag: job.policy.tag.clone(),
            tags: job.tags.iter().cloned().collect(),
            namespace: job.input.default_namespace.clone(),
            state_namespace: self.cluster.state_namespace.clone(),
            commit: job.commit.clone(),
            partial: job.is_partial,
            validate: !job.policy.skip_validation,
            ignore_unknown: job.policy.ignore_unknown,
            allow_cascade: job.policy.allow_cascade,
            take_over: match &job.policy.take_over {
                TakeOver::From(tag) => Some(tag.clone()),
                TakeOver::FromAny => Some(String::new()),
                TakeOver::Refuse | TakeOver::Skip => None,
            },
            objects: job.input.objects.iter().map(save).collect(),
            approval,
        })
    }

    /// The job that runs a saved plan as it stands.
    pub async fn resume(&self, saved: SavedPlan, history_secrets: bool) -> Result<Job> {
        let here = self.identity().await?;
        let is_same_cluster = saved
            .cluster
            .uid
            .as_ref()
            .zip(here.uid.as_ref())
            .map_or(saved.cluster.server == here.server, |(a, b)| a == b);
        if !is_same_cluster {
            let what = format!(
                "the plan was made for another cluster, at {}, and this one is at {}",
                saved.cluster.server, here.server
            );
            return Err(Problem::new(what)
                .hint("choose that cluster with --context, or make a plan for this one")
                .into());
        }
        let load = |SavedObject { origin, selected, object }| {
            self.events.send(Event::Secret(&object));
            let role = if selected { Role::Applied } else { Role::LeftOut };
            Arc::new(Desired { id: object.id(), config: object, origin: Origin::new(&origin), role })
        };
        let input = Input {
            objects: saved.objects.into_iter().map(load).collect(),
            default_namespace: saved.namespace,
            faults: Vec::new(),
        };
        let policy = Policy {
            tag: saved.tag,
            skip_validation: !saved.validate,
            ignore_unknown: saved.ignore_unknown,
            allow_cascade: saved.allow_cascade,
            take_over: saved.take_over.map_or(TakeOver::Refuse, TakeOver::from_flag),
            history_secrets,
            ..Policy::default()
        };
        let job = Job::new(input, policy);
        Ok(Job { tags: saved.tags.into_iter().collect(), is_partial: saved.partial, commit: saved.commit, ..job }
            .approved(saved.approval))
    }

    async fn identity(&self) -> Result<ClusterIdentity> {
        let uid = match self
            .cluster
            .get(&Resource::cluster_scoped("v1", "Namespace", "namespaces"), "", "kube-system")
            .await
        {
            Err(error) if error.is_forbidden() => None,
            found => found.map_err(|error| error.during("cannot identify the cluster"))?.map(|it| it.uid().to_owned()),
        };
        Ok(ClusterIdentity { server: self.cluster.server.clone(), uid })
    }
}
