//! kubectl's connection flags, which every command takes.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, ValueHint};

use crate::cluster::{Memory, Settings};
use crate::project::options::{NamespaceName, Span};

#[derive(clap::Args)]
#[command(next_help_heading = "Connection")]
pub struct Connection {
    /// The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    kubeconfig: Option<OsString>,
    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig cluster to use
    #[arg(long, global = true, value_name = "NAME")]
    cluster: Option<String>,
    /// The kubeconfig user to use
    #[arg(long, global = true, value_name = "NAME")]
    user: Option<String>,
    /// The namespace for objects that name none
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<NamespaceName>,
    /// The address of the API server
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
    /// A bearer token to authenticate with
    #[arg(long, global = true)]
    token: Option<String>,
    /// A name for basic authentication
    #[arg(long, global = true, value_name = "NAME")]
    username: Option<String>,
    /// The password for basic authentication
    #[arg(long, global = true)]
    password: Option<String>,
    /// The user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    as_user: Option<String>,
    /// A group to impersonate (repeatable)
    #[arg(long, global = true, value_name = "GROUP")]
    as_group: Vec<String>,
    /// The UID to impersonate
    #[arg(long, global = true, value_name = "UID")]
    as_uid: Option<String>,
    /// The certificate of the authority that signed the server's
    #[arg(long, global = true, value_name = "FILE")]
    certificate_authority: Option<String>,
    /// A client certificate to authenticate with
    #[arg(long, global = true, value_name = "FILE")]
    client_certificate: Option<String>,
    /// The key of the client certificate
    #[arg(long, global = true, value_name = "FILE")]
    client_key: Option<String>,
    /// The name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME")]
    tls_server_name: Option<String>,
    /// The proxy to reach the server through
    #[arg(long, global = true, value_name = "URL")]
    proxy_url: Option<String>,
    /// Do not check the server's certificate
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", action = ArgAction::Set, hide_possible_values = true)]
    insecure_skip_tls_verify: Option<bool>,
    /// Do not ask the server to compress its answers
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "true", action = ArgAction::Set, hide_possible_values = true)]
    disable_compression: Option<bool>,
    /// How long one request may take; 0 means 10 minutes
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    request_timeout: Duration,
    /// How many requests may be in flight; fewer are while the server is throttling
    #[arg(long, global = true, value_name = "N", default_value_t = 64, value_parser = clap::value_parser!(u16).range(1..))]
    concurrency: u16,
    /// At most this many requests a second; negative means no limit
    #[arg(long, global = true, value_name = "N", allow_negative_numbers = true)]
    qps_limit: Option<f64>,
    /// Refuse to run in any other context
    #[arg(long, global = true, value_name = "NAME")]
    expect_context: Option<String>,
    /// Refuse to run against any other server
    #[arg(long, global = true, value_name = "URL")]
    expect_server: Option<String>,
}

impl From<Connection> for Settings {
    fn from(flags: Connection) -> Self {
        Self {
            directory: std::env::current_dir().unwrap_or_default(),
            in_cluster: false,
            shows_editors: false,
            memory: Memory::default(),
            kubeconfig: flags.kubeconfig.filter(|path| !path.is_empty()).map(PathBuf::from),
            context: flags.context,
            cluster: flags.cluster,
            user: flags.user,
            namespace: flags.namespace.map(|it| it.0),
            server: flags.server,
            token: flags.token,
            username: flags.username,
            password: flags.password,
            as_user: flags.as_user,
            as_group: flags.as_group,
            as_uid: flags.as_uid,
            certificate_authority: flags.certificate_authority,
            client_certificate: flags.client_certificate,
            client_key: flags.client_key,
            tls_server_name: flags.tls_server_name,
            proxy_url: flags.proxy_url,
            insecure_skip_tls_verify: flags.insecure_skip_tls_verify,
            disable_compression: flags.disable_compression,
            request_timeout: flags.request_timeout,
            concurrency: flags.concurrency,
            qps_limit: flags.qps_limit,
            state_namespace: None,
            expect_context: flags.expect_context,
            expect_server: flags.expect_server,
        }
    }
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    text.parse().map(|Span(duration)| duration)
}
