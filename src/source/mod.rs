//! Paths to objects: YAML, JSON, jsonnet, directories, URLs and kustomizations.

mod chart;
mod directory;
mod duplicates;
mod loader;
mod objects;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

pub use chart::Chart;
pub use duplicates::collapse_duplicates;
pub use loader::Loaded;
use loader::Loader;

pub use crate::decode::Warn;
use crate::fetch::{self, Location, Reader, Snapshot};
use crate::jsonnet::{self, Settings};
use crate::object::Manifest;
use crate::problem::{Problem, Result};

/// The path that stands for standard input.
const STDIN: &str = "-";

/// Everything that decides which objects the input holds. Nothing is read until it is asked for.
#[derive(Clone)]
pub struct Source {
    /// The absolute directory that relative paths start from, in `paths` and in `jsonnet`.
    pub base: PathBuf,
    /// Files, directories, URLs and `-`.
    pub paths: Vec<String>,
    /// Inline jsonnet, read after the paths.
    pub code: Option<String>,
    /// Read before the paths.
    pub chart: Option<Chart>,
    pub jsonnet: Settings,
    pub fetch_timeout: Duration,
    pub warn: Warn,
}

impl Source {
    /// A source without inputs.
    pub fn new(base: PathBuf, warn: Warn) -> Self {
        let fetch_timeout = crate::limits::FETCH_TIME;
        Self { base, paths: Vec::new(), code: None, chart: None, jsonnet: Settings::default(), fetch_timeout, warn }
    }

    /// All objects, in input order. Each has an apiVersion, a kind and a name, and no two share an identity.
    pub fn load(&self) -> Result<Vec<Manifest>> {
        self.load_input().map(|loaded| loaded.manifests)
    }

    /// The objects that `load` gives, and the paths that gave none.
    pub fn load_input(&self) -> Result<Loaded> {
        if self.chart.is_some() {
            return Err(Problem::new("this build cannot render a chart yet").into());
        }
        let loaded = self.with_loader(None, |loader| loader.objects())?;
        // Such as a submodule that is not checked out. An input that is empty as a whole is judged by the plan.
        for path in loaded.empty_paths.iter().filter(|_| !loaded.manifests.is_empty()) {
            (self.warn)(Problem::new(format!("{path} holds no objects")));
        }
        Ok(loaded)
    }

    /// The objects that the same paths gave at a commit. A path that did not exist then gives none.
    pub fn load_at_revision(&self, git_ref: &str) -> Result<Vec<Manifest>> {
        if let Some(path) = self.paths.iter().find(|path| self.local(path).is_none()) {
            let what = if path == STDIN { "stdin" } else { "a URL" };
            let problem = Problem::new(format!("{what} has no git revision"));
            return Err(problem.hint("give the earlier manifests with --previous PATH").into());
        }
        let snapshot = Snapshot::take(&self.first_local_path().unwrap_or_else(|| self.base.clone()), git_ref)?;
        self.with_loader(Some(snapshot), |loader| Ok(loader.objects()?.manifests))
    }

    /// The value of the one input, whatever it is; or that of `expression`, in which `$` stands for it.
    pub fn evaluate(&self, expression: Option<String>, keys_only: bool) -> Result<Value> {
        self.with_loader(None, move |loader| loader.value(expression.as_deref(), keys_only))
    }

    /// Other inputs with the same variables.
    pub fn with_paths(&self, paths: Vec<String>) -> Self {
        Self { paths, code: None, chart: None, ..self.clone() }
    }

    /// HEAD of the repository that holds the first local path.
    pub fn git_commit(&self) -> Option<String> {
        fetch::git_head(&self.first_local_path()?)
    }

    /// Whether a second `load` can give the same objects.
    pub fn is_repeatable(&self) -> bool {
        // A pipe, such as `<(helm template ...)` or /dev/stdin, is drained by the first read.
        let is_pipe = |path: PathBuf| path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let mut files = self.paths.iter().map(String::as_str).chain(self.jsonnet.files());
        !files.any(|path| path == STDIN || self.local(path).is_some_and(is_pipe))
    }

    /// The absolute path, unless `path` is stdin or remote.
    fn local(&self, path: &str) -> Option<PathBuf> {
        match Location::File(self.base.clone()).join(path) {
            Ok(Location::File(found)) if path != STDIN => Some(found),
            _ => None,
        }
    }

    fn first_local_path(&self) -> Option<PathBuf> {
        self.paths.iter().find_map(|path| self.local(path))
    }

    /// kubecfg takes flags from this file, so without them the same command may give other objects.
    fn warn_of_kubecfg_settings(&self) {
        let start = self.first_local_path().unwrap_or_else(|| self.base.clone());
        if let Some(file) = start.ancestors().map(|place| place.join(".kubecfgrc.jsonnet")).find(|it| it.is_file()) {
            let problem = Problem::new("kubecfg's settings file is not read").at(file.display());
            (self.warn)(problem.hint("give its flags on the command line"));
        }
    }

    fn with_loader<T: Send + 'static>(
        &self,
        snapshot: Option<Snapshot>,
        work: impl FnOnce(&Loader) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let reader = Reader::new(self.base.clone(), snapshot, self.fetch_timeout, self.warn.clone());
        self.warn_of_kubecfg_settings();
        let source = self.clone();
        jsonnet::on_deep_stack(move || work(&Loader::new(source, reader)))
    }
}
