//! Completes a chart's folder with the dependencies that its `charts/` lacks, in a copy.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;

use super::files::{Located, document, scalar};
use super::remote::Remote;
use super::version;
use crate::input::external::chart_files::Files;
use crate::input::external::scratch::unwritable;
use crate::input::fetch::location::normalize;
use crate::input::fetch::reader::{Reader, read_file, unreadable};
use crate::object::items;
use crate::problem::Problem;

/// Charts that name each other with `file://` would never end.
const MAX_DEPTH: usize = 16;

/// The files that list dependencies, today and in a chart for Helm 2.
const DECLARING: [&str; 2] = ["Chart.yaml", "requirements.yaml"];
const LOCKING: [&str; 2] = ["Chart.lock", "requirements.lock"];

/// An entry of `dependencies`, in `Chart.yaml` or in `Chart.lock`.
struct Dependency {
    name: String,
    /// In `Chart.yaml`, it may be a range.
    version: String,
    repository: String,
}

/// Where a dependency comes from.
enum Origin {
    Local(PathBuf),
    Remote(Box<Remote>),
}

#[derive(Default)]
struct Missing {
    /// By `NAME-VERSION`, as `helm dependency build` names their archives.
    origins: BTreeMap<String, Origin>,
    /// What they take the place of, in `charts/`.
    replaced: Vec<PathBuf>,
}

/// The folder or archive at `path`, which is absolute and on disk.
pub fn local(path: &Path, reader: &Reader) -> Result<Located, Problem> {
    let view = reader.admit_folder(path)?;
    let visible = view.as_ref().map_or(path, TempDir::path).to_owned();
    let missing = if path.is_dir() { missing(path, reader)? } else { Missing::default() };
    if missing.origins.is_empty() {
        return Ok(Located::new(visible, view));
    }
    let copy = TempDir::new().map_err(unwritable)?;
    let archive = copy.path().join("chart.tgz");
    fs::write(&archive, completed(&visible, missing, reader, MAX_DEPTH)?).map_err(unwritable)?;
    Ok(Located::new(archive, Some(copy)))
}

/// An archive of the chart, with an archive in its `charts/` for each that is missing.
fn completed(chart: &Path, missing: Missing, reader: &Reader, depth: usize) -> Result<Vec<u8>, Problem> {
    let depth = depth.checked_sub(1).ok_or_else(|| {
        let problem = Problem::new("charts depend on each other in a circle").code("missing-chart-dependency");
        problem.hint("remove one of their file:// dependencies")
    })?;
    let mut files = Files::read(chart)?;
    missing
        .replaced
        .iter()
        .flat_map(|it| it.file_name())
        .for_each(|name| files.remove(&Path::new("charts").join(name)));
    for (name, origin) in missing.origins {
        let read = |path: &Path| read_file(path).map_err(|error| unreadable("its archive", error));
        let archive = match origin {
            Origin::Remote(remote) => remote.fetch(None, reader).and_then(|located| read(&located.path)),
            Origin::Local(path) if !path.is_dir() => read(&path),
            Origin::Local(path) => reader.admit_folder(&path).and_then(|view| {
                completed(view.as_ref().map_or(&*path, TempDir::path), self::missing(&path, reader)?, reader, depth)
            }),
        };
        let archive = archive.map_err(|problem| match problem.what.starts_with("dependency ") {
            true => problem,
            false => Problem { what: format!("dependency {name}: {}", problem.what), ..problem },
        })?;
        files.insert(format!("charts/{}.tgz", name.replace(['/', '\\'], "-").trim_start_matches(['.', '_'])), archive);
    }
    files.pack(&[]).map_err(unwritable)
}

/// What has to be added to `charts/`. As for helm, any version that is there will do.
fn missing(folder: &Path, reader: &Reader) -> Result<Missing, Problem> {
    let (mut wanted, spare) = (listed(folder, DECLARING), ignored_by_git(folder, reader)?);
    let mut declared = BTreeSet::from_iter(wanted.iter().map(|it| it.name.clone()));
    let mut replaced = Vec::new();
    if !wanted.is_empty() {
        let there = subcharts(folder).filter_map(|path| Some((Dependency::of_chart(&path)?, path)));
        let (stale, present): (Vec<_>, Vec<_>) =
            there.filter(|(it, _)| declared.contains(&it.name)).partition(|(_, path)| reader.prefers_lock_to(path));
        wanted.retain(|wanted| !present.iter().any(|(it, _)| it.name == wanted.name));
        replaced.extend(stale.into_iter().map(|(_, path)| path));
    }
    // What today's chart declares has been built for today's alone.
    let today = of_today(folder, reader).filter(|_| !spare.is_empty()).map(|it| listed(&it, DECLARING));
    declared.extend(today.into_iter().flatten().map(|it| it.name));
    let [all, locked] = [DECLARING, LOCKING].map(|it| if wanted.is_empty() { Vec::new() } else { listed(folder, it) });
    let (mut found, mut faults) = (BTreeMap::new(), Vec::new());
    for dependency in &wanted {
        // The lock has the order of the chart's own list, which tells two aliases of one chart apart.
        let own = all.iter().position(|it| it.name == dependency.name && it.version == dependency.version);
        let lock = own.and_then(|at| locked.get(at)).into_iter().chain(&locked).find(|it| dependency.is_met_by(it));
        let version = lock.map_or(&dependency.version, |lock| &lock.version);
        let is_same = |it: &Dependency| it.name == dependency.name && version::is_within(&it.version, version);
        let takes_spare = !dependency.repository.starts_with("file://") && !reader.locker.is_active();
        let origin = match spare.iter().find(|(it, _)| is_same(it) && takes_spare) {
            Some((_, path)) => Ok(Origin::Local(path.clone())),
            None => dependency.origin(lock, folder, reader)?,
        };
        match origin {
            Ok(origin) => {
                let own = match &origin {
                    Origin::Local(path) => Dependency::of_chart(path).map(|it| it.version),
                    Origin::Remote(_) => None,
                };
                // Under two aliases, one chart is listed twice.
                found.insert(format!("{}-{}", dependency.name, own.as_ref().unwrap_or(version)), origin);
            }
            Err(cause) => faults.push(format!("{} {}: {cause}", dependency.name, dependency.version)),
        }
    }
    let undeclared = spare.into_iter().filter(|(it, _)| !declared.contains(&it.name));
    found.extend(undeclared.map(|(it, path)| (format!("{}-{}", it.name, it.version), Origin::Local(path))));
    if faults.is_empty() {
        return Ok(Missing { origins: found, replaced });
    }
    let problem = Problem::new("the chart has dependencies that are not in its charts/ and cannot be fetched");
    let hint = "correct Chart.yaml, or run `helm dependency update` and commit the Chart.lock that it writes";
    Err(faults.iter().fold(problem, Problem::detail).code("missing-chart-dependency").hint(hint))
}

fn listed(folder: &Path, names: [&str; 2]) -> Vec<Dependency> {
    let documents = names.map(|name| document_at(&folder.join(name)));
    documents.iter().flat_map(|it| items(&it["dependencies"])).map(Dependency::new).collect()
}

fn document_at(file: &Path) -> Value {
    document(&file.is_file().then(|| read_file(file).ok()).flatten().unwrap_or_default())
}

/// The work tree's folder for one of an earlier commit.
fn of_today(folder: &Path, reader: &Reader) -> Option<PathBuf> {
    reader.snapshot.as_ref().and_then(|it| Some(it.root.join(folder.strip_prefix(&it.tree).ok()?)))
}

fn subcharts(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = folder.join("charts").read_dir().into_iter().flatten().flatten();
    let loaded = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']));
    BTreeSet::from_iter(loaded.map(|entry| entry.path())).into_iter()
}

/// For a folder of an earlier commit, today's subcharts that git ignores.
fn ignored_by_git(folder: &Path, reader: &Reader) -> Result<Vec<(Dependency, PathBuf)>, Problem> {
    let Some(today) = of_today(folder, reader) else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    for path in subcharts(&today).filter(|path| reader.on_disk(path) == *path) {
        reader.admit_folder(&path)?;
        found.extend(Dependency::of_chart(&path).map(|it| (it, path)));
    }
    Ok(found)
}

impl Dependency {
    fn new(entry: &Value) -> Self {
        let field = |name: &str| scalar(&entry[name]);
        Self { name: field("name"), version: field("version"), repository: field("repository") }
    }

    fn of_chart(path: &Path) -> Option<Self> {
        let metadata =
            if path.is_dir() { document_at(&path.join("Chart.yaml")) } else { Files::read(path).ok()?.metadata() };
        metadata.is_object().then(|| Self::new(&metadata))
    }

    fn is_met_by(&self, chart: &Self) -> bool {
        let is_other_build = self.version.contains('+') && !version::is_same(&self.version, &chart.version);
        chart.name == self.name && version::is_within(&chart.version, &self.version) && !is_other_build
    }

    /// The inner error says why it has none.
    fn origin(&self, lock: Option<&Self>, folder: &Path, reader: &Reader) -> Result<Result<Origin, String>, Problem> {
        let Self { name, repository, .. } = self;
        if let Some(path) = repository.strip_prefix("file://") {
            let today = of_today(folder, reader);
            let path = reader.on_disk(&normalize(&today.as_deref().unwrap_or(folder).join(path)));
            reader.admit_folder(&path)?;
            return Ok(match Self::of_chart(&path) {
                Some(chart) if self.is_met_by(&chart) => Ok(Origin::Local(path)),
                // helm would render it without its alias and its condition.
                Some(chart) => Err(format!("{repository} has {} {}", chart.name, chart.version)),
                None => Err(format!("there is no chart at {repository}")),
            });
        }
        let version = lock.map_or(&*self.version, |lock| &lock.version);
        let remote = match repository.strip_prefix('@').or(repository.strip_prefix("alias:")) {
            _ if repository.is_empty() => return Ok(Err("it names no repository".to_owned())),
            _ if !version::is_exact(version) && !reader.locker.is_active() => {
                return Ok(Err("that is a range, and Chart.lock has no version in it".to_owned()));
            }
            None => Remote::new(name, Some(repository), Some(version)),
            Some(alias) => Remote::by_alias(alias, lock.map(|it| &*it.repository), name, version, reader)
                .ok_or_else(|| Problem::new(format!("`helm repo add` has not added {repository}"))),
        };
        Ok(remote.map(|remote| Origin::Remote(Box::new(remote))).map_err(|problem| problem.what))
    }
}
