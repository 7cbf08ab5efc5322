//! The only code that talks to the API server.

mod discovery;
mod error;
mod gate;
mod leaf_trust;
mod openapi;
mod parse;
mod read;
mod request;
mod settings;
mod transport;
mod watch;
mod write;

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::Instant;

pub use error::Error;
pub use gate::{Gate, Stop};
pub use read::Query;
pub use request::{Patience, backoff};
pub use settings::{Settings, parse_duration};
pub use write::{Deletion, Mode, Patch, Written};

use crate::problem::Result;

pub struct Cluster {
    pub server: String,
    /// The namespace for objects that name none.
    pub namespace: String,
    /// Where a tag's lock and history go, unless it has them already.
    pub state_namespace: String,
    /// The kubeconfig's name for the account, or the one that is impersonated.
    pub user: String,
    pub concurrency: usize,
    pub gate: Gate,
    transport: transport::Transport,
    request_timeout: Duration,
    slots: Semaphore,
    /// The pause between requests, and when the next may go.
    pace: Option<(Duration, Mutex<Instant>)>,
    has_answered: AtomicBool,
    /// How many milliseconds the server's clock is ahead of ours.
    clock_lead: AtomicI64,
}

impl Cluster {
    /// Reads the settings and credentials. No request is sent yet.
    pub async fn connect(settings: &Settings, gate: Gate) -> Result<Self> {
        let (config, user) = settings.resolve().await?;
        let pause =
            settings.qps_limit.filter(|qps| *qps > 0.0).and_then(|qps| Duration::try_from_secs_f64(1.0 / qps).ok());
        Ok(Self {
            server: settings::server_of(&config),
            namespace: config.default_namespace.clone(),
            state_namespace: settings.state_namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            user,
            concurrency: settings.concurrency.into(),
            gate,
            request_timeout: settings.request_limit(),
            slots: Semaphore::new(settings.concurrency.into()),
            pace: pause.map(|pause| (pause.min(settings::LONGEST_REQUEST), Mutex::new(Instant::now()))),
            has_answered: AtomicBool::new(false),
            clock_lead: AtomicI64::new(0),
            transport: transport::Transport::new(config)?,
        })
    }

    /// The time by the server's clock, to within a second. Runs on different machines agree on it.
    pub fn now(&self) -> Timestamp {
        let millis = Timestamp::now().as_millisecond().saturating_add(self.clock_lead.load(Ordering::Relaxed));
        Timestamp::from_millisecond(millis).unwrap_or_else(|_| Timestamp::now())
    }
}
