//! Which images the objects of a cluster name. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::verdict::{Rules, date};
use crate::object::{Object, entries, items, pod, text};
use crate::registry::{Name, Version, is_digest, is_tag};

#[derive(Debug, Default)]
pub struct Usage {
    /// By repository path, the versions in use and one user of each.
    repositories: BTreeMap<String, BTreeMap<Version, String>>,
    /// Every digest in use, whatever its repository.
    digests: BTreeMap<String, String>,
    /// The references that cannot be parsed, and one user of each.
    pub invalid: BTreeMap<String, String>,
}

/// An object that names images.
pub struct User<'a> {
    pub object: &'a Object,
    /// What to call it in a reason.
    pub title: &'a str,
    /// OpenShift can resolve a bare name to an ImageStream of the object's namespace.
    pub is_on_openshift: bool,
}

impl Usage {
    pub fn of_tag(&self, repository: &str, tag: &str) -> Option<&String> {
        self.repositories.get(repository)?.get(&Version::Tag(tag.to_owned()))
    }

    pub fn of_digest(&self, repository: &str, digest: &str) -> Option<&String> {
        self.repositories.get(repository)?.get(&Version::Digest(digest.to_owned()))
    }

    pub fn of_digest_anywhere(&self, digest: &str) -> Option<&String> {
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

    pub fn insert(&mut self, repository: &str, version: Version, user: &str) {
        if let Version::Digest(digest) = &version {
            self.digests.entry(digest.clone()).or_insert_with(|| user.to_owned());
        }
        self.repositories.entry(repository.to_owned()).or_default().entry(version).or_insert_with(|| user.to_owned());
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
    }

    /// Returns the repositories that the reference may mean.
    fn add_image(&mut self, reference: &str, user: &User) -> Vec<String> {
        // A template leaves its image blank for a trigger or a webhook to fill in.
        let reference = reference.trim();
        if reference.is_empty() {
            return Vec::new();
        }
        let Ok(Name { repository, version }) = Name::parse(reference) else {
            self.reject(reference, user);
            return Vec::new();
        };
        // Only Docker Hub puts a bare name under `library/`. A node may be set to search another registry.
        let bare = repository.strip_prefix("library/").filter(|_| !reference.contains('/'));
        let local = bare.filter(|_| user.is_on_openshift).map(|name| format!("{}/{name}", user.object.namespace()));
        let repositories: Vec<_> =
            [bare.map(str::to_owned), local, Some(repository.clone())].into_iter().flatten().collect();
        repositories.iter().for_each(|repository| self.insert(repository, version.clone(), user.title));
        repositories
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
                let own = if id.contains('@') { self.add_image(id, user) } else { Vec::new() };
                for repository in repositories.iter().filter(|it| is_digest(digest) && !own.contains(it)) {
                    self.insert(repository, Version::Digest(digest.to_owned()), user.title);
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
            Some((stream, version)) => self.insert(&format!("{namespace}/{stream}"), version, user.title),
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

    fn usage_of(image: &str, metadata: Value, status: Value, is_on_openshift: bool) -> Usage {
        let spec = json!({"containers": [{"name": "main", "image": image}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec, "status": status});
        let now = "2024-01-01T12:00:00Z".parse().unwrap();
        let rules = Rules { now, keep_younger_than: Duration::from_secs(3600), keep_revisions: 0 };
        let mut usage = Usage::default();
        usage.add(&User { object: &Object(pod), title: "it", is_on_openshift }, &rules);
        usage
    }

    #[test]
    fn only_a_pod_that_is_both_finished_and_old_does_not_count() {
        let counts = |phase, time| {
            let created = format!("2024-01-01T{time}:00Z");
            let metadata = json!({"creationTimestamp": created, "deletionTimestamp": created});
            usage_of("a.test/app", metadata, json!({"phase": phase}), false).of_tag("app", "latest").is_some()
        };
        assert!(counts("Running", "01:00") && counts("Unknown", "01:00") && counts("Failed", "11:30"));
        assert!(!counts("Succeeded", "01:00") && !counts("Failed", "01:00"));
    }

    #[test]
    fn a_bare_name_counts_for_every_repository_that_it_can_mean() {
        let repositories = |is_on_openshift| {
            let usage = usage_of("app:v1", json!({"namespace": "web"}), json!({}), is_on_openshift);
            usage.repositories.into_keys().collect::<Vec<_>>()
        };
        assert_eq!(repositories(false), ["app", "library/app"]);
        assert_eq!(repositories(true), ["app", "library/app", "web/app"]);
    }

    #[test]
    fn a_running_digest_counts_however_the_node_spells_it() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for prefix in ["", "docker://", "docker-pullable://a.test/app@", "mirror.test/other/name@"] {
            let status = json!({"initContainerStatuses": [{"imageID": format!("{prefix}{digest}")}]});
            let usage = usage_of("a.test/app:v1", json!({}), status, false);
            assert!(usage.of_digest("app", &digest).is_some() && usage.invalid.is_empty(), "{prefix}");
        }
    }
}
