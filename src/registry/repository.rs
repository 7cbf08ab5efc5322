//! Reads one repository. oci-client fetches manifests and blobs, and checks them against their digests.

use std::collections::BTreeSet;

use futures::TryStreamExt;
use jiff::Timestamp;
use oci_client::client::{Certificate, CertificateEncoding, ClientConfig, ClientProtocol};
use oci_client::errors::OciDistributionError;
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference};
use serde_json::Value;

use super::{Error, Http, Login, Manifest, Session, Version, describe, is_digest, log_in, patiently};

/// Given fewer, a registry hides a manifest or converts it, which changes its digest.
const MEDIA_TYPES: [&str; 6] = [
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.oci.artifact.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.v1+prettyjws",
];
const MAX_CONFIG_BYTES: usize = 8 << 20;

pub struct Repository<'a> {
    pub name: &'a str,
    http: &'a Http,
    session: Session,
}

impl<'a> Repository<'a> {
    pub fn new(http: &'a Http, name: &'a str) -> Result<Self, Error> {
        let endpoint = &http.endpoint;
        let certificate = |data| Certificate { encoding: CertificateEncoding::Pem, data };
        let config = ClientConfig {
            protocol: if endpoint.is_plain() { ClientProtocol::Http } else { ClientProtocol::Https },
            extra_root_certificates: endpoint.authority.clone().map(certificate).into_iter().collect(),
            ..ClientConfig::default()
        };
        let client = Client::try_from(config).map_err(|error| describe(&error, endpoint.host()))?;
        let auth = match &http.login {
            Login::Docker(auth) => auth.clone(),
            Login::Cluster(_) => RegistryAuth::Anonymous,
        };
        Ok(Self { name, http, session: Session { client, auth } })
    }

    /// Also logs in, once for all the reads that follow.
    pub async fn tags(&self) -> Result<BTreeSet<String>, Error> {
        let tags = self.http.tags(self.name).await?;
        let reference = self.reference(&Version::Tag("latest".to_owned()));
        self.ask(async || log_in(&self.session, &reference).await).await?;
        Ok(tags)
    }

    /// With its digest. `None` if the repository does not have it.
    pub async fn manifest(&self, version: &Version) -> Result<Option<(String, Manifest)>, Error> {
        let (Session { client, auth }, reference) = (&self.session, self.reference(version));
        let found = self.ask(async || client.pull_manifest_raw(&reference, auth, &MEDIA_TYPES).await).await?;
        let Some((bytes, digest)) = found else { return Ok(None) };
        let digest = if let Version::Digest(asked) = version { asked.clone() } else { digest };
        match Manifest::parse(&bytes).filter(|_| is_digest(&digest)) {
            Some(manifest) => Ok(Some((digest, manifest))),
            None => Err(Error::Request("the answer is not a manifest".to_owned())),
        }
    }

    /// When the image with this configuration says that it was built.
    pub async fn built(&self, config: &str) -> Result<Option<Timestamp>, Error> {
        let reference = self.reference(&Version::Digest(config.to_owned()));
        let pull = async || {
            let mut chunks = self.session.client.pull_blob_stream(&reference, config).await?;
            let mut bytes = Vec::new();
            while let Some(chunk) = chunks.try_next().await?.filter(|_| bytes.len() < MAX_CONFIG_BYTES) {
                bytes.extend(chunk);
            }
            Ok(bytes)
        };
        let config = self.ask(pull).await?.and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        Ok(config.and_then(|config| config["created"].as_str()?.parse().ok()))
    }

    async fn ask<T>(&self, request: impl AsyncFn() -> Result<T, OciDistributionError>) -> Result<Option<T>, Error> {
        let endpoint = &self.http.endpoint;
        let attempt = async || request().await.map_err(|error| describe(&error, endpoint.host()));
        match patiently(endpoint.timeout, attempt).await {
            Err(Error::NotFound(_)) => Ok(None),
            outcome => outcome.map(Some),
        }
    }

    fn reference(&self, version: &Version) -> Reference {
        let (host, name) = (self.http.endpoint.host().to_owned(), self.name.to_owned());
        match version.clone() {
            Version::Tag(tag) => Reference::with_tag(host, name, tag),
            Version::Digest(digest) => Reference::with_digest(host, name, digest),
        }
    }
}
