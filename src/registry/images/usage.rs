//! Which images the objects of a cluster name. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::mentions;
use super::verdict::{Reason, Rules, date};
use crate::object::{Object, entries, items, pod, secret, text};
use crate::registry::{Name, Version, is_digest, is_tag};

#[derive(Debug, Default)]
pub struct Usage {
    /// The paths of the repositories that the run is about, by their last part.
    chosen: BTreeMap<String, BTreeSet<String>>,
    /// By the path of a chosen repository, the versions in use and one use of each.
    repositories: BTreeMap<String, BTreeMap<Version, Reason>>,
    /// Every digest in use, whatever its repository.
    digests: BTreeMap<String, Reason>,
    /// The references that cannot be parsed, and one user of each.
    pub invalid: BTreeMap<String, String>,
}

/// An object that names images.
pub struct User<'a> {
    pub object: &'a Object,
    /// What to call it in a reason.
    pub title: &'a str,
    /// It comes from a revision.
    pub is_stored: bool,
}

impl User<'_> {
    fn reason(&self) -> Reason {
        if self.is_stored { Reason::InRevision(self.title.to_owned()) } else { Reason::InUse(self.title.to_owned()) }
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A mirror puts a prefix before the path, and either the reference or the repository may be the mirror's.
fn may_be_same(a: &str, b: &str) -> bool {
    a.rsplit('/').zip(b.rsplit('/')).all(|(a, b)| a == b)
}

/// The path of a name that may start with a host.
fn without_host(name: &str) -> &str {
    let is_host = |first: &str| first == "localhost" || first.contains(|c: char| ".:".contains(c) || c.is_uppercase());
    name.split_once('/').filter(|(first, _)| is_host(first)).map_or(name, |(_, path)| path)
}

impl Usage {
    pub fn of(repositories: impl IntoIterator<Item = String>) -> Self {
        let mut usage = Self::default();
        for path in repositories {
            usage.chosen.entry(last_part(&path).to_owned()).or_default().insert(path);
        }
        usage
    }

    pub fn of_tag(&self, repository: &str, tag: &str) -> Option<&Reason> {
        self.repositories.get(repository)?.get(&Version::Tag(tag.to_owned()))
    }

    pub fn of_digest(&self, repository: &str, digest: &str) -> Option<&Reason> {
        self.repositories.get(repository)?.get(&Version::Digest(digest.to_owned()))
    }

    pub fn of_digest_anywhere(&self, digest: &str) -> Option<&Reason> {
        self.digests.get(digest)
    }

    pub fn versions_in(&self, repository: &str) -> impl Iterator<Item = &Version> {
        self.repositories.get(repository).into_iter().flat_map(BTreeMap::keys)
    }

    pub fn digests_in(&self, repository: &str) -> impl Iterator<Item = &String> {
        self.versions_in(repository).filter_map(|it| if let Version::Digest(digest) = it { Some(digest) } else { None })
    }

    /// Some nodes report the digest of an image's configuration, which then stands for the image.
    pub fn extend_to_image(&mut self, config: &str, image: &str) {
        let Some(user) = self.digests.get(config).cloned() else { return };
        let paths = self.repositories.keys().filter(|path| self.of_digest(path, config).is_some());
        for path in paths.cloned().collect::<Vec<_>>() {
            self.insert(&path, Version::Digest(image.to_owned()), &user);
        }
    }

    /// What runs now is a better reason than what a rollback needs.
    pub fn insert(&mut self, repository: &str, version: Version, reason: &Reason) {
        let versions = self.repositories.entry(repository.to_owned()).or_default();
        let known = versions.entry(version.clone()).or_insert_with(|| reason.clone());
        if matches!((&*known, reason), (Reason::InRevision(_), Reason::InUse(_))) {
            known.clone_from(reason);
        }
        self.insert_anywhere(version, reason);
    }

    fn insert_anywhere(&mut self, version: Version, reason: &Reason) {
        if let Version::Digest(digest) = version {
            self.digests.entry(digest).or_insert_with(|| reason.clone());
        }
    }

    /// Notes a use in each chosen repository that `path` may mean. The empty path means any.
    fn note(&mut self, path: &str, version: Version, user: &User) {
        let meant: Vec<String> = match path {
            "" => self.chosen.values().flatten().cloned().collect(),
            _ => self
                .chosen
                .get(last_part(path))
                .into_iter()
                .flatten()
                .filter(|it| may_be_same(it, path))
                .cloned()
                .collect(),
        };
        meant.iter().for_each(|repository| self.insert(repository, version.clone(), &user.reason()));
        self.insert_anywhere(version, &user.reason());
    }

    pub fn add(&mut self, user: &User, rules: &Rules) {
        let object = user.object;
        // A terminating pod still runs, so only the phase tells.
        let has_finished = object.is("", "Pod") && pod::has_ended(object);
        if has_finished && rules.protects(date(&object["metadata"]["creationTimestamp"])).is_none() {
            return;
        }
        let mut repositories = BTreeSet::new();
        for spec in pod::specs(object) {
            let volumes = items(&spec["volumes"]).iter().map(|volume| &volume["image"]["reference"]);
            for image in pod::containers(spec).map(|container| &container["image"]).chain(volumes) {
                repositories.extend(self.add_image(text(image), user));
            }
        }
        if object.is("", "Pod") {
            self.add_running(repositories, user);
        }
        for source in openshift_sources(object) {
            self.add_source(source, user);
        }
        if user.is_stored {
            self.add_mentions(object, user);
            self.add_mentions(&secret::spellings(object).into(), user);
        } else {
            pod::specs(object).into_iter().for_each(|spec| self.add_mentions(spec, user));
        }
    }

    /// An operator starts pods from images that only a variable, an argument or a custom resource names.
    fn add_mentions(&mut self, value: &Value, user: &User) {
        let (matters, mut found) = (|path: &str| self.chosen.contains_key(last_part(path)), Vec::new());
        mentions::search(value, &matters, &mut |path, version| found.push((without_host(path).to_owned(), version)));
        found.into_iter().for_each(|(path, version)| self.note(&path, version, user));
    }

    /// Returns the reference's path.
    fn add_image(&mut self, reference: &str, user: &User) -> Option<String> {
        // A template leaves its image blank for a trigger or a webhook to fill in.
        let reference = reference.trim();
        if reference.is_empty() {
            return None;
        }
        let Ok(Name { repository, version }) = Name::parse(reference) else {
            self.reject(reference, user);
            return None;
        };
        // Only Docker Hub puts a bare name under `library/`. A node or OpenShift may look for it anywhere.
        let path = repository.strip_prefix("library/").filter(|_| !reference.contains('/')).unwrap_or(&repository);
        self.note(path, version, user);
        Some(path.to_owned())
    }

    /// The digests in a pod's status. A node reports one under any name that it has for the image, or under none, so
    /// each counts for all of the pod's repositories too.
    fn add_running(&mut self, repositories: BTreeSet<String>, user: &User) {
        let lists = ["initContainerStatuses", "containerStatuses", "ephemeralContainerStatuses"];
        for status in lists.into_iter().flat_map(|list| items(&user.object["status"][list])) {
            let volumes = items(&status["volumeMounts"]).iter().map(|it| &it["volumeStatus"]["image"]["imageRef"]);
            for id in volumes.chain([&status["imageID"]]).map(text) {
                let id = id.split_once("://").map_or(id, |(_, id)| id);
                let digest = id.rsplit_once('@').map_or(id, |(_, digest)| digest);
                if id.contains('@') {
                    self.add_image(id, user);
                }
                for repository in repositories.iter().filter(|_| is_digest(digest)) {
                    self.note(repository, Version::Digest(digest.to_owned()), user);
                }
            }
        }
    }

    fn add_source(&mut self, source: &Value, user: &User) {
        let name = text(&source["name"]);
        let parsed = match text(&source["kind"]) {
            _ if name.trim().is_empty() => return,
            "DockerImage" => return drop(self.add_image(name, user)),
            "ImageStreamImage" => name
                .split_once('@')
                .filter(|(_, digest)| is_digest(digest))
                .map(|(stream, digest)| (stream, Version::Digest(digest.to_owned()))),
            "ImageStreamTag" | "ImageStream" | "" => Some(name.split_once(':').unwrap_or((name, "latest")))
                .filter(|(_, tag)| is_tag(tag))
                .map(|(stream, tag)| (stream, Version::Tag(tag.to_owned()))),
            _ => None,
        };
        let namespace = source["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(user.object.namespace());
        match parsed.filter(|(stream, _)| !stream.is_empty() && !stream.contains(['/', '@', ':'])) {
            Some((stream, version)) => self.note(&format!("{namespace}/{stream}"), version, user),
            None => self.reject(name, user),
        }
    }

    fn reject(&mut self, reference: &str, user: &User) {
        self.invalid.entry(reference.to_owned()).or_insert_with(|| user.title.to_owned());
    }
}

/// The `from` references of builds, and of the triggers of a DeploymentConfig.
fn openshift_sources(object: &Object) -> Vec<&Value> {
    if !matches!(object.group(), "build.openshift.io" | "apps.openshift.io") {
        return Vec::new();
    }
    let spec = &object["spec"];
    let strategies = entries(&spec["strategy"]).map(|(_, strategy)| strategy);
    let triggers = items(&spec["triggers"]).iter().map(|trigger| &trigger["imageChangeParams"]);
    strategies.chain(items(&spec["source"]["images"])).chain(triggers).map(|holder| &holder["from"]).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    fn usage_of(image: &str, metadata: Value, status: Value) -> Usage {
        let spec = json!({"containers": [{"name": "main", "image": image}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status});
        let now = "2024-01-01T12:00:00Z".parse().unwrap();
        let rules = Rules { now, keep_younger_than: Duration::from_secs(3600), keep_revisions: 0 };
        let mut usage = Usage::of(["app", "library/app", "web/app", "team/app", "cache/team/app"].map(str::to_owned));
        usage.add(&User { object: &Object(pod), title: "it", is_stored: false }, &rules);
        usage
    }

    #[test]
    fn only_a_pod_that_is_both_finished_and_old_does_not_count() {
        let counts = |phase, time| {
            let created = format!("2024-01-01T{time}:00Z");
            let metadata = json!({"creationTimestamp": created, "deletionTimestamp": created});
            usage_of("a.test/app", metadata, json!({"phase": phase})).of_tag("app", "latest").is_some()
        };
        assert!(counts("Running", "01:00") && counts("Unknown", "01:00") && counts("Failed", "11:30"));
        assert!(!counts("Succeeded", "01:00") && !counts("Failed", "01:00"));
    }

    #[test]
    fn a_name_counts_for_every_repository_that_it_can_mean() {
        let repositories = |image| {
            let usage = usage_of(image, json!({}), json!({}));
            usage.repositories.into_keys().collect::<Vec<_>>()
        };
        assert_eq!(repositories("mirror.test/cache/team/app:1"), ["app", "cache/team/app", "team/app"]);
        assert_eq!(repositories("a.test/team/app:1"), ["app", "cache/team/app", "team/app"]);
        assert_eq!(repositories("mirror.test/other/team/app:1"), ["app", "team/app"]);
        assert_eq!(repositories("a.test/myteam/app:1"), ["app"]);
        assert_eq!(repositories("a.test/team/app/web:1"), [""; 0]);
        assert_eq!(repositories("a.test/team/myapp:1"), [""; 0]);
        assert_eq!(repositories("app:1").len(), 5);
    }

    #[test]
    fn a_running_digest_counts_however_the_node_spells_it() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for prefix in ["", "docker://", "docker-pullable://a.test/app@", "mirror.test/other/name@"] {
            let status = json!({"initContainerStatuses": [{"imageID": format!("{prefix}{digest}")}]});
            let usage = usage_of("a.test/app:v1", json!({}), status);
            assert!(usage.of_digest("app", &digest).is_some() && usage.invalid.is_empty(), "{prefix}");
        }
    }
}
