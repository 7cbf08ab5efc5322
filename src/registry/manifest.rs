//! What a manifest or an index says, in Docker's and OCI's formats alike.

use jiff::Timestamp;
use serde_json::Value;

use super::is_digest;
use crate::object::{items, text};

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// The digest of an image's configuration. An index has none, and nor has an artifact such as a chart.
    pub config: Option<String>,
    pub children: Vec<Child>,
    /// The manifest that this one signs or describes.
    pub subject: Option<String>,
    /// The bytes of its own configuration and layers.
    pub size: u64,
    /// The date in its annotations.
    pub annotated: Option<Timestamp>,
}

#[derive(Clone, Debug)]
pub struct Child {
    pub digest: String,
    /// It describes a sibling, and is not built for a platform.
    pub is_attestation: bool,
    /// That sibling, where BuildKit names it.
    pub subject: Option<String>,
}

impl Manifest {
    /// `None` if it is no manifest, or if it cannot be told what it refers to.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let document: Value = serde_json::from_slice(bytes).ok().filter(Value::is_object)?;
        let digest = |descriptor: &Value| descriptor["digest"].as_str().filter(|it| is_digest(it)).map(str::to_owned);
        let child = |entry: &Value| {
            let subject = entry["annotations"]["vnd.docker.reference.digest"].as_str().map(str::to_owned);
            Some(Child { digest: digest(entry)?, is_attestation: entry["platform"]["os"] == "unknown", subject })
        };
        let config = &document["config"];
        let is_image = matches!(
            text(&config["mediaType"]),
            "application/vnd.oci.image.config.v1+json" | "application/vnd.docker.container.image.v1+json"
        );
        let sizes = items(&document["layers"]).iter().chain([config]).filter_map(|blob| blob["size"].as_u64());
        Some(Self {
            config: digest(config).filter(|_| is_image),
            children: items(&document["manifests"]).iter().map(child).collect::<Option<_>>()?,
            subject: digest(&document["subject"]),
            size: sizes.fold(0, u64::saturating_add),
            annotated: text(&document["annotations"]["org.opencontainers.image.created"]).parse().ok(),
        })
    }
}
