//! A stand-in for the scheduler, a kubelet and a storage provisioner. It runs no program, but tells the API server
//! what they would, so that the status of every workload comes from its real controller.
//!
//! # Directing a pod by its content
//!
//! The tag of a container's image says how the container behaves.
//!
//! | Tag | The container |
//! |---|---|
//! | `crash` | exits with 1, and goes into CrashLoopBackOff unless the pod's restart policy is Never |
//! | `oom` | does the same, as OOMKilled with 137 |
//! | `missing` | stays in ImagePullBackOff |
//! | `unready` | runs, and never turns ready |
//! | `hold` | runs, and is not ready until [`Pods::release`] or [`Pods::exit`] |
//! | any other | turns ready; in an init container, or under the restart policy Never or OnFailure, it exits with 0 |
//!
//! The variable `LOG` is what the container prints each time it starts. `$(NAME)` in it expands as in Kubernetes, so
//! it can print a Secret's value.
//!
//! As on a real node, a pod does not start while a ConfigMap, Secret, key or claim that it needs is missing, or while
//! it has a scheduling gate or a `nodeSelector` that the node does not match. Readiness gates hold it unready. Each
//! obstacle gets the warning event that Kubernetes gives it. Probes, affinities and resource requests are ignored.
//!
//! # Directing a pod from a test
//!
//! [`Pods`], which a test gets from `site.pods()`, releases and fails containers, adds to their logs, holds pods in
//! Terminating, and has the journal of the pods that started and ended.
//!
//! # Claims
//!
//! A claim gets a volume with its class's reclaim policy. The default class, `standard`, binds at once, and
//! `first-use` binds when a pod mounts the claim. Both have the policy Delete. A claim stays Pending for as long as
//! its class does not exist. A PersistentVolume that a test writes should have a `csi` source, since the real binder
//! reclaims a `hostPath` under /tmp by deleting that folder.
//!
//! # Addresses
//!
//! Pods have no IP address, so Services get no endpoints. Kubernetes refuses loopback addresses as endpoints, and the
//! API server would dial any other for a webhook.

mod container;
mod handle;
mod logs;
mod needs;
mod pod;
mod scheduler;
mod status;
mod volumes;
mod watch;

use std::collections::{HashMap, HashSet};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

pub use handle::{Entry, Pods};

use super::api::Api;
use super::authority::Authority;
use super::http::Server;
use pod::Pod;

const NAME: &str = "lab-node";
/// How long a short step takes, such as a Job's work or a pod's shutdown.
const MOMENT: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_millis(500);

/// Stops when dropped.
pub struct Node {
    shared: Arc<Shared>,
    _logs: Server,
}

struct Shared {
    state: Mutex<State>,
    /// Signalled whenever the state may have changed.
    changed: Condvar,
    inbox: Sender<Message>,
}

#[derive(Default)]
struct State {
    /// By UID.
    pods: HashMap<String, Pod>,
    /// By namespace.
    journals: HashMap<String, Vec<Entry>>,
    /// The namespaces whose pods stay in Terminating.
    lingering: HashSet<String>,
}

enum Message {
    /// The UIDs of all pods, after a gap in which deletions may have been missed.
    OnlyPods(HashSet<String>),
    Pod(Value),
    PodGone(String),
    /// Something that the pods of this namespace may be waiting for has changed.
    Wake(String),
    Stop,
}

impl Node {
    pub(super) fn start(api: &Api, authority: &Authority) -> Self {
        let (inbox, messages) = mpsc::channel();
        let shared = Arc::new(Shared { state: Mutex::default(), changed: Condvar::new(), inbox });
        let served = shared.clone();
        let logs = Server::start(0, Some(authority.issue(NAME, None)), move |request, out| {
            logs::serve(&served, &request, out)
        });
        register(api, logs.port);
        volumes::create_classes(api);
        watch::start(api, &shared.inbox);
        let (api, worked) = (api.clone(), shared.clone());
        thread::spawn(move || work(&api, &worked, &messages));
        Self { shared, _logs: logs }
    }

    pub fn pods(&self, namespace: &str) -> Pods {
        Pods::new(self.shared.clone(), namespace)
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.shared.inbox.send(Message::Stop);
    }
}

impl Shared {
    /// One test's panic must not take the node from the others.
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn labels() -> Value {
    json!({"kubernetes.io/hostname": NAME, "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"})
}

fn register(api: &Api, port: u16) {
    let status = json!({
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": port}},
        "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady", "lastTransitionTime": now()}],
    });
    api.ok(Method::POST, "/api/v1/nodes", &json!({"metadata": {"name": NAME, "labels": labels()}, "status": status}));
    // The API server taints a new node as not ready, and the controller that would undo that is not running.
    api.ok(Method::PATCH, &format!("/api/v1/nodes/{NAME}"), &json!({"spec": {"taints": null}}));
}

/// Sleeps until a message comes or a pod's next step is due.
fn work(api: &Api, shared: &Shared, messages: &Receiver<Message>) {
    loop {
        let due = shared.lock().pods.values().filter_map(|pod| pod.due).min();
        let first = match messages.recv_timeout(due.map_or(Duration::MAX, |due| due - Instant::now())) {
            Err(RecvTimeoutError::Disconnected) => return,
            received => received.ok(),
        };
        let mut state = shared.lock();
        for message in first.into_iter().chain(messages.try_iter()) {
            match message {
                Message::OnlyPods(uids) => state.forget(|uid| !uids.contains(uid)),
                Message::Pod(object) => state.observe(object),
                Message::PodGone(gone) => state.forget(|uid| uid == gone),
                Message::Wake(namespace) => {
                    state.pods.values_mut().filter(|pod| pod.namespace() == namespace).for_each(Pod::wake)
                }
                Message::Stop => return,
            }
        }
        state.step(api);
        shared.changed.notify_all();
    }
}

impl State {
    fn observe(&mut self, object: Value) {
        match self.pods.get_mut(text(&object["metadata"]["uid"])) {
            Some(pod) => pod.observe(object),
            None => drop(self.pods.insert(text(&object["metadata"]["uid"]).to_owned(), Pod::new(object))),
        }
    }

    /// A pod that was deleted by force ends here, without a shutdown.
    fn forget(&mut self, is_gone: impl Fn(&str) -> bool) {
        for (_, mut pod) in self.pods.extract_if(|uid, _| is_gone(uid)) {
            pod.stop(137);
            pod.record(self.journals.entry(pod.namespace().to_owned()).or_default());
        }
    }

    fn step(&mut self, api: &Api) {
        let now = Instant::now();
        let mut due: Vec<_> = self.pods.values_mut().filter(|pod| pod.due.is_some_and(|due| due <= now)).collect();
        due.sort_by_key(|pod| pod.due);
        for pod in due {
            let outcome = pod.step(api, self.lingering.contains(pod.namespace()));
            pod.record(self.journals.entry(pod.namespace().to_owned()).or_default());
            if outcome.is_err() {
                pod.due = Some(Instant::now() + RETRY_AFTER);
            }
        }
    }
}

/// A request failed, and the step that made it is to be tried again.
struct Retry;

/// Null if the object or its namespace is gone, which needs no retry.
fn call(api: &Api, method: Method, path: &str, body: &Value) -> Result<Value, Retry> {
    match api.try_send(method, path, body) {
        Ok((..300, answer)) => Ok(answer),
        Ok((404, _)) => Ok(Value::Null),
        _ => Err(Retry),
    }
}

fn get(api: &Api, path: &str) -> Result<Value, Retry> {
    call(api, Method::GET, path, &Value::Null)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// In whole seconds, as the API server stores times.
fn now() -> String {
    format!("{:.0}", Timestamp::now())
}
