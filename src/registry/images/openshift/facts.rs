//! What is known of a cluster's Images, and how OpenShift's objects are read. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::object::schema::quantity;
use crate::object::{Object, items, text};
use crate::registry::images::usage::Usage;
use crate::registry::{Name, is_digest};

pub struct Facts {
    /// By digest.
    pub images: BTreeMap<String, Object>,
    /// By the name of an Image.
    digests: BTreeMap<String, String>,
    /// By namespace, the bytes that an image may have.
    pub size_limits: BTreeMap<String, u64>,
    pub usage: Usage,
}

impl Facts {
    pub fn new(images: Vec<Object>, limit_ranges: &[Object], mut usage: Usage) -> Self {
        images.iter().for_each(|it| usage.extend_to_image(text(&it["dockerImageMetadata"]["Id"]), &digest_of(it)));
        let mut size_limits = BTreeMap::new();
        for range in limit_ranges {
            let limits = items(&range["spec"]["limits"]).iter().filter(|limit| limit["type"] == "openshift.io/Image");
            for bytes in limits.filter_map(|limit| quantity::parse(&limit["max"]["storage"])?.whole()) {
                let lowest = size_limits.entry(range.namespace().to_owned()).or_insert(bytes);
                *lowest = bytes.min(*lowest);
            }
        }
        let digests = images.iter().map(|image| (image.name().to_owned(), digest_of(image))).collect();
        Self { images: images.into_iter().map(|it| (digest_of(&it), it)).collect(), digests, size_limits, usage }
    }

    /// The digest of an entry in a tag's history.
    pub fn digest<'a>(&'a self, entry: &'a Value) -> &'a str {
        let name = text(&entry["image"]);
        self.digests.get(name).map_or(name, String::as_str)
    }

    /// The digests in a stream's history and those that its spec asks for, each with the repository that it comes from.
    pub fn mentions<'a>(&'a self, stream: &'a Object) -> impl Iterator<Item = (&'a str, Option<String>)> {
        let history = items(&stream["status"]["tags"]).iter().flat_map(|tag| items(&tag["items"]));
        let asked = items(&stream["spec"]["tags"]).iter().map(|tag| &tag["from"]).filter_map(|from| {
            // A digest alone is one of this stream.
            let reference = text(&from["name"]);
            let (name, digest) = reference.rsplit_once('@').unwrap_or((stream.name(), reference));
            let digest = Some(digest).filter(|digest| is_digest(digest))?;
            let namespace = from["namespace"].as_str().filter(|it| !it.is_empty()).unwrap_or(stream.namespace());
            Some(match from["kind"] == "DockerImage" {
                true => (digest, Name::parse(name).ok().map(|name| name.repository)),
                false => (digest, Some(format!("{namespace}/{name}"))),
            })
        });
        history.map(|entry| (self.digest(entry), origin(entry))).chain(asked)
    }

    /// The digests that a manifest list holds.
    pub fn children(&self, digest: &str) -> impl Iterator<Item = &str> {
        let manifests = self.images.get(digest).map_or(&[][..], |image| items(&image["dockerImageManifests"]));
        manifests.iter().map(|manifest| text(&manifest["digest"]))
    }

    pub fn with_children<'a>(&'a self, digests: impl IntoIterator<Item = &'a str>) -> BTreeSet<&'a str> {
        let (mut found, mut queue) = (BTreeSet::new(), Vec::from_iter(digests));
        while let Some(digest) = queue.pop() {
            if found.insert(digest) {
                queue.extend(self.children(digest));
            }
        }
        found
    }

    /// The layers and configurations of these Images.
    pub fn blobs(&self, digests: &BTreeSet<&str>) -> BTreeSet<&str> {
        let images = digests.iter().filter_map(|digest| self.images.get_key_value(*digest));
        let blobs = images.flat_map(|(digest, image)| {
            let layers = items(&image["dockerImageLayers"]).iter().map(|layer| text(&layer["name"]));
            // A manifest list has no configuration, and gives its own digest here.
            layers.chain(Some(text(&image["dockerImageMetadata"]["Id"])).filter(|id| id != digest))
        });
        blobs.filter(|blob| is_digest(blob)).collect()
    }

    /// For a manifest list, that of its largest platform.
    pub fn size(&self, digest: &str) -> Option<u64> {
        let own = |digest: &str| self.images.get(digest)?["dockerImageMetadata"]["Size"].as_u64();
        self.with_children([digest]).into_iter().filter_map(own).max()
    }
}

/// A stream's path in the cluster's registry.
pub fn repository(stream: &Object) -> String {
    format!("{}/{}", stream.namespace(), stream.name())
}

/// Every repository that pods may pull a stream's images from.
pub fn paths(stream: &Object) -> impl Iterator<Item = String> {
    let history = items(&stream["status"]["tags"]).iter().flat_map(|tag| items(&tag["items"]));
    history.filter_map(origin).chain([repository(stream)])
}

/// The repository that an Image, or an entry of a tag's history, was pushed to or imported from.
pub fn origin(holder: &Value) -> Option<String> {
    Name::parse(text(&holder["dockerImageReference"])).ok().map(|name| name.repository)
}

/// OpenShift names an Image by its digest. Where the kind is a CRD, a name can hold no colon.
fn digest_of(image: &Object) -> String {
    let pulled = text(&image["dockerImageReference"]).rsplit('@').next().unwrap_or_default();
    let spellings = [image.name().replacen(['-', '.'], ":", 1), pulled.to_owned()];
    spellings.into_iter().find(|it| is_digest(it)).unwrap_or_else(|| image.name().to_owned())
}
