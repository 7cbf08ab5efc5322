//! kubectl's connection flags, and the kubeconfig files that they lead to.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

use http::HeaderValue;

use super::Memory;
use super::address::{is_same_server, with_scheme, without_credentials};
use super::credentials::Source;
use super::kubeconfig::{Context, Kubeconfig};
use super::resolve::{Pod, Resolved, given};
use crate::problem::{Problem, some_of};

/// Stands in for kubectl's "no timeout", since no request may hang for ever.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(600);

/// Apart from the first four, each field is the flag of the same name, and overrides the kubeconfig.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Where relative paths start.
    pub directory: PathBuf,
    /// Use the cluster of the pod that this runs in, and read no kubeconfig.
    pub in_cluster: bool,
    /// Clones share it, so they must keep `directory` and `kubeconfig` as they are.
    pub memory: Memory,
    /// Lists keep the `managedFields` of what has been edited by hand. It is for commands that write nothing.
    pub shows_editors: bool,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    pub namespace: Option<String>,
    pub server: Option<String>,
    pub token: Option<String>,
    pub username: Option<String>,
    pub password: Option<String>,
    pub as_user: Option<String>,
    pub as_group: Vec<String>,
    pub as_uid: Option<String>,
    pub certificate_authority: Option<String>,
    pub client_certificate: Option<String>,
    pub client_key: Option<String>,
    pub tls_server_name: Option<String>,
    pub proxy_url: Option<String>,
    pub insecure_skip_tls_verify: Option<bool>,
    pub disable_compression: Option<bool>,
    pub request_timeout: Duration,
    pub concurrency: u16,
    pub qps_limit: Option<f64>,
    pub state_namespace: Option<String>,
    pub expect_context: Option<String>,
    pub expect_server: Option<String>,
}

/// A context of the kubeconfig.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextEntry {
    pub name: String,
    /// Without credentials. It is empty if the context leads to no server.
    pub server: String,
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
            memory: self.memory.clone(),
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
        let Some(file) = self.merged_kubeconfig()? else { return Ok(Vec::new()) };
        let entry = |(name, context): (&String, &Context)| {
            let server = file.clusters.get(&context.cluster).map_or("", |cluster| &cluster.server);
            ContextEntry { name: name.clone(), server: with_scheme(&without_credentials(server), "http") }
        };
        Ok(file.contexts.iter().map(entry).collect())
    }

    /// Whether the kubeconfig has contexts, and neither it nor a flag chooses one of them or a server.
    pub fn chooses_no_cluster(&self) -> Result<bool, Problem> {
        let has_flag = [&self.context, &self.cluster, &self.server].into_iter().any(|flag| given(flag).is_some());
        let file = self.merged_kubeconfig()?.filter(|file| !has_flag && !file.contexts.is_empty());
        Ok(file.is_some_and(|file| !file.contexts.contains_key(&file.current_context)))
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
        let resolved = self.resolve().await?;
        self.check_expectations(&resolved)?;
        if !resolved.account.as_user.is_empty() {
            return Ok(None);
        }
        let credential = Source::of(&resolved).fetch(None).await;
        let credential =
            credential.map_err(|cause| Problem::new(format!("the credentials are not usable: {cause}")))?;
        Ok(credential.authorization.filter(|header| header.as_bytes().starts_with(b"Bearer ")))
    }

    /// Every call gives the same cluster and user, with a fresh ID token. No credential plugin runs yet.
    pub async fn resolve(&self) -> Result<Resolved, Problem> {
        let pod = Pod::around_this_process();
        let mut resolved = self.select(self.merged_kubeconfig()?.unwrap_or(&Kubeconfig::default()), pod.as_ref())?;
        if self.check_expectations(&resolved).is_ok() {
            // helm gets the ID token alone, so that has to be fresh before `Resolved::kubeconfig` is called.
            Box::pin(resolved.refresh_id_token()).await?;
        }
        Ok(resolved)
    }

    /// `None` for the pod's own cluster.
    fn merged_kubeconfig(&self) -> Result<Option<&Kubeconfig>, Problem> {
        if self.in_cluster {
            return Ok(None);
        }
        self.memory.kubeconfig.get_or_init(|| self.read_kubeconfig()).as_ref().map(Some).map_err(Clone::clone)
    }

    fn read_kubeconfig(&self) -> Result<Kubeconfig, Problem> {
        if let Some(path) = &self.kubeconfig {
            let missing = || Problem::new("cannot read the kubeconfig: there is no such file").at(path.display());
            return Kubeconfig::read(&self.directory, path)?.ok_or_else(missing);
        }
        let paths: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
            Some(list) => env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
            None => dirs::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        };
        paths.iter().try_fold(Kubeconfig::default(), |merged, path| {
            Ok(merged.followed_by(Kubeconfig::read(&self.directory, path)?.unwrap_or_default()))
        })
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
