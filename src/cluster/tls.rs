//! Whom a connection trusts, and which client certificate it shows.

use std::sync::Arc;

use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use kube::client::ConfigExt;
use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, InconsistentKeys, RootCertStore};

use super::credentials::Identity;
use super::kubeconfig::Cluster;
use super::{leaf_trust, transport};

#[derive(Clone)]
pub struct Tls {
    config: ClientConfig,
    server_name: Option<ServerName<'static>>,
}

impl Tls {
    /// Unless it `is_needed`, the system's authorities are not loaded, so a machine that has none can do without.
    pub fn new(cluster: &Cluster, is_needed: bool) -> Result<Self, String> {
        let authority = cluster.certificate_authority_data.or_file(&cluster.certificate_authority)?;
        // As in Go, what is not a certificate is passed over.
        let is_usable = |certificate: &CertificateDer| RootCertStore::empty().add(certificate.clone()).is_ok();
        let roots: Vec<_> =
            CertificateDer::pem_slice_iter(&authority).flatten().filter(is_usable).map(|it| it.to_vec()).collect();
        if roots.is_empty() && !authority.is_empty() {
            return Err("the certificate authority has no certificate in PEM".to_owned());
        }
        let mut settings = kube::Config::new(http::Uri::default());
        settings.accept_invalid_certs = cluster.insecure_skip_tls_verify;
        let trusts_the_system = is_needed && roots.is_empty() && !cluster.insecure_skip_tls_verify;
        settings.root_cert = (!trusts_the_system).then(|| roots.clone());
        let mut config = settings.rustls_client_config().map_err(|error| transport::describe(&error))?;
        leaf_trust::also_trust_as_leaves(&mut config, &roots);

        let name = Some(cluster.tls_server_name.clone()).filter(|name| !name.is_empty());
        let server_name = name.map(ServerName::try_from).transpose();
        Ok(Self { config, server_name: server_name.map_err(|_| "the TLS server name is not a host name")? })
    }

    pub fn into_config(self) -> ClientConfig {
        self.config
    }

    pub fn showing(&self, identity: Option<&Identity>) -> Result<Self, String> {
        let mut tls = self.clone();
        let Some(identity) = identity else { return Ok(tls) };
        tls.config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(certified_key(identity)?));
        // A resumed session would go on under the certificate before this one.
        tls.config.resumption = Resumption::default();
        Ok(tls)
    }

    /// Adds TLS to the sockets that `inner` opens to `https` addresses.
    pub fn around<C>(&self, inner: C, offers_http2: bool) -> HttpsConnector<C> {
        let mut builder = HttpsConnectorBuilder::new().with_tls_config(self.config.clone()).https_or_http();
        if let Some(name) = self.server_name.clone() {
            builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
        }
        let builder = builder.enable_http1();
        if offers_http2 { builder.enable_http2().wrap_connector(inner) } else { builder.wrap_connector(inner) }
    }
}

/// Fails unless a connection can show `identity`.
pub fn certified_key(identity: &Identity) -> Result<CertifiedKey, String> {
    let chain: Vec<_> = CertificateDer::pem_slice_iter(&identity.certificate).flatten().collect();
    if chain.is_empty() {
        return Err("the client certificate is not in PEM".to_owned());
    }
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| "the client key is not unencrypted PEM")?;
    let key = CryptoProvider::get_default().ok_or("TLS is not set up")?.key_provider.load_private_key(key);
    let key = key.map_err(|_| "the client key is not RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519")?;
    let certified = CertifiedKey::new(chain, key);
    // rustls cannot parse every certificate that the server takes, such as one of X.509 version 1.
    if certified.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err("the client key does not belong to the client certificate".to_owned());
    }
    Ok(certified)
}
