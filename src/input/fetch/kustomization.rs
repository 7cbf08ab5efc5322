//! Builds a kustomization that has encrypted files. kustomize gets a decrypted copy, since it changes what SOPS's MAC
//! covers, and names a generated Secret after its content.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::location::{extension, normalize};
use super::reader::{Reader, read_file};
use crate::format::decode::sops::Encrypted;
use crate::format::decode::{Warn, documents};
use crate::input::external::kustomize;
use crate::input::external::scratch::{Scratch, unwritable};
use crate::object::{entries, items};
use crate::problem::Problem;

/// The fields, at any depth, whose strings name a file or a directory.
const PATH_FIELDS: [&str; 11] = [
    "bases",
    "components",
    "configurations",
    "crds",
    "env",
    "envs",
    "files",
    "patches",
    "patchesStrategicMerge",
    "path",
    "resources",
];
/// The same, where the file configures a plugin that may name further files.
const PLUGIN_FIELDS: [&str; 3] = ["generators", "transformers", "validators"];

impl Reader {
    /// The built YAML. `directory` is absolute, and `name` is for errors.
    pub fn kustomize(&self, directory: &Path, name: &str) -> Result<Vec<u8>, Problem> {
        let mut needed = Needed::default();
        needed.add(directory, true, false);
        let is_encrypted = |path: &PathBuf| read_file(path).is_ok_and(|it| Encrypted::recognise(&it, "").is_some());
        if !needed.files.iter().any(|(path, is_decrypted)| *is_decrypted && is_encrypted(path)) {
            return kustomize::build(directory, name, &self.runner());
        }
        let scratch = Scratch::new()?;
        for (path, is_decrypted) in &needed.files {
            let place = path.strip_prefix(directory).map_or_else(|_| path.clone(), |rest| Path::new(name).join(rest));
            let content = read_file(path).map_err(|error| Problem::new(format!("cannot read the file: {error}")));
            let content =
                content.and_then(|it| if *is_decrypted { self.decrypt(it, &extension(path)) } else { Ok(it) });
            scratch.write(relative(path), content.map_err(|problem| problem.at(place.display()))?)?;
        }
        let copy = |path: &Path| scratch.path().join(relative(path));
        for (path, target) in &needed.links {
            link(&copy(path), &copy(target)).map_err(unwritable)?;
        }
        kustomize::build(&copy(directory), name, &self.runner())
    }
}

/// The local files that a build reads. What is missing or malformed is left for kustomize to report.
#[derive(Default)]
struct Needed {
    /// By real path, with whether the file is to be decrypted.
    files: BTreeMap<PathBuf, bool>,
    /// The paths that lead through a link, each with its real path.
    links: BTreeMap<PathBuf, PathBuf>,
    searched: BTreeSet<PathBuf>,
}

impl Needed {
    fn add(&mut self, path: &Path, is_decrypted: bool, is_plugin: bool) {
        let Ok(real) = path.canonicalize() else { return };
        if real != normalize(path) {
            self.links.insert(normalize(path), real.clone());
        }
        if real.is_dir() {
            kustomize::FILE_NAMES.iter().for_each(|name| self.add(&real.join(name), true, true));
        } else if real.is_file() {
            *self.files.entry(real.clone()).or_default() |= is_decrypted;
            if let Some(directory) = path.parent().filter(|_| is_plugin && self.searched.insert(real.clone())) {
                let text = String::from_utf8_lossy(&read_file(&real).unwrap_or_default()).into_owned();
                for document in documents::parse(&text, "", &(Arc::new(drop) as Warn)).unwrap_or_default() {
                    self.search(&document.value, "", directory, document.value["kind"] == "ConfigMapGenerator");
                }
            }
        }
    }

    fn search(&mut self, value: &Value, field: &str, directory: &Path, is_config_map: bool) {
        let is_plugin = PLUGIN_FIELDS.contains(&field);
        if let Some(text) = value.as_str().filter(|_| is_plugin || PATH_FIELDS.contains(&field)) {
            let path = text.split_once('=').filter(|_| field == "files").map_or(text, |(_, path)| path);
            // A whole encrypted file in a ConfigMap is meant to be decrypted by the pod that mounts it.
            let is_decrypted = !(is_config_map && field == "files");
            // The `path` of a JSON patch starts with a slash, and is no file.
            if Path::new(path).is_relative() {
                self.add(&directory.join(path), is_decrypted, is_plugin);
            }
        }
        items(value).iter().for_each(|item| self.search(item, field, directory, is_config_map));
        for (key, child) in entries(value) {
            self.search(child, key, directory, is_config_map || key == "configMapGenerator");
        }
    }
}

fn relative(path: &Path) -> PathBuf {
    path.components().filter(|part| matches!(part, Component::Normal(_))).collect()
}

fn link(path: &Path, target: &Path) -> io::Result<()> {
    // An earlier link may lead to it already.
    if path.exists() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, path);
    #[cfg(not(unix))]
    std::fs::copy(target, path).map(drop)
}
