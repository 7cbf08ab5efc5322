//! Reads and writes a tag's lock and history in the cluster.

mod directory;
mod hindsight;
pub mod lease;
mod ledger;
mod lock;
mod plan_key;
mod renewal;
mod revisions;
mod signposts;
mod values;

pub use directory::Directory;
pub use ledger::Ledger;
pub use lock::{Lock, Unavailable};
pub use plan_key::PlanKey;
pub use revisions::Ending;

use futures::future::try_join_all;

use crate::cluster::{Cluster, Query, Reader};
use crate::history::oversight::{COMMIT, Heartbeat, LeaseRef, Oversight, SINGLE_PASS};
use crate::history::{History, Home, Membership, Revision, Summary};
use crate::object::{Object, Resource, marks};
use crate::problem::Problem;

/// A tag's Lease and revisions, as read before planning.
#[derive(Clone)]
pub struct State {
    pub home: Home,
    pub lease: Option<Object>,
    pub reach: Reach,
    pub history: History,
    pub oversight: Oversight,
}

/// Where the account could look for a tag's Lease.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Cluster,
    Home,
    Nowhere,
}

impl State {
    /// `fallback` is the namespace to use if the tag has no Lease yet.
    pub async fn read(cluster: &Cluster, tag: &str, fallback: &str) -> Result<Self, Problem> {
        let mut home = Home { tag: tag.to_owned(), namespace: fallback.to_owned() };
        let (mut leases, reach) = find_leases(cluster, &home, &[home.name(), home.ledger_name()]).await?;
        let ledgers: Vec<Object> = leases.extract_if(.., |it| it.name() != home.name()).collect();
        if leases.len() > 1 {
            leases = with_the_history(cluster, tag, leases).await?;
        }
        let lease = leases.into_iter().next();
        if let Some(lease) = &lease {
            home.namespace = lease.namespace().to_owned();
        }
        let oversight = Oversight::of(&home, lease.as_ref().map(Object::created), &ledgers);
        Ok(Self { history: History::read(cluster, &home).await?, home, lease, reach, oversight })
    }

    /// Whether any run has had the lock since this was read. An account that may not read it cannot tell.
    pub async fn has_moved(&self, cluster: &Cluster) -> Result<bool, Problem> {
        match cluster.get(&leases(), &self.home.namespace, &self.home.name()).await {
            Ok(now) => {
                Ok(now.as_ref().map(Object::resource_version) != self.lease.as_ref().map(Object::resource_version))
            }
            Err(error) if error.is_forbidden() => Ok(false),
            Err(error) => Err(error.during("cannot read the tag's lock")),
        }
    }

    /// The environment of a tag of which only the Lease is there, since its first run or its removal was cut short.
    pub fn last_membership(&self) -> Option<Membership> {
        let lease = self.lease.as_ref().filter(|_| self.history.revisions.is_empty())?;
        serde_json::from_str(lease.annotation(lease::MEMBERSHIP)?).ok()
    }

    /// Whether the Lease names a run that has not finished, be it alive or not.
    pub fn is_claimed(&self) -> bool {
        self.lease.as_ref().and_then(lease::last_writer).is_some()
    }

    /// Who is deploying this tag right now, going by the server's clock. It is only for display.
    pub fn holder(&self, cluster: &Cluster) -> Option<&str> {
        let lease = self.lease.as_ref()?;
        lease::holder(lease).filter(|_| lease::age(lease, cluster.now()).is_none_or(|age| age <= 1.0))
    }
}

/// What a reconciler's Lease says. An account that may not read it cannot tell that the reconciler has stopped.
pub async fn heartbeat(cluster: &Cluster, leader: &LeaseRef) -> Result<Heartbeat, Problem> {
    let is_renewed = |it: &Object| lease::holder(it).and(lease::age(it, cluster.now())).is_some_and(|age| age <= 1.0);
    match cluster.get(&leases(), &leader.namespace, &leader.name).await {
        Ok(lease) => Ok(Heartbeat {
            has_stopped: !lease.as_ref().is_some_and(|it| is_renewed(it) || marks::has(it, SINGLE_PASS, "true")),
            commit: lease.and_then(|it| it.annotation(COMMIT).map(str::to_owned)),
        }),
        Err(error) if error.is_forbidden() => Ok(Heartbeat::default()),
        Err(error) => Err(error.during("cannot read the reconciler's Lease")),
    }
}

/// For how long a tag's Lease, as it has just been written, keeps others out.
pub fn held_for(lease: &Object) -> Option<std::time::Duration> {
    lease::holder(lease).map(|_| lease::duration(lease).min(4 * lease::DURATION))
}

pub fn leases() -> Resource {
    Resource::namespaced("coordination.k8s.io/v1", "Lease", "leases")
}

/// The one of `leases` that has revisions beside it, or all if none has. An account that cannot see a tag's Lease may
/// have started another history, and neither then tells what is deployed.
async fn with_the_history(cluster: &Cluster, tag: &str, leases: Vec<Object>) -> Result<Vec<Object>, Problem> {
    let (mut used, mut details) = (Vec::new(), Vec::new());
    for lease in &leases {
        let namespace = lease.namespace();
        let history = History::read(cluster, &Home { tag: tag.to_owned(), namespace: namespace.to_owned() }).await?;
        if let Some(Revision { number, summary: Summary { who, started, .. }, .. }) = history.revisions.last() {
            details.push(format!("Namespace {namespace} has revision {number}, by {who} at {started}"));
            used.push(lease.clone());
        }
    }
    if used.len() < 2 {
        return Ok(if used.is_empty() { leases } else { used });
    }
    let hint = format!(
        "keep the one that every account can reach, remove the other with `kubectl delete lease,secret -n NAMESPACE \
         -l '{}={tag},!{}'`, and update before any rollback",
        marks::RELEASE_OF,
        marks::VALUES_OF
    );
    let problem = Problem::new(format!("tag {tag:?} has a lock and a history in more than one namespace"));
    Err(Problem { details, ..problem }.code("split-history").hint(hint))
}

/// The tag's Leases of these names, the oldest first. There is one lock, except while two first runs race.
async fn find_leases(cluster: &Cluster, home: &Home, names: &[String]) -> Result<(Vec<Object>, Reach), Problem> {
    let (selector, resource) = (home.selector(), leases());
    let is_named = |lease: &Object| names.iter().any(|name| lease.name() == name);
    let (found, reach) = match cluster.list_where(&resource, Query::default().labelled(&selector), is_named).await {
        Err(error) if error.is_forbidden() => {
            let read = try_join_all(names.iter().map(|name| cluster.get(&resource, &home.namespace, name))).await;
            (read.map(|leases| leases.into_iter().flatten().collect()), Reach::Home)
        }
        found => (found, Reach::Cluster),
    };
    match found {
        Err(error) if error.is_forbidden() => Ok((Vec::new(), Reach::Nowhere)),
        found => Ok((oldest_first(found.map_err(|error| error.during("cannot read the tag's lock"))?), reach)),
    }
}

fn oldest_first(mut leases: Vec<Object>) -> Vec<Object> {
    leases.sort_by_key(|lease| (lease.created().to_owned(), lease.id()));
    leases
}
