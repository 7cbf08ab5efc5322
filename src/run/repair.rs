//! Undoes edits in the cluster: a plan like any other, with no hook, no deletion and no revision.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::requests::Work;
use super::state::{Lock, State};
use super::survey::{self, Shared};
use super::{RunOptions, Session};
use crate::cluster::{Cluster, Reader};
use crate::event::{Event, Events};
use crate::history::{DriftMode, Home, back_to_complete};
use crate::object::schema::Schemas;
use crate::object::{Catalog, Id, Manifest, Object, Origin, Resource};
use crate::plan::approval::Approval;
use crate::plan::repair::{Edit, Given, Goal, NO_VALUES};
use crate::plan::{
    Approved, DeployOptions, Depth, HookMode, Input, Plan, Policy, Purpose, Reading, Request, Role, TakeOver,
};
use crate::problem::{Failure, Problem, Result};

/// A repair waits for no rollout, and at most this long for a webhook or a CRD.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A cluster, and what is known of its kinds. A repair that read those again would take several times as long.
#[derive(Clone)]
pub struct Workshop {
    pub cluster: Cluster,
    pub catalog: Arc<Catalog>,
    pub schemas: Schemas,
    /// Those that it was made for, like `apps/v1/Deployment`.
    pub kinds: BTreeSet<String>,
}

/// What to look at in one tag.
pub struct Suspicion {
    pub home: Home,
    /// `None` stands for all of its objects.
    pub ids: Option<BTreeSet<Id>>,
    /// For each object that has had a record of its own, a stand-in with the last one.
    pub records: HashMap<Id, Object>,
}

pub enum Repair {
    /// A run has the tag, or has just had it.
    Busy,
    Suspended,
    Done(Findings),
}

#[derive(Default)]
pub struct Findings {
    pub repaired: Vec<Edit>,
    pub left: Vec<(Edit, Hindrance)>,
    /// What may pass if it is tried again.
    pub problems: Vec<Problem>,
    /// The apiVersion and the UID of each object that is named above, for an Event.
    pub objects: HashMap<Id, (String, String)>,
}

/// Why an edit stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hindrance {
    Fight,
    Obstacle(&'static str),
    /// The release has `drift: report`.
    OnlyReported,
}

/// What each suspected object was last given, and why that may not be written, if it may not.
type Goals = BTreeMap<Id, (Object, Option<&'static str>)>;

impl Workshop {
    /// One that knows no kind.
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, catalog: Arc::default(), schemas: Schemas::default(), kinds: BTreeSet::new() }
    }

    pub async fn open(cluster: Cluster, kinds: BTreeSet<String>) -> Result<Self, Problem> {
        let versions = kinds.iter().filter_map(|kind| Some(kind.rsplit_once('/')?.0)).collect();
        let schemas =
            async { cluster.schemas(&versions).await.map_err(|it| it.during("cannot read the server's OpenAPI")) };
        let (catalog, schemas) = futures::try_join!(cluster.discover(), schemas)?;
        Ok(Self { catalog: Arc::new(catalog), schemas, kinds, cluster })
    }

    /// `kind` is like `apps/v1/Deployment`. `None` if it was not made for that, or the server did not serve it.
    pub fn resource(&self, kind: &str) -> Option<&Arc<Resource>> {
        let (api_version, kind) = self.kinds.get(kind)?.rsplit_once('/')?;
        self.catalog.exact(api_version, kind)
    }

    /// `is_contested` tells the edits to leave alone. Nothing that it returns is masked yet.
    pub async fn repair(
        mut self,
        suspicion: &Suspicion,
        is_contested: impl Fn(&Edit) -> bool,
        events: &Events,
    ) -> Result<Repair> {
        let Home { tag, namespace } = &suspicion.home;
        let state = State::read(&self.cluster, tag, namespace).await?;
        if state.oversight.suspension_at(self.cluster.now()).is_some() {
            return Ok(Repair::Suspended);
        }
        if state.holder(&self.cluster).is_some() {
            return Ok(Repair::Busy);
        }
        let mut findings = Findings::default();
        let (mut configs, credentials, reading) = self.goals(&state, suspicion, &mut findings, events).await?;
        if configs.is_empty() {
            return Ok(Repair::Done(findings));
        }
        let session = Session::new(self.cluster.clone(), Catalog::default(), events.clone());
        let mut session = Session { catalog: self.catalog.clone(), ..session };
        session.cluster.namespace.clone_from(&state.home.namespace);
        let whole = session.repair_request(&configs, &state, BTreeMap::new())?;
        session.shared = Some(Arc::new(Shared::of(&whole, reading, self.schemas.clone())));
        let mut plan = session.plan(&Work::Fixed(Arc::new(whole)), Depth::Run).await?;

        let edited = plan.changes().filter_map(|it| it.live.as_deref());
        let managed_fields = survey::managed_fields(&self.cluster, &self.catalog, edited).await?;
        let only_reports = state.history.supervision().drift == DriftMode::Report;
        let (mut due, mut held) = (Vec::new(), BTreeMap::<Id, Vec<String>>::new());
        for apply in plan.changes() {
            let id = &apply.desired.id;
            for edit in apply.edits(managed_fields.get(id).map_or(&[], Vec::as_slice), &plan.facts) {
                let hindrance = only_reports.then_some(Hindrance::OnlyReported);
                let hindrance = hindrance.or_else(|| is_contested(&edit).then_some(Hindrance::Fight));
                let obstacle = configs[id].1.or(apply.obstacle_to_repair(&edit, &credentials));
                match hindrance.or(obstacle.map(Hindrance::Obstacle)) {
                    Some(hindrance) => {
                        held.entry(id.clone()).or_default().extend(edit.field.iter().map(|it| it.pointer.clone()));
                        findings.left.push((edit, hindrance));
                    }
                    None => due.push(edit),
                }
            }
        }
        let all = configs.len();
        configs.retain(|id, _| due.iter().any(|edit| edit.id == *id));
        if !configs.is_empty() && (configs.len() < all || !held.is_empty()) {
            let rest = session.repair_request(&configs, &state, held)?;
            plan = session.plan(&Work::Fixed(Arc::new(rest)), Depth::Run).await?;
        }
        if configs.is_empty() {
            return Ok(Repair::Done(findings));
        }
        Failure::check(plan.errors())?;
        session.state = Some(state);
        let Some(outcome) = Box::pin(session.run_repair(plan)).await? else { return Ok(Repair::Busy) };
        findings.repaired = due.into_iter().filter(|edit| outcome.has_written(&edit.id)).collect();
        findings.problems = outcome.problems;
        Ok(Repair::Done(findings))
    }

    /// With the Secrets that data uses, and what is live of those objects.
    async fn goals(
        &mut self,
        State { home, history, .. }: &State,
        Suspicion { ids, records, .. }: &Suspicion,
        findings: &mut Findings,
        events: &Events,
    ) -> Result<(Goals, HashSet<Id>, Reading)> {
        let mut releases = Vec::new();
        for revision in back_to_complete(&history.readable()?.revisions) {
            let content = history.content(&self.cluster, revision).await?;
            events.mask().learn_values(content.repeated_values.iter().cloned());
            content.all().for_each(|object| events.send(Event::Secret(object)));
            releases.push((revision, content));
        }
        let given = Given::new(home, releases);
        let mut objects = given.objects();
        objects.retain(|id, _| ids.as_ref().is_none_or(|ids| ids.contains(id)));
        let kinds = BTreeSet::from_iter(objects.values().map(|it| format!("{}/{}", it.api_version(), it.kind())));
        if kinds.iter().any(|kind| self.resource(kind).is_none()) {
            *self = Self::open(self.cluster.clone(), kinds).await?;
        }
        let served =
            objects.iter().filter_map(|(id, it)| Some((&**self.catalog.exact(it.api_version(), &id.kind)?, *id)));
        let reading = survey::read(&self.cluster, served).await?;
        if let Some(id) = reading.forbidden.iter().min() {
            return Err(Problem::new(format!("this account may not read {id}")).code("unread").into());
        }
        let if_lost = match history.supervision().drift {
            DriftMode::Report => Hindrance::OnlyReported,
            DriftMode::Repair => Hindrance::Obstacle(NO_VALUES),
        };
        let mut configs = BTreeMap::new();
        for (id, stored) in objects {
            let live = reading.live.get(id);
            live.into_iter().for_each(|live| events.send(Event::Secret(live)));
            let uid = live.map_or("", Object::uid).to_owned();
            findings.objects.insert(id.clone(), (stored.api_version().to_owned(), uid));
            match given.goal(id, live, records.get(id), self.schemas.of(stored)) {
                Goal::Config(config) => drop(configs.insert(id.clone(), (config, None))),
                Goal::Doubtful(config, why) => drop(configs.insert(id.clone(), (config, Some(why)))),
                Goal::Lost => findings.left.push((Edit::of_whole(id, live.is_some()), if_lost)),
                Goal::None => {}
            }
        }
        Ok((configs, given.credentials(), reading))
    }
}

impl Session {
    fn repair_request(&self, configs: &Goals, state: &State, held: BTreeMap<Id, Vec<String>>) -> Result<Request> {
        let policy = Policy {
            tag: Some(state.home.tag.clone()),
            skip_gc: true,
            skip_validation: true,
            skips_gates: true,
            hooks: HookMode::Skip,
            take_over: TakeOver::Skip,
            held_fields: held,
            ..Policy::default()
        };
        let origin = Origin::new("what was last applied");
        let manifests =
            configs.values().map(|(it, _)| Manifest { object: it.clone(), origin: origin.clone() }).collect();
        let input = Input::new(manifests, &state.home.namespace, &policy, |_| Role::Applied);
        Failure::check(input.faults.clone())?;
        let options = DeployOptions { ignore_unknown: true, ..DeployOptions::default() };
        Ok(Request::new(Purpose::Deploy { options, previous: Vec::new() }, input, policy))
    }

    /// `None` if a run has had the lock since the plan was made.
    async fn run_repair(&self, mut plan: Plan) -> Result<Option<super::execute::Outcome>> {
        // So the executor replaces nothing, and writes over no edit that it has not been told of.
        let approval = Approval::of(&plan, &Reading::default(), 0)?;
        Arc::make_mut(&mut plan.facts.request).approved = Some(Approved { approval, spared: Vec::new() });
        let (state, options) =
            (self.tag_state()?, RunOptions { timeout: TIMEOUT, require_lock: true, ..RunOptions::default() });
        let who = format!("{}, repairing drift", self.who());
        let lock = match Lock::acquire(&self.cluster, state, None, &who, Duration::ZERO, &self.events).await {
            Ok(Ok(lock)) => lock,
            Ok(Err(why)) => return self.do_without_lock(why, options).map(|()| None),
            Err(problem) if problem.code == Some("lock-held") => return Ok(None),
            Err(problem) => return Err(problem.into()),
        };
        let mut session = Self { cluster: lock.cluster.clone(), ..self.clone() };
        let outcome = match lock.was_undisturbed && !session.has_run_to_fence(&lock) {
            true => session.run_unrecorded(&plan, options).await.map(Some),
            false => {
                let take_over = async {
                    session.state = Some(State::read(&lock.cluster, &lock.home.tag, &lock.home.namespace).await?);
                    session.take_over(&Work::Fixed(plan.facts.request.clone()), &lock).await
                };
                Box::pin(take_over).await.map(|_| None)
            }
        };
        lock.release().await.map_err(|error| error.during("cannot release the tag's lock"))?;
        outcome
    }
}
