//! A chart's files as helm loads them, from a folder or an archive.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use serde_json::{Value, json};

use crate::format::decode::yaml;
use crate::format::encode::sha256;
use crate::problem::Problem;

/// helm's own limit on an unpacked chart.
const MAX_BYTES: u64 = 100 << 20;

/// By their paths inside the chart.
#[derive(Clone)]
pub struct Files(BTreeMap<String, Vec<u8>>);

impl Files {
    pub fn read(chart: &Path) -> Result<Self, Problem> {
        let read =
            if chart.is_dir() { Self::of_folder(chart) } else { std::fs::File::open(chart).and_then(Self::of_archive) };
        read.map_err(|error| Problem::new(format!("cannot read the chart: {error}")).code("unreadable-chart"))
    }

    pub fn of_archive(archive: impl Read) -> io::Result<Self> {
        let (mut files, mut room) = (BTreeMap::new(), MAX_BYTES);
        for entry in tar::Archive::new(flate2::read::GzDecoder::new(archive)).entries()? {
            let entry = entry?;
            let path = String::from_utf8_lossy(&entry.path_bytes()).replace('\\', "/");
            // The first folder is the chart's name.
            if let Some((_, name)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
                files.insert(name.to_owned(), read_within(entry, &mut room)?);
            }
        }
        Ok(Self(files))
    }

    fn of_folder(folder: &Path) -> io::Result<Self> {
        let rules = Rule::all_of(folder)?;
        let name = |path: &Path| path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into_owned();
        let walk = walkdir::WalkDir::new(folder).min_depth(1).follow_links(true).into_iter();
        let is_loaded =
            |it: &walkdir::DirEntry| !rules.iter().any(|rule| rule.ignores(&name(it.path()), it.file_type().is_dir()));
        let (mut files, mut room) = (BTreeMap::new(), MAX_BYTES);
        for entry in walk.filter_entry(is_loaded) {
            let entry = entry?;
            if entry.file_type().is_file() {
                files.insert(name(entry.path()), read_within(std::fs::File::open(entry.path())?, &mut room)?);
            }
        }
        Ok(Self(files))
    }

    pub fn get(&self, path: &str) -> Option<&[u8]> {
        self.0.get(path).map(Vec::as_slice)
    }

    pub fn insert(&mut self, path: String, content: Vec<u8>) {
        self.0.insert(path, content);
    }

    /// A file, or a folder with all that is in it.
    pub fn remove(&mut self, path: &Path) {
        self.0.retain(|it, _| !Path::new(it).starts_with(path));
    }

    /// A URL that a schema of it refers to, or one of its subcharts down to `depth`. helm knows JSON Schema's own.
    pub fn remote_schema(&self, depth: usize) -> Option<String> {
        let reference = regex::Regex::new(r##""\$ref"\s*:\s*"(https?://[^"#?]+)"##).expect("the literal is valid");
        self.0.iter().find_map(|(path, content)| {
            if depth > 0 && path.starts_with("charts/") && path.ends_with(".tgz") {
                return Self::of_archive(&content[..]).ok()?.remote_schema(depth - 1);
            }
            let text = str::from_utf8(content).ok().filter(|_| path.ends_with("values.schema.json"))?;
            reference.captures_iter(text).map(|it| it[1].to_owned()).find(|url| !url.contains("://json-schema.org/"))
        })
    }

    /// The archives and folders in `charts/` that helm loads, with their paths.
    pub fn subcharts(&self) -> impl Iterator<Item = (String, Self)> {
        let names = self.0.keys().filter_map(|path| path.strip_prefix("charts/")?.split('/').next());
        BTreeSet::from_iter(names.filter(|name| !name.starts_with(['.', '_']))).into_iter().filter_map(|name| {
            let path = format!("charts/{name}");
            let inside = |(file, content): (&String, &Vec<u8>)| {
                Some((file.strip_prefix(&path)?.strip_prefix('/')?.to_owned(), content.clone()))
            };
            let files = match self.get(&path) {
                Some(archive) => Self::of_archive(archive).ok().filter(|_| name.ends_with(".tgz"))?,
                None => Self(self.0.iter().filter_map(inside).collect()),
            };
            Some((path, files))
        })
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.0.keys()
    }

    /// `Chart.yaml`, or null if helm will have to say what is wrong with it.
    pub fn metadata(&self) -> Value {
        let text = String::from_utf8_lossy(self.0.get("Chart.yaml").map_or(&[], Vec::as_slice));
        let stream = yaml::parse(text.trim_start_matches('\u{feff}')).ok();
        stream.and_then(|it| it.documents.into_iter().next()).map(|it| it.value).unwrap_or_default()
    }

    /// Packing a subchart again, or building the lock again, changes bytes and no template.
    pub fn digest(&self) -> String {
        self.digest_within(8)
    }

    fn digest_within(&self, depth: usize) -> String {
        let digest = |(path, content): (&String, &Vec<u8>)| {
            let is_subchart = depth > 0 && path.starts_with("charts/") && path.ends_with(".tgz");
            let subchart = is_subchart.then(|| Self::of_archive(&content[..]).ok()).flatten();
            json!([path, subchart.map_or_else(|| sha256(content), |it| it.digest_within(depth - 1))])
        };
        sha256(Value::from_iter(self.0.iter().filter(|(path, _)| *path != "Chart.lock").map(digest)).to_string())
    }

    /// An archive of these and of `added`.
    pub fn pack(&self, added: &[(String, String)]) -> io::Result<Vec<u8>> {
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none()));
        let own = self.0.iter().map(|(path, content)| (path, &content[..]));
        for (path, content) in own.chain(added.iter().map(|(path, text)| (path, text.as_bytes()))) {
            let mut header = tar::Header::new_gnu();
            header.set_size(content.len() as u64);
            archive.append_data(&mut header, format!("chart/{path}"), content)?;
        }
        archive.into_inner()?.finish()
    }
}

fn read_within(file: impl Read, room: &mut u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    let length = file.take(*room + 1).read_to_end(&mut content)?;
    let too_large = || io::Error::other(format!("it is larger than helm's limit of {} MiB", MAX_BYTES >> 20));
    // An empty file takes room too, so that their number is bounded.
    *room = room.checked_sub(length as u64 + 512).ok_or_else(too_large)?;
    Ok(content)
}

/// A line of `.helmignore`.
struct Rule {
    pattern: GlobMatcher,
    is_negated: bool,
    is_for_folders: bool,
    /// It is matched against the whole path, and not against the last part.
    has_slash: bool,
}

/// Whether helm leaves out `path`, which is relative to the chart's folder.
pub fn is_ignored(folder: &Path, path: &Path) -> bool {
    let rules = Rule::all_of(folder).unwrap_or_default();
    let mut steps = path.ancestors().filter(|step| !step.as_os_str().is_empty());
    steps.any(|step| rules.iter().any(|rule| rule.ignores(&step.to_string_lossy(), folder.join(step).is_dir())))
}

impl Rule {
    fn all_of(folder: &Path) -> io::Result<Vec<Self>> {
        let rules = std::fs::read(folder.join(".helmignore")).unwrap_or_default();
        let rules = String::from_utf8_lossy(&rules).trim_start_matches('\u{feff}').to_owned() + "\ntemplates/.?*";
        rules.lines().filter_map(Self::parse).collect()
    }

    fn parse(line: &str) -> Option<io::Result<Self>> {
        let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let (is_negated, is_for_folders) = (line.starts_with('!'), line.ends_with('/'));
        let line = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let glob = line.trim_start_matches('/').replace('{', r"\{").replace('}', r"\}");
        let glob = GlobBuilder::new(&glob).literal_separator(true).build();
        let rule = |glob: globset::Glob| Self {
            pattern: glob.compile_matcher(),
            is_negated,
            is_for_folders,
            has_slash: line.contains('/'),
        };
        Some(glob.map(rule).map_err(|error| io::Error::other(format!(".helmignore: {error}"))))
    }

    /// For helm a negated line brings nothing back. It ignores all that it does not match.
    fn ignores(&self, path: &str, is_folder: bool) -> bool {
        let name = if self.has_slash { path } else { path.rsplit('/').next().unwrap_or(path) };
        self.is_negated != ((is_folder || !self.is_for_folders) && self.pattern.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_that_helm_would_fetch_is_found_in_a_subchart_too() {
        let chart = |path: &str, content: Vec<u8>| Files([(path.to_owned(), content)].into());
        let with = |url: &str| chart("values.schema.json", json!({"a": {"$ref": url}}).to_string().into());
        assert_eq!(["#/b", "http://json-schema.org/schema"].map(|url| with(url).remote_schema(1)), [None, None]);
        let outer = chart("charts/a.tgz", with("https://a.test/b#/c").pack(&[]).unwrap());
        assert_eq!(outer.remote_schema(1).as_deref(), Some("https://a.test/b"));
    }

    #[test]
    fn a_folder_and_its_archive_are_one_chart_whatever_helm_ignores() {
        let folder = tempfile::tempdir().unwrap();
        let all = "Chart.yaml a.bak docs/a.md files/docs templates/.swp templates/a.yaml files/top top";
        for path in all.split(' ').map(|path| folder.path().join(path)) {
            std::fs::create_dir_all(path.parent().unwrap()).and_then(|()| std::fs::write(path, "name: a")).unwrap();
        }
        std::fs::write(folder.path().join(".helmignore"), "\u{feff}*.bak\r\n# top\n\n docs/\n/top\n.helmignore")
            .unwrap();
        let files = Files::read(folder.path()).unwrap();
        assert_eq!(Vec::from_iter(files.paths()), ["Chart.yaml", "files/docs", "files/top", "templates/a.yaml"]);
        assert_eq!(Files::of_archive(&files.pack(&[]).unwrap()[..]).unwrap().digest(), files.digest());
        let other = files.pack(&[("values.yaml".to_owned(), String::new())]).unwrap();
        assert_ne!(Files::of_archive(&other[..]).unwrap().digest(), files.digest());
    }
}
