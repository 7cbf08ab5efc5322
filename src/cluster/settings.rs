//! kubectl's connection settings, resolved against the kubeconfig.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::HeaderValue;
use kube::Config;
use kube::client::{Body, ConfigExt};
use kube::config::{AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::config::{NamedAuthInfo, NamedCluster, NamedContext};
use serde_json::{Value, json};
use tower::{BoxError, Layer, ServiceExt};

use super::transport::describe;
use crate::problem::{Problem, some_of};

/// Stands in for kubectl's "no timeout", since no request may hang for ever.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(600);

/// Apart from `directory` and `in_cluster`, each field is the flag of the same name, and overrides the kubeconfig.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where relative paths start.
    pub directory: PathBuf,
    /// Use the cluster of the pod that this runs in, and read no kubeconfig.
    pub in_cluster: bool,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub as_user: Option<String>,
    pub as_group: Vec<String>,
    pub as_uid: Option<String>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub request_timeout: Duration,
    pub concurrency: u16,
    pub qps_limit: Option<f64>,
    pub state_namespace: Option<String>,
    pub expect_context: Option<String>,
    pub expect_server: Option<String>,
}

/// The cluster and the account that the settings stand for.
pub struct Resolved {
    pub context: Option<String>,
    /// Without credentials, so it may be printed and stored.
    pub server: String,
    pub(super) config: Config,
    cluster: Cluster,
    /// A name for the account.
    pub(super) user: String,
}

/// A context of the kubeconfig.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextEntry {
    pub name: String,
    /// Without credentials. It is empty if the context leads to no server.
    pub server: String,
}

impl Resolved {
    /// A kubeconfig with one context, by which another program reaches the same cluster as the same user.
    /// It holds credentials, and names files by their absolute paths.
    pub fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "deploy",
            "contexts": [{
                "name": "deploy",
                "context": {"cluster": "deploy", "user": "deploy", "namespace": self.config.default_namespace},
            }],
            "clusters": [{"name": "deploy", "cluster": self.cluster}],
            "users": [{"name": "deploy", "user": self.config.auth_info}],
        })
    }
}

/// Whether two addresses name one server. A missing scheme means `https`.
pub fn is_same_server(a: &str, b: &str) -> bool {
    let normal = |address: &str| {
        let address = without_credentials(address);
        let address = if address.contains("://") { address } else { format!("https://{address}") };
        url::Url::parse(&address).map_or(address, String::from)
    };
    normal(a) == normal(b)
}

/// A server's URL without its user, password, query and fragment.
pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + "://".len()));
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let port = authority.rsplit(['@', ']']).next().and_then(|host| host.split_once(':')).map(|(_, port)| port);
    // A slash in a password ends the authority early, and leaves the password's start in place of a port.
    let searched = if port.is_some_and(|port| port.parse::<u16>().is_err()) { rest } else { authority };
    let address = &rest[searched.rfind('@').map_or(0, |at| at + 1)..];
    format!("{scheme}{}", address.split(['?', '#']).next().unwrap_or_default().trim_end_matches('/'))
}

impl Settings {
    /// The default namespace of commands that read no kubeconfig.
    pub fn offline_namespace(&self) -> &str {
        given(&self.namespace).unwrap_or("default")
    }

    /// Another context of the same kubeconfig. Flags that name a server or an account are not for its cluster.
    pub fn for_context(&self, name: &str) -> Self {
        Self {
            directory: self.directory.clone(),
            kubeconfig: self.kubeconfig.clone(),
            context: Some(name.to_owned()),
            request_timeout: self.request_timeout,
            concurrency: self.concurrency,
            qps_limit: self.qps_limit,
            ..Self::default()
        }
    }

    /// The contexts of the merged kubeconfig.
    pub fn contexts(&self) -> Result<Vec<ContextEntry>, Problem> {
        let file = self.read_kubeconfig()?;
        let server_of = |context: &Context| {
            let cluster = file.clusters.iter().find(|it| it.name == context.cluster)?;
            cluster.cluster.as_ref()?.server.as_deref().map(without_credentials)
        };
        let entry = |it: &NamedContext| ContextEntry {
            name: it.name.clone(),
            server: it.context.as_ref().and_then(server_of).unwrap_or_default(),
        };
        Ok(file.contexts.iter().map(entry).collect())
    }

    /// The name of the one context that leads to `url`.
    pub fn context_for_server(&self, url: &str) -> Result<String, Problem> {
        let mut contexts = self.contexts()?;
        contexts.retain(|it| !it.server.is_empty());
        let matching: Vec<_> = contexts.iter().filter(|it| is_same_server(&it.server, url)).collect();
        let url = without_credentials(url);
        match matching[..] {
            [only] => Ok(only.name.clone()),
            [] => {
                let known = some_of(contexts.iter().map(|it| format!("{} ({})", it.name, it.server)));
                let hint =
                    if known.is_empty() { "set KUBECONFIG or pass --kubeconfig" } else { &format!("it has {known}") };
                Err(Problem::new(format!("the kubeconfig has no context for the server {url}")).hint(hint))
            }
            _ => Err(Problem::new(format!("the kubeconfig has several contexts for the server {url}"))
                .hint(format!("name one of {}", some_of(matching.iter().map(|it| &it.name))))),
        }
    }

    /// How long one request may take.
    pub fn request_limit(&self) -> Duration {
        if self.request_timeout.is_zero() { LONGEST_REQUEST } else { self.request_timeout }
    }

    /// The `Authorization` header that the API server gets, if it is a token that alone says who is asking.
    pub async fn bearer_token(&self) -> Result<Option<HeaderValue>, Problem> {
        let unusable = |error: BoxError| Problem::new(format!("the credentials are not usable: {}", describe(&*error)));
        let resolved = self.resolve().await?;
        self.check_expectations(&resolved)?;
        let config = resolved.config;
        let layer = config.auth_layer().map_err(|error| unusable(error.into()))?;
        let Some(layer) = layer.filter(|_| config.auth_info.impersonate.is_none()) else { return Ok(None) };
        // kube hands out the token of a file or a plugin only by putting it on a request.
        let read_header = tower::service_fn(|request: http::Request<Body>| async move {
            Ok::<_, BoxError>(http::Response::new(request.headers().get(http::header::AUTHORIZATION).cloned()))
        });
        let answer = layer.layer(read_header).oneshot(http::Request::new(Body::empty())).await.map_err(unusable)?;
        Ok(answer.into_body().filter(|header| header.as_bytes().starts_with(b"Bearer ")))
    }

    /// Reads the kubeconfig. No credential plugin runs yet.
    pub async fn resolve(&self) -> Result<Resolved, Problem> {
        let file = self.read_kubeconfig()?;
        let context_name = given(&self.context).or(given(&file.current_context)).map(str::to_owned);
        let context = match &context_name {
            Some(name) => find("context", name, file.contexts.iter().map(|it| (&it.name, &it.context)))?,
            None => Context::default(),
        };
        let mut cluster = match given(&self.cluster).or(Some(context.cluster.as_str()).filter(|it| !it.is_empty())) {
            Some(name) => find("cluster", name, file.clusters.iter().map(|it| (&it.name, &it.cluster)))?,
            None => Cluster::default(),
        };
        let user_name = given(&self.user).or(given(&context.user));
        let mut user = match user_name {
            Some(name) => find("user", name, file.auth_infos.iter().map(|it| (&it.name, &it.auth_info)))?,
            None => AuthInfo::default(),
        };
        self.override_cluster(&mut cluster);
        let mut config = if cluster.server.is_some() {
            self.override_user(&mut user);
            build(cluster.clone(), user, given(&context.namespace)).await?
        } else {
            let mut config =
                Config::incluster().map_err(|_| if self.in_cluster { not_in_a_pod() } else { no_cluster(&file) })?;
            cluster.certificate_authority = Some("/var/run/secrets/kubernetes.io/serviceaccount/ca.crt".to_owned());
            self.override_user(&mut config.auth_info);
            config
        };
        if let Some(namespace) = given(&self.namespace) {
            config.default_namespace = namespace.to_owned();
        }
        let user = given(&self.as_user).or(user_name).unwrap_or_default().to_owned();
        let server = without_credentials(&config.cluster_url.to_string());
        // A URL's credentials are never used, and an HTTP/2 server resets every request that has them.
        config.cluster_url = server.parse().map_err(|_| Problem::new("the server's URL is not valid"))?;
        cluster.server = Some(server.clone());
        Ok(Resolved { context: context_name, server, config, cluster, user })
    }

    fn read_kubeconfig(&self) -> Result<Kubeconfig, Problem> {
        if self.in_cluster {
            return Ok(Kubeconfig::default());
        }
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let paths: Vec<PathBuf> = match (&self.kubeconfig, listed) {
            (Some(path), _) => return read_file(&self.directory, path),
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => dirs::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        // As in kubectl, a listed file may be missing, and the first to set something wins.
        paths.iter().filter(|path| self.directory.join(path).exists()).try_fold(
            Kubeconfig::default(),
            |merged, path| {
                merged.merge(read_file(&self.directory, path)?).map_err(|error| Problem::new(error).at(path.display()))
            },
        )
    }

    fn locate(&self, file: &Option<String>) -> Option<String> {
        given(file).map(|file| self.directory.join(file).to_string_lossy().into_owned())
    }

    fn override_cluster(&self, cluster: &mut Cluster) {
        if let Some(server) = given(&self.server) {
            cluster.server = Some(if server.contains("://") { server.to_owned() } else { format!("https://{server}") });
        }
        if self.certificate_authority.is_some() {
            cluster.certificate_authority = self.locate(&self.certificate_authority);
            (cluster.certificate_authority_data, cluster.insecure_skip_tls_verify) = (None, None);
        }
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name.take());
        cluster.proxy_url = self.proxy_url.clone().or(cluster.proxy_url.take());
    }

    fn override_user(&self, user: &mut AuthInfo) {
        if let Some(token) = given(&self.token) {
            user.token = Some(token.into());
            (user.username, user.auth_provider) = (None, None);
        }
        if self.client_certificate.is_some() {
            (user.client_certificate, user.client_certificate_data) = (self.locate(&self.client_certificate), None);
        }
        if self.client_key.is_some() {
            (user.client_key, user.client_key_data) = (self.locate(&self.client_key), None);
        }
        user.impersonate = given(&self.as_user).map(str::to_owned).or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
    }

    pub(super) fn check_expectations(&self, resolved: &Resolved) -> Result<(), Problem> {
        let (context, server) = (resolved.context.as_deref(), resolved.server.as_str());
        let expected_server = self.expect_server.as_deref().map(without_credentials);
        for (noun, expected, found) in
            [("context", self.expect_context.as_deref(), context), ("server", expected_server.as_deref(), Some(server))]
        {
            if let Some(expected) = expected.filter(|expected| Some(*expected) != found) {
                let found = found.unwrap_or("not set");
                return Err(Problem::new(format!("the {noun} is {found}, and --expect-{noun} asks for {expected}")));
            }
        }
        Ok(())
    }
}

fn given(setting: &Option<String>) -> Option<&str> {
    setting.as_deref().filter(|text| !text.is_empty())
}

fn read_file(directory: &Path, path: &Path) -> Result<Kubeconfig, Problem> {
    let explain = |error| match error {
        KubeconfigError::ReadConfig(cause, _) => format!("cannot read the kubeconfig: {cause}"),
        // The parser's message quotes the file, which holds credentials.
        KubeconfigError::Parse(cause) => match cause.location() {
            Some(location) => format!("the kubeconfig is not valid near line {}", location.line()),
            None => "the kubeconfig is not valid".to_owned(),
        },
        other => other.to_string(),
    };
    Kubeconfig::read_from(directory.join(path)).map_err(|error| Problem::new(explain(error)).at(path.display()))
}

fn find<'a, T: Clone + Default + 'a>(
    noun: &str,
    name: &str,
    entries: impl Iterator<Item = (&'a String, &'a Option<T>)> + Clone,
) -> Result<T, Problem> {
    let found = entries.clone().find(|(other, _)| *other == name).map(|(_, entry)| entry.clone().unwrap_or_default());
    found.ok_or_else(|| {
        let problem = Problem::new(format!("the kubeconfig has no {noun} named {name:?}"));
        match some_of(entries.map(|(name, _)| name)) {
            names if names.is_empty() => problem,
            names => problem.hint(format!("it has {names}")),
        }
    })
}

fn not_in_a_pod() -> Problem {
    Problem::new("the pod's own cluster was asked for, but this is not a pod with a service account")
}

fn no_cluster(file: &Kubeconfig) -> Problem {
    if file.contexts.is_empty() {
        Problem::new("no kubeconfig was found: set KUBECONFIG or pass --kubeconfig")
    } else {
        Problem::new("the kubeconfig has no current context with a server: pass --context")
    }
}

async fn build(cluster: Cluster, user: AuthInfo, namespace: Option<&str>) -> Result<Config, Problem> {
    let name = || "chosen".to_owned();
    let context =
        Context { cluster: name(), user: Some(name()), namespace: namespace.map(str::to_owned), ..Context::default() };
    let chosen = Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster: Some(cluster), ..NamedCluster::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info: Some(user), ..NamedAuthInfo::default() }],
        contexts: vec![NamedContext { name: name(), context: Some(context), ..NamedContext::default() }],
        current_context: Some(name()),
        ..Kubeconfig::default()
    };
    let config = Config::from_custom_kubeconfig(chosen, &KubeConfigOptions::default()).await;
    config.map_err(|error| Problem::new(format!("the connection settings are not usable: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_compared_by_what_they_lead_to() {
        for same in ["a.test", "https://A.test:443/", "HTTPS://me:hunter22@a.test"] {
            assert!(is_same_server("https://a.test", same), "{same}");
        }
        for other in ["http://a.test", "a.test:6443", "https://a.test/k8s", "https://b.test", ""] {
            assert!(!is_same_server("https://a.test", other), "{other}");
        }
    }

    #[test]
    fn a_url_keeps_its_address_and_loses_its_credentials() {
        for (url, shown) in [
            ("https://a.test:6443/", "https://a.test:6443"),
            ("https://[::1]:6443/clusters/me@home", "https://[::1]:6443/clusters/me@home"),
            ("https://me:hunter22@a.test/k8s", "https://a.test/k8s"),
            ("https://hunter22@[::1]", "https://[::1]"),
            ("https://me:hunter@22@a.test:1", "https://a.test:1"),
            ("https://me:hunter/22@a.test", "https://a.test"),
            ("https://a.test/?token=hunter22#hunter22", "https://a.test"),
            ("me:hunter22@a.test", "a.test"),
        ] {
            assert_eq!(without_credentials(url), shown);
        }
    }
}
