//! One pod's life: it is scheduled, its containers run, and it is shut down.

use std::time::Instant;

use reqwest::Method;
use serde_json::{Value, json};

use super::container::{Container, Role, Warning};
use super::needs::Needs;
use super::scheduler::{self, Fit};
use super::{Api, Entry, MOMENT, NAME, Retry, call, items, now, status, text};

pub struct Pod {
    pub object: Value,
    /// The init containers come first.
    pub containers: Vec<Container>,
    /// When the node next looks at it, unless something changes before then.
    pub due: Option<Instant>,
    /// The last obstacle to scheduling or mounting, so that each is reported once.
    obstacle: Option<Warning>,
    is_mounted: bool,
    shutdown_ends: Option<Instant>,
    is_stopped: bool,
    /// The events so far, each with its count.
    events: Vec<(Warning, u32)>,
    /// How many of its two entries, the start and the end, are in the journal.
    recorded: usize,
}

impl Pod {
    pub fn new(object: Value) -> Self {
        let policy = text(&object["spec"]["restartPolicy"]);
        let containers = specs(&object).map(|(spec, is_init)| Container::new(spec, is_init, policy)).collect();
        Self {
            object,
            containers,
            due: Some(Instant::now()),
            obstacle: None,
            is_mounted: false,
            shutdown_ends: None,
            is_stopped: false,
            events: Vec::new(),
            recorded: 0,
        }
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn namespace(&self) -> &str {
        text(&self.object["metadata"]["namespace"])
    }

    fn path(&self) -> String {
        format!("/api/v1/namespaces/{}/pods/{}", self.namespace(), self.name())
    }

    pub fn wake(&mut self) {
        self.due = Some(Instant::now());
    }

    pub fn observe(&mut self, object: Value) {
        // The watch lags behind the answers to the node's own writes.
        let version = |object: &Value| text(&object["metadata"]["resourceVersion"]).parse::<u64>().ok();
        if version(&object) > version(&self.object) {
            self.containers.iter_mut().zip(specs(&object)).for_each(|(it, (spec, _))| it.spec = spec.clone());
            self.object = object;
            self.wake();
        }
    }

    /// Its first failing exit code, or else 0, once it has ended.
    pub fn result(&self) -> Option<i32> {
        let results = |role| self.containers.iter().filter(move |it| it.role == role).map(Container::result);
        let failed_init = results(Role::Init).flatten().find(|code| *code != 0);
        let of_main = results(Role::Main).try_fold(0, |first, code| code.map(|it| if first == 0 { it } else { first }));
        failed_init.or(of_main).or(self.is_stopped.then_some(137))
    }

    pub fn stop(&mut self, code: i32) {
        self.containers.iter_mut().for_each(|container| container.stop(code));
        self.is_stopped = true;
    }

    /// Adds to the journal whatever it lacks of this pod's start and end.
    pub fn record(&mut self, journal: &mut Vec<Entry>) {
        if self.containers.iter().any(|container| !container.runs.is_empty()) {
            for exit_code in [None].into_iter().chain(self.result().map(Some)).skip(self.recorded) {
                journal.push(Entry { pod: self.name().to_owned(), workload: self.workload().to_owned(), exit_code });
                self.recorded += 1;
            }
        }
    }

    fn workload(&self) -> &str {
        let metadata = &self.object["metadata"];
        let owner = items(&metadata["ownerReferences"]).iter().find(|owner| owner["controller"] == true);
        let name = owner.map_or(self.name(), |owner| text(&owner["name"]));
        let hash = metadata["labels"]["pod-template-hash"].as_str();
        hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')).unwrap_or(name)
    }

    /// Does what is due, and reports it to the API server.
    pub fn step(&mut self, api: &Api, lingers: bool) -> Result<(), Retry> {
        self.due = None;
        let is_terminating = self.object["metadata"]["deletionTimestamp"].is_string();
        match self.object["spec"]["nodeName"].as_str() {
            None if !is_terminating && items(&self.object["spec"]["schedulingGates"]).is_empty() => self.schedule(api),
            Some(NAME) if is_terminating => self.shut_down(api, lingers),
            Some(NAME) => self.run(api),
            _ => Ok(()),
        }
    }

    fn schedule(&mut self, api: &Api) -> Result<(), Retry> {
        match scheduler::fit(api, &self.object)? {
            Fit::Fits => {
                let metadata = json!({"name": self.name(), "uid": self.object["metadata"]["uid"]});
                let binding = json!({"metadata": metadata, "target": {"kind": "Node", "name": NAME}});
                call(api, Method::POST, &format!("{}/binding", self.path()), &binding).map(drop)
            }
            Fit::Soon => Ok(()),
            Fit::Unschedulable(why) => {
                self.obstruct(api, ("FailedScheduling", why.clone()));
                self.report(api, status::unschedulable(&self.object, &why))
            }
        }
    }

    fn run(&mut self, api: &Api) -> Result<(), Retry> {
        let namespace = self.namespace().to_owned();
        let needs = Needs { api, namespace: &namespace };
        if !self.is_mounted {
            match needs.mount(&self.object)? {
                Ok(()) => self.is_mounted = true,
                Err(why) => self.obstruct(api, ("FailedMount", why)),
            }
        }
        let mut warnings = Vec::new();
        if self.is_mounted && !self.is_stopped {
            for container in &mut self.containers {
                container.step(&needs, &mut warnings)?;
                let holds_back_the_rest = match container.role {
                    Role::Init => !container.is_ready(),
                    Role::Sidecar => container.runs.is_empty(),
                    Role::Main => false,
                };
                if holds_back_the_rest {
                    break;
                }
            }
        }
        if self.result().is_some() {
            self.stop(0);
        }
        warnings.into_iter().for_each(|warning| self.post(api, warning));
        self.due = self.containers.iter().filter_map(|container| container.due).min();
        self.report(api, status::on_node(self))
    }

    fn shut_down(&mut self, api: &Api, lingers: bool) -> Result<(), Retry> {
        let ends = *self.shutdown_ends.get_or_insert_with(|| Instant::now() + MOMENT);
        if self.result().is_none() && (lingers || ends > Instant::now()) {
            self.due = (!lingers).then_some(ends);
            return self.report(api, status::on_node(self));
        }
        self.stop(143);
        self.report(api, status::on_node(self))?;
        // After this deletion only a finalizer can keep the pod.
        if self.object["metadata"]["deletionGracePeriodSeconds"] != 0 {
            let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": self.object["metadata"]["uid"]}});
            call(api, Method::DELETE, &self.path(), &options)?;
        }
        Ok(())
    }

    fn report(&mut self, api: &Api, status: Value) -> Result<(), Retry> {
        if status != self.object["status"] {
            let mut object = self.object.clone();
            object["status"] = status;
            let written = call(api, Method::PUT, &format!("{}/status", self.path()), &object)?;
            self.observe(written);
        }
        Ok(())
    }

    fn obstruct(&mut self, api: &Api, obstacle: Warning) {
        if self.obstacle.replace(obstacle.clone()).as_ref() != Some(&obstacle) {
            self.post(api, obstacle);
        }
    }

    /// A repeat raises the count of the first event. As with a kubelet, an event that is refused is lost.
    fn post(&mut self, api: &Api, warning: Warning) {
        let at = self.events.iter().position(|(known, _)| *known == warning).unwrap_or_else(|| {
            self.events.push((warning, 0));
            self.events.len() - 1
        });
        self.events[at].1 += 1;
        let (((reason, message), count), uid) = (&self.events[at], text(&self.object["metadata"]["uid"]));
        let (events, name) = (format!("/api/v1/namespaces/{}/events", self.namespace()), format!("{uid}.{at}"));
        let _ = if *count > 1 {
            call(api, Method::PATCH, &format!("{events}/{name}"), &json!({"count": count, "lastTimestamp": now()}))
        } else {
            let subject = json!({"apiVersion": "v1", "kind": "Pod", "namespace": self.namespace(), "name": self.name(), "uid": uid});
            let event = json!({
                "metadata": {"name": name},
                "involvedObject": subject,
                "type": "Warning",
                "reason": reason,
                "message": message,
                "source": {"component": if *reason == "FailedScheduling" { "default-scheduler" } else { "kubelet" }},
                "count": 1,
                "firstTimestamp": now(),
                "lastTimestamp": now(),
            });
            call(api, Method::POST, &events, &event)
        };
    }
}

/// Each container's spec, and whether it is an init container.
fn specs(pod: &Value) -> impl Iterator<Item = (&Value, bool)> {
    let listed = |field, is_init| items(&pod["spec"][field]).iter().map(move |spec| (spec, is_init));
    listed("initContainers", true).chain(listed("containers", false))
}
