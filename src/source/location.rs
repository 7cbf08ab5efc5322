//! Where text can come from, and reading it from there.

use std::fs::File;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use url::Url;

use super::Warn;
use super::limits;
use super::revision::Snapshot;
use crate::registry::root_cause;

/// kubecfg's schemes that have no counterpart here, each with what to do instead.
const UNSUPPORTED: [(&str, &str); 3] = [
    ("oci://", "unpack the bundle into a directory and use its files"),
    ("kustomize+https://", "name a local directory whose kustomization.yaml lists that URL as a resource"),
    ("binary://", "use importbin"),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// An absolute path without `.` and `..`.
    File(PathBuf),
    /// `http`, `https`, or `internal` for the built-in library.
    Url(Url),
}

impl Location {
    /// Reads a URL, or a path relative to the directory `self`.
    pub fn join(&self, text: &str) -> Result<Self, String> {
        if let Some((scheme, advice)) = UNSUPPORTED.iter().find(|(scheme, _)| text.starts_with(scheme)) {
            return Err(format!("{scheme} is unsupported: {advice}"));
        }
        let invalid = |error| format!("invalid URL: {error}");
        if !is_url(text) {
            return match self {
                Self::File(directory) => Ok(Self::File(normalize(&directory.join(text)))),
                Self::Url(directory) => directory.join(text).map(Self::Url).map_err(invalid),
            };
        }
        let url = Url::parse(text).map_err(invalid)?;
        match url.scheme() {
            "http" | "https" | "internal" => Ok(Self::Url(url)),
            "file" => url.to_file_path().map(Self::File).map_err(|()| "a file URL reads file:///absolute/path".into()),
            scheme => Err(format!("{scheme}:// is unsupported: use a path, or a file, http or https URL")),
        }
    }

    /// The directory that holds this file.
    pub fn parent(&self) -> Self {
        match self {
            Self::File(path) => Self::File(path.parent().unwrap_or(path).to_owned()),
            // Joining to a URL drops its last segment.
            Self::Url(_) => self.clone(),
        }
    }

    /// This location, taken as a directory.
    pub fn into_directory(mut self) -> Self {
        if let Self::Url(url) = &mut self
            && !url.path().ends_with('/')
        {
            url.set_path(&format!("{}/", url.path()));
        }
        self
    }

    /// In lower case; empty if there is none.
    pub fn extension(&self) -> String {
        match self {
            Self::File(path) => extension(path),
            Self::Url(url) => extension(Path::new(url.path())),
        }
    }
}

pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

pub fn is_jsonnet(extension: &str) -> bool {
    matches!(extension, "jsonnet" | "libsonnet")
}

pub fn is_data(extension: &str) -> bool {
    matches!(extension, "yaml" | "yml" | "json")
}

pub fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| scheme.len() > 1 && scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    text.split_once("://").is_some_and(|(scheme, _)| is_scheme(scheme))
}

/// Resolves `..` by the text of the path and not through links, as kubecfg does, whose paths are URLs.
pub fn normalize(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = normal.pop(),
            _ => normal.push(component),
        }
    }
    normal
}

/// Reads files and URLs.
pub struct Reader {
    working_directory: PathBuf,
    /// If set, files of its repository are read as they were at its commit.
    pub snapshot: Option<Snapshot>,
    pub fetch_timeout: Duration,
    pub warn: Warn,
    client: OnceLock<reqwest::Result<reqwest::blocking::Client>>,
}

impl Reader {
    pub fn new(snapshot: Option<Snapshot>, fetch_timeout: Duration, warn: Warn) -> io::Result<Self> {
        Ok(Self { working_directory: std::env::current_dir()?, snapshot, fetch_timeout, warn, client: OnceLock::new() })
    }

    pub fn working_directory(&self) -> Location {
        Location::File(self.working_directory.clone())
    }

    /// For messages: short, and without the credentials that a URL may hold.
    pub fn name(&self, location: &Location) -> String {
        match location {
            Location::File(path) => path.strip_prefix(&self.working_directory).unwrap_or(path).display().to_string(),
            Location::Url(url) => {
                format!("{}://{}", url.scheme(), &url[url::Position::BeforeHost..url::Position::AfterPath])
            }
        }
    }

    /// The error is `NotFound` if nothing is there, which lets a search go on.
    pub fn read(&self, location: &Location) -> io::Result<Vec<u8>> {
        match location {
            Location::File(path) => match &self.snapshot {
                Some(snapshot) => read_file(&snapshot.dependency(path)),
                None => read_file(path),
            },
            Location::Url(url) if url.scheme() == "internal" => match url.path() {
                "/kubecfg.libsonnet" => Ok(include_bytes!("jsonnet/kubecfg.libsonnet").to_vec()),
                _ => Err(io::ErrorKind::NotFound.into()),
            },
            Location::Url(url) => self.fetch(url),
        }
    }

    fn fetch(&self, url: &Url) -> io::Result<Vec<u8>> {
        let too_slow = || {
            let limit = humantime::format_duration(self.fetch_timeout);
            io::Error::other(format!("no complete answer within the time limit of {limit}; --fetch-timeout raises it"))
        };
        let describe = |error: &reqwest::Error| match error.is_timeout() {
            true => too_slow(),
            false => io::Error::other(root_cause(error)),
        };
        let client = self.client.get_or_init(|| {
            reqwest::blocking::Client::builder().user_agent(concat!("deploy/", env!("CARGO_PKG_VERSION"))).build()
        });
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

pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    limits::read(file, length)
}
