//! Saved plans: the input and the approved changes, for one cluster.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Session;
use crate::cluster::Reader;
use crate::event::Event;
use crate::object::{Id, Object, Origin, kinds, secret};
use crate::plan::approval::Approval;
use crate::plan::{
    Approved, DeployOptions, Desired, HookMode, Input, Plan, Policy, Purpose, Request, Role, Step, TakeOver,
};
use crate::problem::{Problem, Result, some_of};
use crate::survey;

const KIND: &str = "deploy plan";
pub(super) const ENVIRONMENT_KIND: &str = "deploy environment plan";
/// A plan has the lowest version that will do. A release of deploy that knows no takeovers, or no hooks, would skip
/// them in silence.
const VERSION: u64 = 3;
const VERSION_WITHOUT_TAKEOVERS: u64 = 2;
const VERSION_WITHOUT_HOOKS: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedPlan {
    kind: String,
    version: u64,
    cluster: ClusterIdentity,
    pub tag: Option<String>,
    tags: Vec<String>,
    pub namespace: String,
    pub state_namespace: String,
    commit: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    dirty: bool,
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
pub(super) struct ClusterIdentity {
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
        serde_json::from_value(read_document(path, KIND, VERSION)?).map_err(|_| damaged(path))
    }

    pub fn write(&self, path: &Path) -> Result<(), Problem> {
        write_document(self, path)
    }
}

/// serde's messages quote values, and a plan may hold Secrets.
pub(super) fn damaged(path: &Path) -> Problem {
    let problem = Problem::new("this is not a saved plan, or it is damaged").at(path.display());
    problem.hint("make one with `deploy diff --save-plan`")
}

/// A plan of this kind, in a format up to `newest`.
pub(super) fn read_document(path: &Path, kind: &str, newest: u64) -> Result<Value, Problem> {
    let problem = |what: &str| Problem::new(what).at(path.display());
    let bytes = std::fs::read(path).map_err(|error| problem(&format!("cannot read the plan: {error}")))?;
    let document: Value = serde_json::from_slice(&bytes).map_err(|_| damaged(path))?;
    match document["kind"].as_str() {
        Some(found) if found == kind => check_format(&document, newest, path).map(|()| document),
        Some(KIND) => Err(problem("this plan was made without --env").hint("leave out --env to run it")),
        Some(ENVIRONMENT_KIND) => {
            let hint = format!("add --env {}", crate::object::text(&document["environment"]));
            Err(problem("this is the plan of a whole environment").hint(hint))
        }
        _ => Err(damaged(path)),
    }
}

/// For one release's plan inside that of an environment.
pub(super) fn check_version(document: &Value, path: &Path) -> Result<(), Problem> {
    check_format(document, VERSION, path)
}

fn check_format(document: &Value, newest: u64, path: &Path) -> Result<(), Problem> {
    match document["version"].as_u64().ok_or_else(|| damaged(path))? {
        version if (1..=newest).contains(&version) => Ok(()),
        later => {
            let problem = Problem::new(format!("the plan has format {later}, and this deploy reads {newest}"));
            Err(problem.at(path.display()).hint("upgrade deploy"))
        }
    }
}

/// The file has mode 0600 from its first byte, and appears whole or not at all.
pub(super) fn write_document(document: &impl Serialize, path: &Path) -> Result<(), Problem> {
    let write = || -> std::io::Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(&serde_json::to_vec_pretty(document)?)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| Problem::new(format!("cannot save the plan: {error}")).at(path.display()))
}

impl Session {
    /// What approving `plan` would mean.
    pub(super) async fn approval(&self, plan: &Plan) -> Result<Approval> {
        let doomed = survey::read(&self.cluster, plan.deletions().map(|it| (&*it.resource, &it.id))).await?;
        Approval::of(plan, &doomed, self.state.as_ref().map_or(0, |state| state.history.newest_number()))
    }

    pub(super) async fn save(&self, plan: &Plan, with_secrets: bool) -> Result<SavedPlan> {
        let (request, approval) = (&plan.facts.request, self.approval(plan).await?);
        let hooks = plan
            .steps
            .iter()
            .chain(&plan.on_failure)
            .filter_map(|it| if let Step::Hook(run) = it { Some(&run.desired.id) } else { None });
        let written = approval.changes.iter().map(|change| &change.id).chain(hooks);
        let listing = request.input.objects.iter().filter(|it| secret::fields::has_any(&it.config));
        let listing: BTreeSet<&Id> = listing.map(|desired| &desired.id).collect();
        let secrets: BTreeSet<&Id> = written.filter(|id| id.is_secret() || listing.contains(id)).collect();
        if !with_secrets && !secrets.is_empty() {
            let problem =
                Problem::new(format!("the plan was not saved, since it would hold the values of {}", some_of(secrets)));
            return Err(problem.hint("pass --plan-secrets if the file will be kept as safe as they are").into());
        }
        let save = |desired: &Arc<Desired>| {
            let object = desired.config.open().into_owned();
            let object = if secrets.contains(&desired.id) { object } else { secret::fields::redacted(object) };
            SavedObject { origin: desired.origin.to_string(), selected: desired.role != Role::LeftOut, object }
        };
        Ok(SavedPlan {
            kind: KIND.to_owned(),
            version: match () {
                () if approval.takes_over() => VERSION,
                () if plan.has_hooks() => VERSION_WITHOUT_TAKEOVERS,
                () => VERSION_WITHOUT_HOOKS,
            },
            cluster: self.identity().await?,
            tag: request.policy.tag.clone(),
            tags: request.tags.iter().cloned().collect(),
            namespace: request.input.default_namespace.clone(),
            state_namespace: self.cluster.state_namespace.clone(),
            commit: request.commit.clone(),
            dirty: request.is_dirty,
            partial: request.is_partial,
            validate: !request.policy.skip_validation,
            ignore_unknown: request.purpose.deploy_options().ignore_unknown,
            allow_cascade: request.policy.allow_cascade,
            take_over: match &request.policy.take_over {
                TakeOver::From(tag) => Some(tag.clone()),
                TakeOver::FromAny => Some(String::new()),
                TakeOver::Refuse | TakeOver::Skip => None,
            },
            objects: request.input.objects.iter().map(save).collect(),
            approval,
        })
    }

    /// The request that runs a saved plan as it stands. The plan overrules `policy` in all that it stores.
    pub(super) async fn resume(&self, saved: &SavedPlan, policy: Policy) -> Result<Request> {
        self.require_identity(&saved.cluster).await?;
        let hooks = saved.approval.hooks.map(|hooks| hooks.mode);
        let load = |SavedObject { origin, selected, object }: &SavedObject| {
            self.events.send(Event::Secret(object));
            let role = match hooks {
                _ if !selected => Role::LeftOut,
                Some(mode) => Role::of(object, mode == HookMode::Plain),
                None => Role::Applied,
            };
            Arc::new(Desired { id: object.id(), config: object.clone().into(), origin: Origin::new(origin), role })
        };
        let options = DeployOptions { ignore_unknown: saved.ignore_unknown, ..DeployOptions::default() };
        let request = Request {
            purpose: Purpose::Deploy { options, previous: Vec::new() },
            input: Input { objects: saved.objects.iter().map(load).collect(), ..Input::empty(&saved.namespace) },
            policy: Policy {
                tag: saved.tag.clone(),
                hooks: hooks.unwrap_or(HookMode::Plain),
                skip_validation: !saved.validate,
                allow_cascade: saved.allow_cascade,
                take_over: saved.take_over.clone().map_or(TakeOver::Refuse, TakeOver::from_flag),
                ..policy
            },
            tags: saved.tags.iter().cloned().collect(),
            is_partial: saved.partial,
            commit: saved.commit.clone(),
            is_dirty: saved.dirty,
            ..Request::default()
        };
        Ok(request.limited_to(Approved { approval: saved.approval.clone(), spared: Vec::new() }))
    }

    pub(super) async fn require_identity(&self, saved: &ClusterIdentity) -> Result<()> {
        let here = self.identity().await?;
        // An earlier release saved the URL whole.
        let planned_for = crate::cluster::without_credentials(&saved.server);
        let is_same_cluster =
            saved.uid.as_ref().zip(here.uid.as_ref()).map_or(planned_for == here.server, |(a, b)| a == b);
        if !is_same_cluster {
            let what = format!(
                "the plan was made for another cluster, at {}, and this one is at {}",
                planned_for, here.server
            );
            return Err(Problem::new(what)
                .hint("choose that cluster with --context, or make a plan for this one")
                .into());
        }
        Ok(())
    }

    pub(super) async fn identity(&self) -> Result<ClusterIdentity> {
        let uid = match self.cluster.get(&kinds::namespaces(), "", "kube-system").await {
            Err(error) if error.is_forbidden() => None,
            found => found.map_err(|error| error.during("cannot identify the cluster"))?.map(|it| it.uid().to_owned()),
        };
        Ok(ClusterIdentity { server: self.cluster.server.clone(), uid })
    }
}
