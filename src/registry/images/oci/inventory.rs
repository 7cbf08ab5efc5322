//! What a repository holds: its tagged manifests, and all that they refer to.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use crate::problem::{Problem, Result};
use crate::registry::images::usage::Usage;
use crate::registry::{Manifest, Repository, Version, is_digest};

/// Bounds the chain of indexes and subjects that is followed.
const MAX_DEPTH: usize = 16;

#[derive(Debug, Default)]
pub struct Inventory {
    pub repository: String,
    /// By digest.
    pub nodes: BTreeMap<String, Node>,
    /// Tags that the registry lists, and then does not serve.
    pub dangling: BTreeSet<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub digest: String,
    pub manifest: Manifest,
    pub tags: Vec<String>,
    /// The date in its configuration.
    pub built: Option<Timestamp>,
}

impl Node {
    /// The digests that it signs or describes.
    pub fn subjects(&self) -> impl Iterator<Item = String> {
        self.tags.iter().filter_map(|tag| self.subject_in(tag)).chain(self.manifest.subject.clone())
    }

    pub fn children(&self) -> impl Iterator<Item = &String> {
        self.manifest.children.iter().map(|child| &child.digest)
    }

    /// Whether somebody named it, which makes it an image in its own right.
    pub fn is_named(&self) -> bool {
        self.tags.iter().any(|tag| self.subject_in(tag).is_none())
    }

    /// cosign tags what it attaches `sha256-HEX.sig`, `.att` or `.sbom`, and OCI tags a list of referrers `sha256-HEX`.
    /// Mirrors tag an image with its own digest.
    fn subject_in(&self, tag: &str) -> Option<String> {
        Some(tag.split('.').next()?.replacen('-', ":", 1)).filter(|digest| is_digest(digest) && *digest != self.digest)
    }
}

pub struct Reader<'a> {
    repository: Repository<'a>,
    concurrency: usize,
    /// By the digest of the configuration, which never changes.
    dates: BTreeMap<String, Option<Timestamp>>,
}

impl<'a> Reader<'a> {
    pub fn new(repository: Repository<'a>, concurrency: usize) -> Self {
        Self { repository, concurrency, dates: BTreeMap::new() }
    }

    pub async fn tagged(&mut self) -> Result<Inventory> {
        let name = self.repository.name;
        let tags =
            self.repository.tags().await.map_err(|error| error.during(format!("cannot list the tags of {name}")))?;
        let mut inventory = Inventory { repository: name.to_owned(), dangling: tags.clone(), ..Inventory::default() };
        self.follow(&mut inventory, tags.into_iter().map(Version::Tag).collect()).await?;
        Ok(inventory)
    }

    /// Adds what is in use and has not been seen. An index that has lost its tag may still need children that have one,
    /// and a list of tags may be cut short.
    pub async fn add_used(&mut self, inventory: &mut Inventory, usage: &Usage) -> Result<()> {
        let tags: BTreeSet<&String> = inventory.nodes.values().flat_map(|node| &node.tags).collect();
        let is_unseen = |version: &&Version| match version {
            Version::Tag(tag) => !tags.contains(tag),
            Version::Digest(digest) => !inventory.nodes.contains_key(digest),
        };
        let unseen = usage.versions_in(&inventory.repository).filter(is_unseen).cloned().collect();
        self.follow(inventory, unseen).await?;
        let name = &inventory.repository;
        match inventory.dangling.iter().find_map(|tag| Some((tag, usage.of_tag(name, tag)?))) {
            Some((tag, reason)) => Err(Problem::new(format!("{name} lists the tag {tag}, and does not serve it"))
                .code("usage-unknown")
                .detail(format!("So it is not known which image is {reason}."))
                .hint("push the tag again, or delete it")
                .into()),
            None => Ok(()),
        }
    }

    async fn follow(&mut self, inventory: &mut Inventory, mut wanted: BTreeSet<Version>) -> Result<()> {
        for _ in 0..MAX_DEPTH {
            let mut referred = Vec::new();
            for (version, digest, manifest) in self.fetch(wanted).await? {
                let node = inventory.nodes.entry(digest.clone()).or_insert_with(|| Node {
                    digest,
                    manifest,
                    ..Node::default()
                });
                if let Version::Tag(tag) = version {
                    inventory.dangling.remove(&tag);
                    node.tags.push(tag);
                }
                referred.extend(node.children().cloned().chain(node.subjects()));
            }
            wanted = referred.into_iter().filter(|it| !inventory.nodes.contains_key(it)).map(Version::Digest).collect();
            if wanted.is_empty() {
                return self.date(inventory).await;
            }
        }
        Err(Problem::new(format!("the manifests of {} nest more than {MAX_DEPTH} deep", inventory.repository)).into())
    }

    async fn fetch(&self, wanted: BTreeSet<Version>) -> Result<Vec<(Version, String, Manifest)>, Problem> {
        let fetch_one = async |version: Version| match self.repository.manifest(&version).await {
            Ok(found) => Ok(found.map(|(digest, manifest)| (version, digest, manifest))),
            Err(error) => {
                let (Version::Tag(which) | Version::Digest(which)) = version;
                Err(error.during(format!("cannot read the manifest {which} of {}", self.repository.name)))
            }
        };
        let found: Vec<_> = stream::iter(wanted).map(fetch_one).buffered(self.concurrency).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    async fn date(&mut self, inventory: &mut Inventory) -> Result<()> {
        let configs = inventory.nodes.values().filter_map(|node| node.manifest.config.clone());
        let unread: BTreeSet<String> = configs.filter(|config| !self.dates.contains_key(config)).collect();
        let repository = &self.repository;
        let read = async |config: String| match repository.built(&config).await {
            Ok(date) => Ok((config, date)),
            Err(error) => Err(error.during(format!("cannot read the configuration {config} of {}", repository.name))),
        };
        let dates: Vec<_> = stream::iter(unread).map(read).buffered(self.concurrency).try_collect().await?;
        self.dates.extend(dates);
        for node in inventory.nodes.values_mut() {
            node.built = node.manifest.config.as_ref().and_then(|config| *self.dates.get(config)?);
        }
        Ok(())
    }
}
