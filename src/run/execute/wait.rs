//! Waits, through watches, for objects to be ready, finished or gone, and tells how they are doing meanwhile.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::Executor;
use super::claims::StorageClasses;
use super::columns::ready_columns;
use super::evidence::{Evidence, Round};
use super::relay::Relay;
use crate::cluster::{Cluster, Sighting};
use crate::event::{Event, Events};
use crate::object::health::story::Fact;
use crate::object::health::{self, Health, Known, Property, ReadyColumn};
use crate::object::{Id, Object, Resource, items, marks, text};
use crate::problem::Problem;

/// Beyond this many namespaces, a kind gets one watch across the cluster.
const WATCHED_NAMESPACES: usize = 8;
/// Even the shortest timeout leaves time to look once.
const FIRST_LOOK: Duration = Duration::from_secs(2);
/// The pause between two looks at pods and events grows from the first of these to the second.
const STORY_PAUSES: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(5));
/// How long the rest of its log may take once a hook is over.
const LAST_LINES_LIMIT: Duration = Duration::from_secs(20);

pub struct Target<'a> {
    pub id: &'a Id,
    pub resource: Arc<Resource>,
    pub goal: Goal<'a>,
}

pub enum Goal<'a> {
    Ready,
    /// A Job has completed, or a Pod has succeeded. Its log is shown meanwhile.
    Finished,
    /// Those that this config's annotation lists.
    Properties(&'a Object),
    /// The object with this UID.
    Gone(String),
}

impl Goal<'_> {
    /// `known` has the first state of the object that the run knows.
    fn progress(&self, known: Known, sighting: &Sighting) -> Health {
        let vanished = || Health::Failed("it was deleted before it was seen to finish".to_owned());
        match (self, sighting) {
            (Self::Gone(uid), Sighting::Present(object)) if object.uid() == uid => {
                Health::Pending(why_lingering(object))
            }
            (Self::Gone(_), _) => Health::Ready,
            (Self::Finished, Sighting::Present(object)) if known.earlier.is_none_or(|it| it.uid() == object.uid()) => {
                health::finished(object)
            }
            (Self::Finished, Sighting::Deleted(object)) => match health::finished(object) {
                Health::Pending(_) => vanished(),
                verdict => verdict,
            },
            (Self::Finished, _) => vanished(),
            (_, Sighting::Deleted(_) | Sighting::Absent) => Health::Pending("it does not exist".to_owned()),
            (Self::Ready, Sighting::Present(object)) => health::given(known, object),
            (Self::Properties(config), Sighting::Present(object)) => {
                let holds = |pair: &&str| Property::parse(pair).is_some_and(|property| property.holds(object));
                let unmet = marks::list(config, marks::WAIT_FOR_PROPERTIES).find(|pair| !holds(pair));
                unmet.map_or(Health::Ready, |pair| Health::Pending(format!("it does not have {pair}")))
            }
        }
    }
}

fn why_lingering(object: &Object) -> String {
    let finalizers: Vec<&str> = items(&object["metadata"]["finalizers"]).iter().map(text).collect();
    // A Namespace or a CRD says what it is still waiting for.
    let is_obstacle = |it: &&serde_json::Value| {
        it["status"] == "True" && ["Namespace", "Terminating"].iter().any(|start| text(&it["type"]).starts_with(start))
    };
    let conditions =
        items(&object["status"]["conditions"]).iter().filter(is_obstacle).map(|it| text(&it["message"]).to_owned());
    let held = (!finalizers.is_empty()).then(|| format!("held by the finalizer {}", finalizers.join(", ")));
    let reasons: Vec<String> = held.into_iter().chain(conditions).collect();
    if reasons.is_empty() { "it is still terminating".to_owned() } else { reasons.join("; ") }
}

/// What the waits of one run share.
pub struct Memory<'a> {
    pub evidence: Evidence<'a>,
    classes: StorageClasses,
    /// The first known state of each Deployment, Job and Pod that is waited for.
    earlier: RefCell<HashMap<Id, Object>>,
}

impl<'a> Memory<'a> {
    pub fn new(cluster: &'a Cluster, events: &'a Events) -> Self {
        let (classes, earlier) = Default::default();
        Self { evidence: Evidence::new(cluster, events, cluster.now()), classes, earlier }
    }

    /// Takes the answer to a write. A hook is watched from that moment on, however soon it is deleted, and a
    /// Deployment is not failed on a condition that it already had.
    pub fn remember(&self, answer: &Object) {
        if answer.is("apps", "Deployment") || answer.is("batch", "Job") || answer.is("", "Pod") {
            self.earlier.borrow_mut().insert(answer.id(), answer.clone());
        }
    }
}

/// An object that has not reached its goal.
pub struct Straggler<'a> {
    pub id: &'a Id,
    pub goal: &'a Goal<'a>,
    pub health: Health,
    pub object: Option<Object>,
}

impl Straggler<'_> {
    /// The object, if its pods and events can say why it is late.
    pub fn to_explain(&self) -> Option<&Object> {
        self.object.as_ref().filter(|_| !matches!(self.goal, Goal::Gone(_)))
    }
}

/// One wait.
struct Wait<'a> {
    executor: &'a Executor<'a>,
    targets: &'a [Target<'a>],
    columns: HashMap<Resource, ReadyColumn>,
    /// These two are by position in `targets`.
    stragglers: RefCell<BTreeMap<usize, Straggler<'a>>>,
    relays: BTreeMap<usize, Relay<'a>>,
    /// The last facts of each object.
    told: RefCell<HashMap<Id, Vec<Fact>>>,
}

impl<'a> Executor<'a> {
    /// Returns no problems once all targets have reached their goals at the same time.
    pub(super) async fn wait_for(&self, what: &str, targets: Vec<Target<'a>>) -> Vec<Problem> {
        if targets.is_empty() {
            return Vec::new();
        }
        let awaited = targets.iter().filter(|it| matches!(it.goal, Goal::Ready)).map(|it| (&*it.resource, it.id));
        let wait = match ready_columns(self.cluster, awaited).await {
            Ok(columns) => Wait::new(self, &targets, columns),
            Err(problem) => return vec![problem],
        };
        let mut relaying: FuturesUnordered<_> = wait.relays.values().map(Relay::run).collect();
        let relay_all = async {
            while relaying.next().await.is_some() {}
            std::future::pending::<Infallible>().await
        };
        let ending = tokio::select! {
            biased;
            ending = wait.watch(what) => ending,
            never = relay_all => match never {},
            never = wait.narrate() => match never {},
        };
        // The verdict on a hook often comes before its last lines.
        let drain =
            async { while wait.relays.values().any(Relay::has_more_to_pass_on) && relaying.next().await.is_some() {} };
        if let Ok(Err(_)) = self.cluster.unless_stopped(timeout(LAST_LINES_LIMIT, drain)).await {
            self.events.warn(Problem::new("the end of a hook's log did not come in time, and is not shown"));
        }
        drop(relaying);
        self.events.send(Event::WaitEnded(&targets.iter().map(|target| target.id).collect::<Vec<_>>()));

        let mut told = wait.told.take();
        for (at, relay) in &wait.relays {
            told.entry(targets[*at].id.clone()).or_default().extend(relay.last_lines());
        }
        match ending {
            Ok(late) => self.diagnose(late, told).await,
            Err(problem) => vec![problem],
        }
    }

    pub(super) async fn binds_on_first_use(&self, claim: &Object) -> bool {
        let planned = |id: &Id| self.plan.facts.wanted.get(id).map(|class| &*class.config);
        self.memory.classes.binds_on_first_use(claim, planned, self.cluster, self.events).await
    }
}

impl<'a> Wait<'a> {
    fn new(executor: &'a Executor<'a>, targets: &'a [Target<'a>], columns: HashMap<Resource, ReadyColumn>) -> Self {
        let unread = |Target { id, goal, .. }: &'a Target| Straggler {
            id,
            goal,
            health: Health::Pending("it could not be read yet".to_owned()),
            object: None,
        };
        let earlier = executor.memory.earlier.borrow();
        // A hook that had finished before this run has nothing new to say.
        let has_a_log = |(_, target): &(usize, &Target)| {
            let had_finished = earlier.get(target.id).is_some_and(|it| health::finished(it) == Health::Ready);
            matches!(target.goal, Goal::Finished) && executor.events.wants_logs() && !had_finished
        };
        let hooks = targets.iter().enumerate().filter(has_a_log);
        Self {
            executor,
            targets,
            columns,
            stragglers: RefCell::new(targets.iter().map(unread).enumerate().collect()),
            relays: hooks.map(|(at, target)| (at, Relay::new(executor, target.id))).collect(),
            told: RefCell::default(),
        }
    }

    /// Returns the objects that have failed or timed out.
    async fn watch(&self, what: &str) -> Result<Vec<Straggler<'a>>, Problem> {
        let Executor { cluster, events, memory, .. } = self.executor;
        let mut positions: HashMap<&Id, Vec<usize>> = HashMap::new();
        self.targets.iter().enumerate().for_each(|(at, target)| positions.entry(target.id).or_default().push(at));
        let (sender, mut sightings) = mpsc::unbounded_channel();
        let send = |id: &Id, sighting| drop(sender.send((id.clone(), sighting)));
        let groups = watch_groups(self.targets, &memory.earlier.borrow());
        let follow = async |Group { resource, ids, start }: &Group| {
            start.iter().for_each(|object| send(&object.id(), Sighting::Present(object.clone())));
            let error = cluster.follow(resource, ids, start.as_ref().map(Object::resource_version), send).await;
            error.during(format!("cannot watch {}", resource.full_name()))
        };
        let mut watches: FuturesUnordered<_> = groups.iter().map(follow).collect();
        let (started, mut ticks) = (Instant::now(), interval(Duration::from_millis(250)));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // A wait that is over at the first look shows nothing.
        ticks.reset();
        let mut expiry = pin!(sleep(self.executor.timeout.max(FIRST_LOOK)));

        while !self.stragglers.borrow().is_empty() {
            tokio::select! {
                biased;
                stop = cluster.stopped() => return Err(Problem::new(stop)),
                () = &mut expiry => break,
                _ = ticks.tick() => {
                    let stragglers = self.stragglers.borrow();
                    let pending: Vec<_> = stragglers.values().map(|it| (it.id, it.health.why())).collect();
                    let (total, elapsed) = (self.targets.len(), started.elapsed());
                    events.send(Event::Waiting { what, pending: &pending, total, elapsed });
                }
                Some((id, sighting)) = sightings.recv() => {
                    if let Some(failed) = positions.get(&id).into_iter().flatten().find_map(|at| self.judge(*at, &sighting)) {
                        return Ok(vec![failed]);
                    }
                }
                Some(problem) = watches.next() => return Err(problem),
            }
        }
        Ok(self.stragglers.take().into_values().collect())
    }

    /// Notes a new state of a target. Returns the target if it has failed.
    fn judge(&self, at: usize, sighting: &Sighting) -> Option<Straggler<'a>> {
        let (Target { id, goal, resource }, mut stragglers) = (&self.targets[at], self.stragglers.borrow_mut());
        let (object, is_leaving) = match sighting {
            Sighting::Present(object) => (Some(object), object.is_terminating()),
            Sighting::Deleted(object) => (Some(object), true),
            Sighting::Absent => (None, true),
        };
        // What has finished may be cleaned up while others are still waited for.
        let is_hook = matches!(goal, Goal::Finished);
        if !stragglers.contains_key(&at) && (is_hook || (id.is_job() && is_leaving)) {
            return None;
        }
        let earlier = self.executor.memory.earlier.borrow();
        let first_seen = stragglers.get(&at).and_then(|it| it.object.as_ref()).filter(|_| is_hook);
        let workload = object.and_then(health::workload_of).and_then(|id| earlier.get(&id));
        let known = Known { earlier: earlier.get(*id).or(first_seen), column: self.columns.get(&**resource), workload };
        let health = goal.progress(known, sighting);
        self.relays.get(&at).into_iter().for_each(|relay| relay.observe(object, &health));
        let straggler = Straggler { id, goal, object: object.filter(|_| health != Health::Ready).cloned(), health };
        match straggler.health {
            Health::Ready => drop(stragglers.remove(&at)),
            Health::Pending(_) => drop(stragglers.insert(at, straggler)),
            Health::Failed(_) => return Some(straggler),
        }
        None
    }

    /// Tells the facts of the stragglers, again and again.
    async fn narrate(&self) -> Infallible {
        let Executor { events, memory, .. } = self.executor;
        let (started, mut spent) = (Instant::now(), Duration::ZERO);
        let relayed: HashSet<&Id> = self.relays.keys().map(|at| self.targets[*at].id).collect();
        loop {
            // A namespace that is slow to list is listed less often.
            sleep((started.elapsed() / 20).max(spent * 2).clamp(STORY_PAUSES.0, STORY_PAUSES.1)).await;
            let round = Instant::now();
            let late: BTreeMap<Id, Object> = self
                .stragglers
                .borrow()
                .values()
                .filter_map(|it| Some((it.id.clone(), it.to_explain()?.clone())))
                .collect();
            let tell = |object: &Object, mut facts: Vec<Fact>| {
                let id = object.id();
                facts.iter_mut().filter(|_| relayed.contains(&id)).for_each(|fact| fact.log.clear());
                if self.stragglers.borrow().values().any(|it| *it.id == id) {
                    events.send(Event::Facts(&id, &facts));
                }
                // A Job that gives up deletes its pods before it says so.
                if !id.is_job() || facts.iter().any(|fact| !fact.is_routine) {
                    self.told.borrow_mut().insert(id, facts);
                }
            };
            memory.evidence.gather(&late.values().collect::<Vec<_>>(), Round::Repeated, tell).await;
            spent = round.elapsed();
        }
    }
}

/// The targets that share a watch.
struct Group<'a> {
    resource: &'a Resource,
    ids: HashSet<&'a Id>,
    /// The state of its only object from which the watch goes on.
    start: Option<Object>,
}

fn watch_groups<'a>(targets: &'a [Target], earlier: &HashMap<Id, Object>) -> Vec<Group<'a>> {
    let is_replayed = |it: &&Target| matches!(it.goal, Goal::Finished) && earlier.contains_key(it.id);
    let hooks: HashMap<&Id, &Resource> = targets.iter().filter(is_replayed).map(|it| (it.id, &*it.resource)).collect();
    let mut kinds: BTreeMap<&Resource, BTreeMap<&str, HashSet<&Id>>> = BTreeMap::new();
    for target in targets.iter().filter(|target| !hooks.contains_key(target.id)) {
        kinds.entry(&target.resource).or_default().entry(&target.id.namespace).or_default().insert(target.id);
    }
    let alone = |(id, resource)| Group { resource, ids: HashSet::from([id]), start: earlier.get(id).cloned() };
    let mut groups: Vec<Group> = hooks.into_iter().map(alone).collect();
    for (resource, namespaces) in kinds {
        let group = |ids| Group { resource, ids, start: None };
        match namespaces.len() > WATCHED_NAMESPACES {
            true => groups.push(group(namespaces.into_values().flatten().collect())),
            false => groups.extend(namespaces.into_values().map(group)),
        }
    }
    groups
}
