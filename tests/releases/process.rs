//! A run in the background, which a test can pause, resume, interrupt or kill.

use std::process::{Child, Command, Stdio};

use crate::support::{Run, Site};

/// Killed when dropped, so that a failed test leaves no stopped process behind.
pub struct Process(Option<Child>);

impl Process {
    pub fn start(site: &Site, line: &str) -> Self {
        let mut command = site.command(line);
        Self(Some(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()))
    }

    pub fn has_ended(&mut self) -> bool {
        self.0.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    /// `name` is like `STOP`. A process that has ended gets no signal, since its ID may be another's by now.
    pub fn signal(&mut self, name: &str) {
        if !self.has_ended() {
            let id = self.0.as_ref().unwrap().id();
            Run::of(Command::new("sh").args(["-c", &format!("kill -{name} {id}")])).ok();
        }
    }

    pub fn finish(mut self) -> Run {
        Run::of_child(self.0.take().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}
