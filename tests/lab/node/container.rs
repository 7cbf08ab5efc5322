//! One container's life: waiting, running, exiting and starting again, as the tag of its image directs.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::Value;

use super::needs::Needs;
use super::{MOMENT, Retry, now, text};

/// A kubelet starts at 10 seconds. The pause doubles as it does there, so a forgotten crash loop goes quiet.
const FIRST_BACK_OFF: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(300);

/// The reason and the message of a warning event.
pub type Warning = (&'static str, String);

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Init,
    /// An init container that keeps running.
    Sidecar,
    Main,
}

#[derive(Clone, Copy, PartialEq)]
enum Restart {
    Always,
    OnFailure,
    Never,
}

pub struct Container {
    pub role: Role,
    pub spec: Value,
    restart: Restart,
    /// One for each time that it has started.
    pub runs: Vec<Run>,
    /// The reason and the message, while it waits to start or to start again.
    pub waiting: Option<(&'static str, String)>,
    pub due: Option<Instant>,
}

pub struct Run {
    pub image: String,
    pub started: String,
    pub is_ready: bool,
    pub log: Vec<(Timestamp, String)>,
    pub exit: Option<Exit>,
}

pub struct Exit {
    pub code: i32,
    pub reason: &'static str,
    pub time: String,
}

impl Container {
    pub fn new(spec: &Value, is_init: bool, pod_policy: &str) -> Self {
        let (role, restart) = match (is_init, pod_policy) {
            (true, _) if spec["restartPolicy"] == "Always" => (Role::Sidecar, Restart::Always),
            (true, "Never") => (Role::Init, Restart::Never),
            (true, _) => (Role::Init, Restart::OnFailure),
            (false, "Never") => (Role::Main, Restart::Never),
            (false, "OnFailure") => (Role::Main, Restart::OnFailure),
            (false, _) => (Role::Main, Restart::Always),
        };
        Self { role, spec: spec.clone(), restart, runs: Vec::new(), waiting: None, due: None }
    }

    pub fn name(&self) -> &str {
        text(&self.spec["name"])
    }

    pub fn image(&self) -> &str {
        text(&self.spec["image"])
    }

    fn tag(&self) -> &str {
        let name = self.image().split('@').next().unwrap_or_default();
        name.rsplit_once(':').map_or("latest", |(_, tag)| tag)
    }

    pub fn running(&self) -> Option<&Run> {
        self.runs.last().filter(|run| run.exit.is_none())
    }

    fn running_mut(&mut self) -> Option<&mut Run> {
        self.runs.last_mut().filter(|run| run.exit.is_none())
    }

    /// The run that the status gives as `lastState`, by its position.
    pub fn previous(&self) -> Option<usize> {
        self.runs.len().checked_sub(if self.waiting.is_some() { 1 } else { 2 })
    }

    /// Its exit code, once it will not start again.
    pub fn result(&self) -> Option<i32> {
        let code = self.runs.last()?.exit.as_ref()?.code;
        (self.restart == Restart::Never || (self.restart == Restart::OnFailure && code == 0)).then_some(code)
    }

    pub fn is_ready(&self) -> bool {
        match self.role {
            Role::Init => self.result() == Some(0),
            _ => self.running().is_some_and(|run| run.is_ready),
        }
    }

    pub fn is_held(&self) -> bool {
        self.tag() == "hold" && self.running().is_some_and(|run| !run.is_ready)
    }

    pub fn release(&mut self) {
        match self.restart {
            Restart::Always => self.running_mut().into_iter().for_each(|run| run.is_ready = true),
            _ => self.exit(0),
        }
    }

    pub fn print(&mut self, output: &str) {
        let lines = output.lines().map(|line| (Timestamp::now(), line.to_owned()));
        if let Some(run) = self.running_mut() {
            run.log.extend(lines);
        }
    }

    pub fn exit(&mut self, code: i32) {
        let reason = match code {
            0 => "Completed",
            137 if self.tag() == "oom" => "OOMKilled",
            _ => "Error",
        };
        if let Some(run) = self.running_mut() {
            run.exit = Some(Exit { code, reason, time: now() });
            self.due = self.result().is_none().then(|| Instant::now() + MOMENT);
        }
    }

    /// Ends it for good.
    pub fn stop(&mut self, code: i32) {
        self.restart = Restart::Never;
        self.exit(code);
        self.waiting.take_if(|_| !self.runs.is_empty());
        self.due = None;
    }

    /// Takes the next step, if one is due.
    pub fn step(&mut self, needs: &Needs, warnings: &mut Vec<Warning>) -> Result<(), Retry> {
        if self.result().is_some() {
            return Ok(());
        }
        let has_new_image = self.runs.last().is_some_and(|run| run.image != self.image());
        if has_new_image {
            self.exit(143);
        } else if self.due.is_some_and(|due| due > Instant::now()) {
            return Ok(());
        }
        let was_due = self.due.take().is_some();
        if self.running().is_some() {
            match self.tag() {
                _ if !was_due => {}
                "crash" => self.exit(1),
                "oom" => self.exit(137),
                _ => self.exit(0),
            }
        } else if self.waiting.is_some() || self.runs.is_empty() || has_new_image {
            self.start(needs, warnings)?;
        } else {
            let pause = (FIRST_BACK_OFF * (1 << (self.runs.len() - 1).min(16))).min(LONGEST_BACK_OFF);
            let message = format!("back-off {}s restarting failed container={}", pause.as_secs(), self.name());
            (self.waiting, self.due) = (Some(("CrashLoopBackOff", message)), Some(Instant::now() + pause));
            warnings.push(("BackOff", format!("Back-off restarting failed container {}", self.name())));
        }
        Ok(())
    }

    fn start(&mut self, needs: &Needs, warnings: &mut Vec<Warning>) -> Result<(), Retry> {
        let image = self.image().to_owned();
        let (waiting, warning) = if self.tag() == "missing" {
            let warning = format!("Failed to pull image {image:?}: not found");
            (("ImagePullBackOff", format!("Back-off pulling image {image:?}")), warning)
        } else {
            match needs.variables(&self.spec)? {
                Err(why) => (("CreateContainerConfigError", why.clone()), format!("Error: {why}")),
                Ok(variables) => {
                    self.run(image);
                    self.print(variables.get("LOG").map_or("", String::as_str));
                    return Ok(());
                }
            }
        };
        if self.waiting.as_ref() != Some(&waiting) {
            warnings.push(("Failed", warning));
        }
        self.waiting = Some(waiting);
        Ok(())
    }

    fn run(&mut self, image: String) {
        let (is_ready, ends_by_itself) = match self.tag() {
            "crash" | "oom" => (false, true),
            "unready" | "hold" => (false, false),
            _ => (true, self.restart != Restart::Always),
        };
        self.runs.push(Run { image, started: now(), is_ready, log: Vec::new(), exit: None });
        (self.waiting, self.due) = (None, ends_by_itself.then(|| Instant::now() + MOMENT));
    }
}
