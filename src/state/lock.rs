//! The Lease that lets one run at a time change a tag.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::{State, find_leases, leases};
use crate::cluster::{Cluster, Deletion, Error, Mode, Reader, WriteFence, backoff};
use crate::event::{Event, Events};
use crate::history::Home;
use crate::object::{Object, marks, text};
use crate::problem::Problem;

/// How long others leave a Lease alone after its last renewal.
const DURATION: Duration = Duration::from_secs(15);
/// How long the holder trusts a renewal. The rest of `DURATION` is for writes in flight and clock error.
const TRUSTED: Duration = Duration::from_secs(10);
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// How long writes stay paused, waiting for a renewal to get through, before the lock counts as lost.
const GIVE_UP_AFTER: Duration = Duration::from_secs(60);
const POLL_EVERY: Duration = Duration::from_millis(250);

pub struct Lock {
    pub home: Home,
    /// Names this run in the Lease and in its revision.
    pub holder: String,
    /// Whether the Lease was still as first read, and free, so that what was read since still holds.
    pub was_undisturbed: bool,
    /// For the writes that the lock guards.
    pub cluster: Cluster,
    is_doomed: Arc<AtomicBool>,
    stop: oneshot::Sender<()>,
    renewal: JoinHandle<Option<Object>>,
}

/// Why a run has to do without lock and history.
pub enum Unavailable {
    Forbidden(Error),
    NoNamespace,
}

pub fn holder(lease: &Object) -> Option<&str> {
    lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
}

pub fn has_expired(lease: &Object, cluster: &Cluster) -> bool {
    let renewed = text(&lease["spec"]["renewTime"]).parse::<Timestamp>();
    renewed
        .is_ok_and(|renewed| cluster.now().duration_since(renewed).as_secs_f64() > duration(lease).as_secs_f64() + 1.0)
}

fn duration(lease: &Object) -> Duration {
    lease["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs)
}

impl Lock {
    /// Waits for the Lease for up to `patience`, then renews it until it is released.
    pub async fn acquire(
        cluster: &Cluster,
        state: &State,
        who: &str,
        patience: Duration,
        events: &Events,
    ) -> Result<Result<Self, Unavailable>, Problem> {
        let me = format!("{who} #{:08x}", fastrand::u32(..));
        let (mut home, mut lease) = (state.home.clone(), state.lease.clone());
        let mut was_undisturbed = lease.as_ref().and_then(holder).is_none();
        let (started, mut unchanged_since) = (Instant::now(), Instant::now());
        loop {
            // The server's clock usually tells. Watching the Lease stand still needs no clock at all.
            let is_held = |lease: &&Object| {
                holder(lease).is_some_and(|holder| holder != me)
                    && !has_expired(lease, cluster)
                    && unchanged_since.elapsed() <= duration(lease)
            };
            let pause = if let Some(held) = lease.as_ref().filter(is_held) {
                let why = format!("held by {}", holder(held).unwrap_or_default());
                if started.elapsed() >= patience {
                    let what = format!("the lock of tag {:?} is still {why}", home.tag);
                    return Err(Problem::new(what).hint("wait for that run to end, or raise --timeout"));
                }
                let (pending, elapsed) = (&[(&held.id(), why.as_str())], started.elapsed());
                events.send(Event::Waiting { what: "the tag's lock", pending, total: 1, elapsed });
                POLL_EVERY
            } else {
                let sent = Instant::now();
                match claim(cluster, &home, lease.as_ref(), &me).await? {
                    Claim::Won(lease) => return Ok(Ok(Self::hold(cluster, home, me, lease, sent, was_undisturbed))),
                    Claim::Unavailable(why) => return Ok(Err(why)),
                    Claim::Lost if started.elapsed() > patience + DURATION => {
                        return Err(Problem::new(format!("the lock of tag {:?} keeps changing hands", home.tag)));
                    }
                    Claim::Lost => backoff(4),
                }
            };
            was_undisturbed = false;
            cluster.unless_stopped(sleep(pause)).await.map_err(Problem::new)?;
            let latest = match find_leases(cluster, &home).await?.into_iter().next() {
                // Its label may have been removed by hand.
                None => cluster.get(&leases(), &home.namespace, &home.name()).await.ok().flatten(),
                found => found,
            };
            if latest.as_ref().map(Object::resource_version) != lease.as_ref().map(Object::resource_version) {
                unchanged_since = Instant::now();
            }
            home.namespace = latest.as_ref().map_or(home.namespace.clone(), |lease| lease.namespace().to_owned());
            lease = latest;
        }
    }

    fn hold(
        cluster: &Cluster,
        home: Home,
        holder: String,
        lease: Object,
        sent: Instant,
        was_undisturbed: bool,
    ) -> Self {
        let fence = WriteFence::default();
        fence.open_until(sent + TRUSTED);
        let (stop, stopped) = oneshot::channel();
        let is_doomed = Arc::<AtomicBool>::default();
        let renewal = renew(cluster.unqueued(), fence.clone(), lease, holder.clone(), is_doomed.clone(), stopped);
        let (cluster, renewal) = (cluster.behind(fence), tokio::spawn(renewal));
        Self { home, holder, was_undisturbed, cluster, is_doomed, stop, renewal }
    }

    /// The run deletes the Lease's own namespace, so the Lease's end is no reason to stop.
    pub fn expect_deletion(&self) {
        self.is_doomed.store(true, Ordering::Relaxed);
    }

    /// Stops renewing, and returns the Lease if it is still ours.
    async fn let_go(self) -> Option<(Cluster, Object, String)> {
        let _ = self.stop.send(());
        Some((self.cluster, self.renewal.await.ok().flatten()?, self.holder))
    }

    /// Clears the holder. If that fails, the Lease expires by itself.
    pub async fn release(self) -> Result<(), Error> {
        let Some((ref cluster, lease, me)) = self.let_go().await else { return Ok(()) };
        let rewritten = timeout(DURATION, rewrite(cluster, lease, &me, "holderIdentity", Value::Null)).await;
        rewritten.unwrap_or_else(|_| Err(Error::Lost("the lock could not be released in time".to_owned()))).map(drop)
    }

    /// Deletes the Lease, when the tag itself is gone.
    pub async fn remove(self) -> Result<(), Error> {
        let Some((ref cluster, lease, me)) = self.let_go().await else { return Ok(()) };
        let Some(lease) = rewrite(cluster, lease, &me, "holderIdentity", Value::Null).await? else { return Ok(()) };
        match cluster.delete(&leases(), &lease, Deletion::default(), Mode::ALWAYS).await {
            // The next run has taken it already.
            Err(error) if error.is_conflict() => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}

enum Claim {
    Won(Object),
    Lost,
    Unavailable(Unavailable),
}

async fn claim(cluster: &Cluster, home: &Home, existing: Option<&Object>, me: &str) -> Result<Claim, Problem> {
    let mut lease = existing.cloned().unwrap_or_else(|| {
        let metadata = json!({"name": home.name(), "namespace": home.namespace});
        Object(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata}))
    });
    let now = micro_time(cluster);
    let spec =
        json!({"holderIdentity": me, "leaseDurationSeconds": DURATION.as_secs(), "acquireTime": now, "renewTime": now});
    lease.set(&["spec"], spec);
    lease.set(&["metadata", "labels", marks::RELEASE_OF], home.tag.as_str());
    let written = match existing {
        Some(existing) => cluster.update(&leases(), existing, &lease, Mode::default()).await,
        None => cluster.create(&leases(), &lease, Mode::default()).await,
    };
    let lease = match written {
        Ok(written) => written.object,
        Err(error) if error.is_conflict() || (error.is_not_found() && existing.is_some()) => return Ok(Claim::Lost),
        Err(error) if error.is_not_found() => return Ok(Claim::Unavailable(Unavailable::NoNamespace)),
        Err(error) if error.code() == 403 => return Ok(Claim::Unavailable(Unavailable::Forbidden(error))),
        Err(error) => return Err(error.during("cannot take the tag's lock")),
    };
    if existing.is_none_or(|existing| holder(existing) == Some(me)) {
        // Two first runs with different namespaces each make a Lease. Whoever sees the other's steps back.
        let has_rival = find_leases(cluster, home).await?.iter().any(|other| other.uid() != lease.uid());
        if has_rival && cluster.delete(&leases(), &lease, Deletion::default(), Mode::ALWAYS).await.is_ok() {
            return Ok(Claim::Lost);
        }
    }
    Ok(Claim::Won(lease))
}

/// Returns the Lease when told to stop, or `None` once it is no longer ours.
async fn renew(
    cluster: Cluster,
    fence: WriteFence,
    mut lease: Object,
    me: String,
    is_doomed: Arc<AtomicBool>,
    mut stopped: oneshot::Receiver<()>,
) -> Option<Object> {
    let mut renewed = Instant::now();
    loop {
        let attempt = async {
            sleep(RENEW_EVERY).await;
            let sent = Instant::now();
            (
                sent,
                timeout(TRUSTED, rewrite(&cluster, lease.clone(), &me, "renewTime", micro_time(&cluster).into())).await,
            )
        };
        let (sent, outcome) = tokio::select! {
            _ = &mut stopped => return Some(lease),
            attempt = attempt => attempt,
        };
        match outcome {
            Ok(Ok(Some(latest))) => {
                (lease, renewed) = (latest, sent);
                fence.open_until(sent + TRUSTED);
            }
            Ok(Err(_)) | Err(_) if renewed.elapsed() < GIVE_UP_AFTER => {}
            Ok(Ok(None)) if is_doomed.load(Ordering::Relaxed) && is_gone(&cluster, &lease).await => {
                fence.open_for_good();
                return None;
            }
            _ => {
                fence.close();
                return None;
            }
        }
    }
}

async fn is_gone(cluster: &Cluster, lease: &Object) -> bool {
    cluster.get_by_id(&leases(), &lease.id()).await.is_ok_and(|found| found.is_none())
}

/// Sets a field of the Lease's spec for as long as `me` holds it. `None` if that is over.
async fn rewrite(
    cluster: &Cluster,
    mut lease: Object,
    me: &str,
    field: &str,
    value: Value,
) -> Result<Option<Object>, Error> {
    for _ in 0..10 {
        let mut wanted = lease.clone();
        wanted.set(&["spec", field], value.clone());
        match cluster.update(&leases(), &lease, &wanted, Mode::ALWAYS).await {
            Ok(written) => return Ok(Some(written.object)),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => return Err(error),
        }
        // The reply to an earlier write of our own may have been lost.
        match cluster.get_by_id(&leases(), &lease.id()).await? {
            Some(latest) if holder(&latest) == Some(me) => lease = latest,
            _ => break,
        }
    }
    Ok(None)
}

fn micro_time(cluster: &Cluster) -> String {
    format!("{:.6}", cluster.now())
}
