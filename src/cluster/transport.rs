//! The HTTP clients. kube supplies credentials; its own client has neither HTTP/2 nor TCP_NODELAY.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{AuthError, Body, ConfigExt};
use kube::{Client, Config};
use rustls::pki_types::ServerName;
use tower::{BoxError, ServiceBuilder};

use super::leaf_trust;
use crate::problem::Problem;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Finds a connection that died silently, which would otherwise swallow every retry.
const PING_INTERVAL: Duration = Duration::from_secs(10);

pub struct Transport {
    /// One HTTP/2 connection, where the server speaks it.
    pub shared: Client,
    /// A connection for each request. Watches would use up the shared one's streams, and renewals must not wait for one.
    pub unshared: Client,
    pub compress: bool,
}

impl Transport {
    pub fn new(mut config: Config) -> Result<Self, Problem> {
        config.default_retry = false;
        config.connect_timeout = Some(CONNECT_TIMEOUT);
        // kubectl ignores the newline that a token file usually ends with, and kube does not. A file without one is
        // left to kube, which reads it again as it rotates.
        let in_file = config.auth_info.token_file.as_ref().and_then(|file| std::fs::read_to_string(file).ok());
        if let Some(token) = in_file.filter(|token| token.trim() != token) {
            config.auth_info.token.get_or_insert_with(|| token.trim().into());
        }
        // On loopback, compression only costs time.
        let compress = !config.disable_compression && !matches!(config.cluster_url.host(), Some("127.0.0.1" | "[::1]"));
        if config.proxy_url.is_some() {
            let client = Client::try_from(config).map_err(unusable)?;
            return Ok(Self { shared: client.clone(), unshared: client, compress });
        }

        let auth = config.auth_layer().map_err(unusable)?;
        if auth.is_some() {
            // Otherwise kube runs the credential plugin again, to look for a client certificate.
            (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
        }
        let mut tls = config.rustls_client_config().map_err(unusable)?;
        if let Some(roots) = config.root_cert.as_deref().filter(|_| !config.accept_invalid_certs) {
            leaf_trust::also_trust_as_leaves(&mut tls, roots);
        }
        let server_name = config.tls_server_name.clone().map(ServerName::try_from).transpose();
        let server_name = server_name.map_err(|_| Problem::new("the TLS server name is not a host name"))?;

        let client = |multiplexed: bool| {
            let mut tcp = HttpConnector::new();
            tcp.enforce_http(false);
            tcp.set_nodelay(true);
            tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
            let mut https = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
            if let Some(name) = server_name.clone() {
                https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
            }
            let https = https.enable_http1();
            let connector =
                if multiplexed { https.enable_http2().wrap_connector(tcp) } else { https.wrap_connector(tcp) };
            let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
                .timer(TokioTimer::new())
                .http2_keep_alive_interval(PING_INTERVAL)
                .http2_keep_alive_timeout(PING_INTERVAL)
                .http2_initial_stream_window_size(4 << 20)
                .http2_initial_connection_window_size(32 << 20)
                .build::<_, Body>(connector);
            let service = ServiceBuilder::new()
                .layer(config.base_uri_layer())
                .option_layer(auth.as_ref())
                .layer(config.extra_headers_layer().map_err(unusable)?)
                .map_err(BoxError::from)
                .service(http);
            Ok::<_, Problem>(Client::new(service, &config.default_namespace))
        };
        Ok(Self { shared: client(true)?, unshared: client(false)?, compress })
    }
}

fn unusable(error: kube::Error) -> Problem {
    Problem::new(format!("the credentials or certificates are not usable: {}", describe(&error)))
}

/// The innermost cause, which is the one that says something.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    for cause in std::iter::successors(Some(error), |cause| cause.source()) {
        match cause.downcast_ref() {
            // kube's own message prints the plugin's environment and output, which may hold a token.
            Some(AuthError::AuthExecRun { out, .. }) => {
                let said = String::from_utf8_lossy(&out.stderr);
                return format!("the credential plugin failed ({}) {}", out.status, said.trim()).trim().to_owned();
            }
            Some(AuthError::AuthExecParse(_)) => return "the credential plugin printed no ExecCredential".to_owned(),
            Some(other) => return other.to_string(),
            None if cause.source().is_none() => return cause.to_string(),
            None => {}
        }
    }
    error.to_string()
}
