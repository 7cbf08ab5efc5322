//! The API server's own account of who asked for what.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::time::Duration;

use serde_json::Value;

use super::Lab;

#[derive(Debug)]
pub struct Logged {
    pub verb: String,
    pub uri: String,
    pub code: u64,
}

impl Logged {
    pub fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=All")
    }

    pub fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && !self.is_dry_run()
    }
}

impl Lab {
    /// The requests that `account` makes during `work`.
    pub fn audit<T>(&self, account: &str, work: impl FnOnce() -> T) -> (T, Vec<Logged>) {
        self.flush_audit(account, self.audit_length());
        let start = self.audit_length();
        let result = work();
        let events = self.flush_audit(account, start);
        let events = events
            .lines()
            .filter(|line| line.contains(&format!("\"username\":\"{account}\"")) && !line.contains(MARKER));
        let logged = events.filter_map(|line| serde_json::from_str::<Value>(line).ok()).filter_map(|event| {
            let (verb, uri) = (event["verb"].as_str()?.to_owned(), event["requestURI"].as_str()?.to_owned());
            // A watch is logged when it starts and again when it ends.
            (verb != "watch" || event["stage"] == "ResponseStarted").then_some(Logged {
                verb,
                uri,
                code: event["responseStatus"]["code"].as_u64()?,
            })
        });
        (result, logged.collect())
    }

    fn audit_length(&self) -> u64 {
        fs::metadata(self.folder.join("audit.log")).map_or(0, |file| file.len())
    }

    /// An event is logged just after its answer is sent, so this waits for a later request to show up.
    fn flush_audit(&self, account: &str, start: u64) -> String {
        let marker = format!("{MARKER}{}", fastrand::u64(..));
        self.api.acting_as(account).answers(&marker);
        for _ in 0..500 {
            std::thread::sleep(Duration::from_millis(10));
            let mut bytes = Vec::new();
            let mut log = File::open(self.folder.join("audit.log")).expect("the audit log exists");
            log.seek(SeekFrom::Start(start))
                .and_then(|_| log.read_to_end(&mut bytes))
                .expect("the audit log is readable");
            let text = String::from_utf8_lossy(&bytes);
            if text.contains(&marker) {
                return text.into_owned();
            }
        }
        panic!("the audit log does not show {marker}");
    }
}

const MARKER: &str = "/version?marker=";
