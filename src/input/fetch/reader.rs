//! Reads files and URLs.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use url::Url;

use super::boundary::Boundary;
use super::decrypt::Decrypter;
use super::download;
use super::location::Location;
use super::lock::file::{Key, Kind};
use super::lock::locker::{Fetched, Locker};
use super::oci::{self, Library};
use super::pipes::Pipes;
use super::snapshot::{Snapshot, git_ignores};
use crate::cluster::Cancellation;
use crate::format::decode::Warn;
use crate::format::encode::{escape_control, sha256};
use crate::history::Usage;
use crate::input::external::ChartUse;
use crate::input::external::chart::without_passwords;
use crate::input::external::chart_files::Files;
use crate::input::external::program::Runner;
use crate::limits;
use crate::mask::is_credential;
use crate::problem::Problem;
use crate::registry::{Address, root_cause};
use crate::variables::{Variables, spelled};

pub struct Reader {
    /// The absolute directory that relative paths start from.
    pub base: PathBuf,
    /// If set, files of its repository are read as they were at its commit.
    pub snapshot: Option<Arc<Snapshot>>,
    pub boundary: Arc<Boundary>,
    pub locker: Arc<Locker>,
    pub decrypter: Decrypter,
    pub pipes: Pipes,
    /// `None` without a deployfile.
    pub variables: Option<Arc<Variables>>,
    pub usage: Mutex<Usage>,
    pub fetch_timeout: Duration,
    /// Ends the programs that it runs.
    pub cancellation: Cancellation,
    pub warn: Warn,
    charts: Mutex<Vec<ChartUse>>,
    /// Readers with the same number ask a chart repository only once.
    pub run: u64,
    /// By their addresses. A tag that moves meanwhile must not give files of two versions.
    libraries: Arc<Mutex<HashMap<String, Library>>>,
    client: OnceLock<reqwest::Result<reqwest::blocking::Client>>,
}

impl Reader {
    pub fn new(
        base: PathBuf,
        snapshot: Option<Arc<Snapshot>>,
        boundary: Arc<Boundary>,
        fetch_timeout: Duration,
        warn: Warn,
    ) -> Self {
        Self {
            base,
            snapshot,
            boundary,
            locker: Arc::default(),
            libraries: Arc::default(),
            decrypter: Decrypter::default(),
            pipes: Pipes::default(),
            variables: None,
            usage: Mutex::default(),
            cancellation: Cancellation::default(),
            fetch_timeout,
            warn,
            charts: Mutex::default(),
            run: fastrand::u64(..),
            client: OnceLock::new(),
        }
    }

    pub fn decrypting_with(self, decrypter: Decrypter) -> Self {
        Self { decrypter, ..self }
    }

    /// A silent reader of the same files, in which each encrypted value is another.
    pub fn with_altered_values(&self, alteration: usize) -> Self {
        let reader = Self::new(self.base.clone(), None, self.boundary.clone(), self.fetch_timeout, Arc::new(drop));
        Self {
            snapshot: self.snapshot.clone(),
            pipes: self.pipes.clone(),
            variables: self.variables.clone(),
            cancellation: self.cancellation.clone(),
            run: self.run,
            locker: self.locker.clone(),
            libraries: self.libraries.clone(),
            decrypter: self.decrypter.altering(alteration),
            ..reader
        }
    }

    /// A reader for what has been downloaded into `folder`, which reads no other file.
    pub(super) fn confined_to(&self, folder: &Path) -> Self {
        let mut boundary = Boundary::default();
        boundary.allow(folder);
        boundary.enforce();
        let reader = Self::new(folder.to_owned(), None, Arc::new(boundary), self.fetch_timeout, self.warn.clone());
        Self { locker: self.locker.clone(), cancellation: self.cancellation.clone(), run: self.run, ..reader }
    }

    pub fn base(&self) -> Location {
        Location::File(self.base.clone())
    }

    /// The input at a git revision is only compared with, so ciphertext in it does no harm.
    pub fn refuses_ciphertext(&self) -> bool {
        self.snapshot.is_none()
    }

    /// Tells the run of a chart that has been rendered, whose generated values it then keeps.
    pub fn note_chart(&self, chart: ChartUse) {
        self.charts.lock().unwrap_or_else(PoisonError::into_inner).push(chart);
    }

    pub fn take_charts(&self) -> Vec<ChartUse> {
        std::mem::take(&mut self.charts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// What has been asked for so far.
    pub fn usage(&self) -> Usage {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// For helm, kustomize and sops.
    pub fn runner(&self) -> Runner {
        let timeout = self.fetch_timeout.max(limits::PROGRAM_TIME);
        Runner { directory: self.base.clone(), timeout, cancellation: self.cancellation.clone() }
    }

    /// Where a program finds a file or directory, which for a git revision is in its snapshot.
    pub fn on_disk(&self, path: &Path) -> PathBuf {
        self.snapshot.as_ref().map_or_else(|| path.to_owned(), |snapshot| snapshot.dependency(path))
    }

    /// Fails unless the input may read `path`, which is absolute and [on disk](Self::on_disk). What is not there passes.
    pub fn admit(&self, path: &Path) -> Result<(), Problem> {
        let name = |path: PathBuf| self.name(&Location::File(path));
        match self.snapshot.as_ref().and_then(|it| Some((it, path.strip_prefix(&it.tree).ok()?))) {
            Some((old, rest)) => self.boundary.admit(path, &format!("{}@{}", name(old.root.join(rest)), old.git_ref)),
            None => self.boundary.admit(path, &name(path.to_owned())),
        }
    }

    /// Whether the chart at `path` is only what another tool has downloaded, so that the locked one takes its place.
    pub(super) fn prefers_lock_to(&self, path: &Path) -> bool {
        self.snapshot.is_none() && self.locker.is_active() && git_ignores(path)
    }

    /// Tells `pack` if helm will fetch a schema for this chart, which no lock can hold.
    pub fn note_schemas(&self, chart: &Files) -> Result<(), Problem> {
        let Some((survey, url)) = self.locker.survey().and_then(|it| Some((it, chart.remote_schema(4)?))) else {
            return Ok(());
        };
        let what =
            format!("helm fetches {} for a chart's values.schema.json, also from a bundle", without_passwords(&url));
        survey.note_caveat(&Problem::new(what).code("remote-schema").hint("set the chart's skipSchemaValidation"))
    }

    /// For messages: short, and without the credentials that a URL may hold.
    pub fn name(&self, location: &Location) -> String {
        match &location.as_local() {
            Location::File(path) => path.strip_prefix(&self.base).unwrap_or(path).display().to_string(),
            Location::Url(url) => {
                format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }

    /// The content, decrypted if it is encrypted. The error is `NotFound` if nothing is there, which lets a search go on.
    pub fn read(&self, location: &Location) -> io::Result<Vec<u8>> {
        self.decrypt(self.read_raw(location)?, &location.extension()).map_err(|Problem { what, hint, .. }| {
            io::Error::other(hint.map_or(what.clone(), |hint| format!("{what}; {hint}")))
        })
    }

    /// The content as it is, unless it is encrypted.
    pub fn decrypt(&self, content: Vec<u8>, extension: &str) -> Result<Vec<u8>, Problem> {
        self.decrypter.open(content, extension, &self.runner())
    }

    /// Like `read`, and decrypts nothing.
    pub fn read_raw(&self, location: &Location) -> io::Result<Vec<u8>> {
        let content = match &location.as_local() {
            Location::File(path) => {
                let path = self.on_disk(path);
                self.admit(&path).map_err(|refusal| io::Error::other(Refusal(refusal)))?;
                self.pipes.get(&path).map_or_else(|| read_file(&path), Ok)
            }
            // Only jsonnet has built-in files.
            Location::Url(url) if url.scheme() == "internal" => Err(io::ErrorKind::NotFound.into()),
            Location::Url(url) if url.scheme() == "oci" => self.import(url),
            Location::Url(url) if self.locker.is_active() => self.fetch_locked(url),
            Location::Url(url) => self.fetch(url),
        }?;
        location.verify(content)
    }

    fn import(&self, url: &Url) -> io::Result<Vec<u8>> {
        let (address, path) = oci::split(url).ok_or(io::ErrorKind::NotFound)?;
        let open = || {
            let fetch = |digest: Option<&str>| Library::fetch(&address, digest, self.fetch_timeout, &self.cancellation);
            // A message must not repeat an address that has a password.
            let key = Key { kind: Kind::Url, name: Address::parse(&address)?.to_string(), wanted: String::new() };
            Library::open(&match self.locker.is_active() {
                true => self.locker.get(&key, |digest| fetch(digest).map(Some))?.unwrap_or_default(),
                false => fetch(None)?.content,
            })
        };
        let mut libraries = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        if !libraries.contains_key(&address) {
            libraries.insert(address.clone(), open().map_err(|problem| self.refusal(problem))?);
        }
        let found = libraries[&address].read(path).map_err(|problem| self.refusal(problem))?;
        found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the bundle has no such file"))
    }

    /// A query may have a token, so the lock shows only what names a version. A credential that comes from a
    /// variable does not count at all, since it can rotate without a commit.
    pub(super) fn key_of(&self, url: &Url) -> Key {
        let is_variable = |value: &str| {
            let mut all = self.variables.iter().flat_map(|it| it.values.values()).map(spelled);
            all.any(|it| it == value || it == percent_encoding::percent_decode_str(value).decode_utf8_lossy())
        };
        let shown = |parameter: &str| match parameter.split_once('=') {
            Some(("ref" | "version", _)) => parameter.to_owned(),
            Some((name, value)) if is_credential(name) && is_variable(value) => name.to_owned(),
            _ => format!("{:.12}", sha256(parameter)),
        };
        let query = url.query().map(|query| format!("?{}", Vec::from_iter(query.split('&').map(shown)).join("&")));
        let name = self.name(&Location::Url(url.clone())) + &query.unwrap_or_default();
        Key { kind: Kind::Url, name, wanted: String::new() }
    }

    fn fetch_locked(&self, url: &Url) -> io::Result<Vec<u8>> {
        let key = self.key_of(url);
        let found = self.locker.get(&key, |_| match self.fetch(url) {
            Ok(content) => Ok(Some(Fetched { version: String::new(), content })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(&key.name, error).code("download-failed")),
        });
        let found = found.map_err(|problem| self.refusal(problem))?;
        let has_login = !url.username().is_empty() || url.query_pairs().any(|(name, _)| is_credential(&name));
        if let Some(survey) = self.locker.survey().filter(|_| has_login && found.is_some()) {
            let what = format!("{key} is behind a login, and whoever can pull the bundle can read it");
            survey.note_caveat(&Problem::new(what).code("private-url")).map_err(|problem| self.refusal(problem))?;
        }
        found.ok_or_else(|| io::Error::new(io::ErrorKind::NotFound, "the server answered 404 Not Found"))
    }

    /// An error that keeps its code on the way through the evaluator.
    fn refusal(&self, mut problem: Problem) -> io::Error {
        problem.what.extend(problem.relayed.take().map(|relayed| format!(": {}", escape_control(&relayed, false))));
        io::Error::other(Refusal(self.boundary.note_refusal(problem)))
    }

    /// Asks no lock.
    pub(super) fn fetch(&self, url: &Url) -> io::Result<Vec<u8>> {
        self.boundary.note(self.name(&Location::Url(url.clone())));
        let too_slow = || {
            let limit = humantime::format_duration(self.fetch_timeout);
            io::Error::other(format!("no complete answer within the time limit of {limit}; --fetch-timeout raises it"))
        };
        let describe = |error: &reqwest::Error| match error.is_timeout() {
            true => too_slow(),
            false => io::Error::other(root_cause(error)),
        };
        if let Some(cause) = download::objection(url) {
            return Err(io::Error::other(cause));
        }
        let client = self.client.get_or_init(|| download::client().build());
        // Set on the request, the timeout covers the whole body, however slowly that drips in.
        let request = client.as_ref().map_err(describe)?.get(url.clone()).timeout(self.fetch_timeout);
        let response = request.send().map_err(|error| describe(&error))?;
        let status = response.status();
        if status != reqwest::StatusCode::OK {
            let kind = if status.as_u16() == 404 { io::ErrorKind::NotFound } else { io::ErrorKind::Other };
            return Err(io::Error::new(kind, format!("the server answered {status}")));
        }
        let length = response.content_length().unwrap_or(0);
        limits::read(response, length).map_err(|error| match error.get_ref().and_then(|inner| inner.downcast_ref()) {
            Some(inner) => describe(inner),
            None => error,
        })
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{}; {}", .0.what, .0.hint.as_deref().unwrap_or_default())]
struct Refusal(Problem);

/// What an error of [`Reader::read`] or [`read_file`] means to the user.
pub fn unreadable(name: &str, error: io::Error) -> Problem {
    error.downcast().map_or_else(|error| Problem::new(format!("cannot read {name}: {error}")), |Refusal(it)| it)
}

/// Asks no boundary.
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    limits::read(file, length)
}
