//! Watches one cluster for a reconciler: what people tell it, the tags' revisions, and the tags' objects.
//!
//! It needs no source. Revisions name the kinds to watch, and an object's own record shows whether it has been edited.
//! So a run, a change of status and an idle hour cost no request. Only a suspicion leads to a *look*, which plans the
//! repair from the tag's history, and carries it out under the tag's lock.

mod duties;
pub mod feeds;
mod fights;
mod look;
mod signal;
mod tag;
mod wording;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use tokio::sync::watch::Receiver;
use tokio::time::{sleep, sleep_until};

pub use duties::{Duties, Duty};
use feeds::{Change, Feeds, Subject, Wish, Wishes};
use look::Look;
pub use signal::{Left, Signal};
pub use tag::Latest;
use tag::{Head, Lock, Tag};

use crate::cluster::Cluster;
use crate::event::{Events, Listener};
use crate::history::oversight::{LeaseRef, Oversight};
use crate::history::{Home, Revision, STATUS_LABEL, Status, selector_of_all};
use crate::object::{Id, Object, kinds, marks};
use crate::plan::Facts;
use crate::problem::Problem;
use crate::run::repair::Workshop;
use crate::run::state::{self, leases};
use crate::run::survey::tags_selector;

const LOOKS_AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(2);
/// Changes that come in a burst, as those of a rollout do, are weighed together this often.
const PACE: Duration = Duration::from_millis(25);

pub struct Scope {
    pub cluster: Cluster,
    pub leader: LeaseRef,
    pub project: String,
    pub environment: String,
    /// Starts the label of each release.
    pub label: String,
    pub listener: Arc<dyn Listener>,
}

/// What has gone on beside the watches.
enum Done {
    Look(Box<Look>),
    Workshop(Result<Workshop, Problem>),
    Duties(Duties, Option<Problem>),
    Events(Option<Signal>),
}

struct Watch<'a> {
    scope: Scope,
    tell: &'a dyn Fn(Signal),
    duties: Duties,
    stored_duties: Duties,
    is_storing: bool,
    feeds: Feeds,
    tags: HashMap<String, Tag>,
    /// By tag and namespace.
    ledgers: HashMap<String, BTreeMap<String, Object>>,
    /// Each suspended tag, with when that ends.
    suspended: HashMap<String, Option<Instant>>,
    /// The tags whose ledger, and whose revisions, have changed since they were told of.
    untold: [BTreeSet<String>; 2],
    /// The revision that was last told of each tag.
    told: HashMap<String, (Option<String>, Option<Latest>)>,
    is_listed: bool,
    is_settled: bool,
    workshop: Workshop,
    /// With its schemas.
    facts: Facts,
    is_workshop_stale: bool,
    is_opening_workshop: bool,
    watched_kinds: BTreeSet<String>,
    has_new_kinds: bool,
    work: FuturesUnordered<LocalBoxFuture<'static, Done>>,
}

/// Repairs the drift of the tags in `duties`, or else of those that the last leader had. It runs until it is dropped.
pub async fn watch(scope: Scope, mut duties: Receiver<Option<Duties>>, tell: &dyn Fn(Signal)) -> Infallible {
    let remembered = loop {
        match duties::read(&scope.cluster, &scope.leader).await {
            Ok(remembered) => break remembered,
            Err(error) => {
                tell(Signal::Trouble(error.during("cannot read which tags were served").code("cannot-watch")))
            }
        }
        sleep(RETRY).await;
    };
    tell(Signal::Remembered(remembered.clone()));
    let mut watch = Watch::new(scope, remembered, tell);
    duties.mark_changed();
    let (mut weighed, mut next) = (Instant::now(), Some(Instant::now()));
    loop {
        let timer = async {
            match next {
                Some(next) => sleep_until(next.into()).await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            biased;
            Ok(()) = duties.changed() => duties.borrow_and_update().clone().into_iter().for_each(|it| watch.serve(it)),
            Some(done) = watch.work.next() => watch.finish(done),
            () = timer => {
                (weighed, next) = (Instant::now(), watch.weigh());
                continue;
            }
            changes = watch.feeds.next() => changes.into_iter().for_each(|change| watch.take(change)),
        }
        next = next.into_iter().chain([weighed + PACE]).min();
    }
}

impl<'a> Watch<'a> {
    fn new(scope: Scope, duties: Duties, tell: &'a dyn Fn(Signal)) -> Self {
        Self {
            feeds: Feeds::new(&scope.cluster),
            workshop: Workshop::new(scope.cluster.clone()),
            stored_duties: duties.clone(),
            scope,
            tell,
            duties,
            is_storing: false,
            tags: HashMap::new(),
            ledgers: HashMap::new(),
            suspended: HashMap::new(),
            untold: Default::default(),
            told: HashMap::new(),
            is_listed: false,
            is_settled: false,
            facts: Facts::default(),
            is_workshop_stale: false,
            is_opening_workshop: false,
            watched_kinds: BTreeSet::new(),
            has_new_kinds: true,
            work: FuturesUnordered::new(),
        }
    }

    fn serve(&mut self, duties: Duties) {
        for name in duties.keys().filter(|it| !self.duties.contains_key(*it)) {
            self.told.remove(name);
            self.untold.iter_mut().for_each(|untold| _ = untold.insert(name.clone()));
            self.tags.get_mut(name).into_iter().for_each(|tag| tag.start_afresh(Instant::now()));
        }
        // Objects that were passed over while their tag was not served have to be listed again.
        self.feeds.list_again(|tag| duties.contains_key(tag) && !self.duties.contains_key(tag));
        self.has_new_kinds |= duties != self.duties;
        self.duties = duties;
    }

    fn take(&mut self, change: Change) {
        let now = Instant::now();
        let (subject, name, id, object) = match change {
            Change::Present(subject, name, object) => (subject, name, object.id(), Some(object)),
            Change::Gone(subject, name, id) => (subject, name, id, None),
            Change::Trouble(problem) => return (self.tell)(Signal::Trouble(problem)),
        };
        let home = Home { tag: name.clone(), namespace: id.namespace.clone() };
        let tag = self.tags.entry(name.clone()).or_default();
        match (subject, object) {
            (Subject::Leases, lease) if id.name == home.ledger_name() => {
                let ledgers = self.ledgers.entry(name.clone()).or_default();
                match lease {
                    Some(lease) => drop(ledgers.insert(id.namespace, only_annotations(&lease))),
                    None => drop(ledgers.remove(&id.namespace)),
                }
                self.untold[0].insert(name.clone());
            }
            (Subject::Leases, lease) if id.name == home.name() => {
                // A second lock is gone in a moment, or has no history beside it.
                let is_rival = tag.head().is_some() && tag.lock.as_ref().is_some_and(|it| it.namespace != id.namespace);
                if !is_rival {
                    // Whether a ledger in another namespace counts hangs on the lock's age.
                    let is_renewal = tag.lock.as_ref().map(|it| &*it.created) == lease.as_ref().map(Object::created);
                    if !is_renewal
                        && self.ledgers.get(&name).is_some_and(|all| all.keys().any(|it| *it != id.namespace))
                    {
                        self.untold[0].insert(name.clone());
                    }
                    tag.lock = lease.map(|it| Lock {
                        namespace: id.namespace,
                        created: it.created().to_owned(),
                        held_until: state::held_for(&it).map(|time| now + time),
                    });
                    tag.wake(now);
                    self.untold[1].insert(name.clone());
                }
            }
            (Subject::Revisions, secret) => {
                let Some(number) = revision_number(&home, &id) else { return };
                let head = secret.filter(|it| it.label(STATUS_LABEL).is_some());
                tag.set_head((id.namespace, number), head.map(|it| Head::of(Revision::from_head(number, it))), now);
                self.untold[1].insert(name.clone());
            }
            (Subject::Objects, Some(object)) if self.duties.contains_key(&name) => {
                tag.see(&name, &object, &self.facts, now);
            }
            (Subject::Objects, _) => tag.lose(&id, now),
            (Subject::Leases, _) => {}
        }
        if tag.is_empty() {
            self.tags.remove(&name);
        }
    }

    fn finish(&mut self, done: Done) {
        match done {
            Done::Look(look) => {
                let now = format!("{:.0}", self.scope.cluster.now());
                let tag = self.tags.entry(look.suspicion.home.tag.clone()).or_default();
                let (signal, events) = look.conclude(tag, &now);
                self.has_new_kinds |= tag.learnt_kinds.is_some();
                signal.into_iter().for_each(self.tell);
                if !events.is_empty() {
                    self.work
                        .push(look::create_events(self.scope.cluster.clone(), events).map(Done::Events).boxed_local());
                }
            }
            Done::Workshop(Ok(workshop)) => {
                self.facts.schemas = workshop.schemas.clone();
                (self.workshop, self.is_opening_workshop, self.has_new_kinds) = (workshop, false, true);
            }
            Done::Workshop(Err(problem)) => {
                (self.is_opening_workshop, self.is_workshop_stale, self.has_new_kinds) = (false, true, true);
                (self.tell)(Signal::Trouble(problem.code("cannot-watch")));
            }
            Done::Duties(duties, problem) => {
                self.is_storing = false;
                match problem {
                    Some(problem) => (self.tell)(Signal::Trouble(problem)),
                    None => self.stored_duties = duties,
                }
            }
            Done::Events(signal) => signal.into_iter().for_each(self.tell),
        }
    }

    /// Does what is due. Returns when to come back, if nothing changes.
    fn weigh(&mut self) -> Option<Instant> {
        let now = Instant::now();
        self.store_duties();
        let is_listed = [Subject::Leases, Subject::Revisions].map(|it| self.feeds.has_listed(it)) == [true; 2];
        if is_listed {
            let ended = self.suspended.iter().filter(|(_, end)| end.is_some_and(|end| end <= now));
            self.untold[0].extend(ended.map(|(name, _)| name.clone()));
            self.tell_changes(now);
            if !std::mem::replace(&mut self.is_listed, true) {
                (self.tell)(Signal::Listed);
            }
        }
        if std::mem::take(&mut self.has_new_kinds) {
            self.renew_watches();
        }
        let is_ready = self.is_listed && !self.is_opening_workshop && !self.feeds.is_starting();
        let next_look = if is_ready { self.start_looks(now) } else { None };
        let is_pending = |(name, tag): (&String, &Tag)| tag.is_pending() && self.is_watched(name);
        let is_settled = is_ready && self.work.is_empty() && !self.tags.iter().any(is_pending);
        if is_settled && !self.is_settled {
            (self.tell)(Signal::Settled);
        }
        self.is_settled = is_settled;
        self.suspended.values().flatten().copied().filter(|_| is_listed).chain(next_look).min()
    }

    fn is_watched(&self, tag: &str) -> bool {
        self.duties.contains_key(tag) && !self.suspended.contains_key(tag)
    }

    fn store_duties(&mut self) {
        if !self.is_storing && self.duties != self.stored_duties {
            let (cluster, leader, duties) =
                (self.scope.cluster.clone(), self.scope.leader.clone(), self.duties.clone());
            let store = async move {
                let error = duties::store(&cluster, &leader, duties.clone()).await.err();
                sleep(if error.is_some() { RETRY } else { Duration::ZERO }).await;
                Done::Duties(duties, error.map(|it| it.during("cannot store which tags are served").code("not-stored")))
            };
            self.is_storing = true;
            self.work.push(store.boxed_local());
        }
    }

    fn home(&self, name: &str) -> Home {
        let tag = self.tags.get(name);
        let lock = tag.and_then(|it| it.lock.as_ref()).map(|it| &it.namespace);
        let namespace = lock.or(tag.and_then(Tag::head).map(|it| &it.namespace));
        let namespace = namespace.or(self.duties.get(name).map(|it| &it.namespace));
        let namespace = namespace.or_else(|| self.ledgers.get(name)?.keys().next());
        Home { tag: name.to_owned(), namespace: namespace.cloned().unwrap_or_default() }
    }

    fn tell_changes(&mut self, now: Instant) {
        let [ledgers, revisions] = std::mem::take(&mut self.untold);
        for name in ledgers {
            let (home, clock) = (self.home(&name), self.scope.cluster.now());
            let locked_since = self.tags.get(&name).and_then(|tag| Some(&*tag.lock.as_ref()?.created));
            let ledgers = self.ledgers.get(&name).into_iter().flat_map(BTreeMap::values);
            let oversight = Oversight::of(&home, locked_since, ledgers);
            let remaining = |end: jiff::Timestamp| now.checked_add(end.duration_since(clock).unsigned_abs());
            let was_suspended = match oversight.suspension_at(clock) {
                Some(it) => self.suspended.insert(name.clone(), it.end().and_then(remaining)).filter(|_| false),
                None => self.suspended.remove(&name),
            };
            if let Some(tag) = self.tags.get_mut(&name) {
                let is_resumed =
                    std::mem::replace(&mut tag.resumption, oversight.resumption.clone()) != oversight.resumption;
                if is_resumed || was_suspended.is_some() {
                    tag.start_afresh(now);
                }
            }
            if oversight.places.is_empty() {
                self.ledgers.remove(&name);
            }
            (self.tell)(Signal::Stored { home, oversight: Box::new(oversight) });
        }
        for name in revisions {
            let (tag, Scope { project, environment, .. }) = (self.tags.get(&name), &self.scope);
            let membership = tag.and_then(Tag::membership).filter(|[p, e, _]| (p, e) == (project, environment));
            let (release, latest) =
                (membership.map(|it| it[2].clone()), tag.and_then(Tag::head).map(|it| it.latest.clone()));
            let is_ours = release.is_some() || self.duties.contains_key(&name) || self.told.contains_key(&name);
            if !is_ours || self.told.get(&name).is_some_and(|told| (&told.0, &told.1) == (&release, &latest)) {
                continue;
            }
            // A release may have brought a kind, or changed the schema of one.
            let is_news =
                |kind: &String| kind.ends_with("/CustomResourceDefinition") || self.workshop.resource(kind).is_none();
            let is_finished = latest.as_ref().is_some_and(|it| it.status != Status::InProgress);
            if is_finished && self.duties.contains_key(&name) && tag.is_some_and(|it| it.kinds().any(is_news)) {
                self.is_workshop_stale = true;
            }
            let is_unwatched = |kind: &String| !self.watched_kinds.contains(kind);
            self.has_new_kinds |=
                self.is_workshop_stale || self.feeds.is_confined() || tag.is_none_or(|it| it.kinds().any(is_unwatched));
            match &latest {
                Some(_) => drop(self.told.insert(name.clone(), (release.clone(), latest.clone()))),
                None => drop(self.told.remove(&name)),
            }
            (self.tell)(Signal::Released { home: self.home(&name), release, latest });
        }
    }

    fn renew_watches(&mut self) {
        let served = || self.duties.keys().filter_map(|name| self.tags.get(name));
        let homes = self.duties.values().map(|it| &it.namespace).chain([&self.scope.leader.namespace]);
        let namespaces = BTreeSet::from_iter(homes.chain(served().flat_map(Tag::namespaces)).cloned());
        let kinds = BTreeSet::from_iter(served().flat_map(Tag::kinds).filter(|_| self.is_listed).cloned());
        if !self.is_opening_workshop && (self.is_workshop_stale || !kinds.is_subset(&self.workshop.kinds)) {
            (self.is_opening_workshop, self.is_workshop_stale) = (true, false);
            self.work.push(workshop(self.scope.cluster.clone(), kinds.clone()).map(Done::Workshop).boxed_local());
        }
        let wish = |labels: String| Wish { labels, namespaces: namespaces.clone() };
        let mut wishes = Wishes::from([
            ((Subject::Leases, leases()), wish(marks::RELEASE_OF.to_owned())),
            ((Subject::Revisions, kinds::secrets()), wish(selector_of_all())),
        ]);
        let selector = tags_selector(&Vec::from_iter(self.duties.keys().map(String::as_str)));
        // An object is judged by the schema of its kind, so the watch waits for that.
        let resources = kinds.iter().filter_map(|kind| self.workshop.resource(kind));
        wishes.extend(resources.map(|it| ((Subject::Objects, (**it).clone()), wish(selector.clone()))));
        self.watched_kinds = kinds;
        self.feeds.wish(wishes).into_iter().for_each(|change| self.take(change));
    }

    /// Returns when the next is due.
    fn start_looks(&mut self, now: Instant) -> Option<Instant> {
        let mut running = self.tags.values().filter(|tag| tag.is_looked_at).count();
        let mut next = None;
        for (name, tag) in &mut self.tags {
            let Some((due, duty)) = tag.next_look().and_then(|due| Some((due, self.duties.get(name)?))) else {
                continue;
            };
            if self.suspended.contains_key(name) || running >= LOOKS_AT_ONCE {
                continue;
            }
            if due > now {
                next = next.into_iter().chain([due]).min();
            } else if let Some(suspicion) = tag.suspicion(name) {
                let events = Events::new(self.scope.listener.clone());
                let events = events.of_release(&format!("{}{}", self.scope.label, duty.release));
                let look = look::look(self.workshop.clone(), suspicion, tag.fights.clone(), events);
                self.work.push(look.map(|look| Done::Look(Box::new(look))).boxed_local());
                running += 1;
            } else if !tag.left.is_empty() && tag.head().is_none() {
                tag.left.clear();
                (self.tell)(Signal::left(name.clone(), None));
            }
        }
        next
    }
}

async fn workshop(cluster: Cluster, kinds: BTreeSet<String>) -> Result<Workshop, Problem> {
    let workshop = Workshop::open(cluster, kinds).await;
    sleep(if workshop.is_err() { RETRY } else { Duration::ZERO }).await;
    workshop
}

/// `None` for a Secret that is no revision, or only a part of one.
fn revision_number(home: &Home, secret: &Id) -> Option<u64> {
    secret.name.strip_prefix(&home.name())?.strip_prefix("-v")?.parse::<u32>().ok().map(u64::from)
}

fn only_annotations(lease: &Object) -> Object {
    let kept =
        ["name", "namespace", "creationTimestamp", "annotations"].map(|key| (key, lease["metadata"][key].clone()));
    Object(serde_json::json!({"metadata": serde_json::Value::from_iter(kept)}))
}
