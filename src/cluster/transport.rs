//! The HTTP clients, and the credentials that they send for as long as those are good.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, Uri, header};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::Client;
use kube::client::{AuthError, Body, ConfigExt};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tower::ServiceBuilder;
use url::Url;

use super::credentials::{Credential, Source};
use super::dial::Dialer;
use super::kubeconfig::User;
use super::tls::Tls;
use super::{Resolved, proxy};
use crate::problem::Problem;

/// Finds a connection that died silently, which would otherwise swallow every retry.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// A source that has failed, or has nothing better than before, is not asked again for this long. Otherwise each
/// waiting request would run the plugin.
const REST: Duration = Duration::from_secs(2);

pub struct Transport {
    pub compress: bool,
    route: Arc<Route>,
    latest: Arc<Mutex<Option<Latest>>>,
}

/// What stays the same when the credentials change.
struct Route {
    server: Uri,
    dialer: Dialer,
    headers: HeaderMap,
    source: Source,
}

/// The outcome of the last call to the source of credentials.
struct Latest {
    login: Result<Arc<Login>, String>,
    at: Instant,
    is_unchanged: bool,
}

/// One set of credentials, and the clients that show its certificate.
pub struct Login {
    credential: Credential,
    /// One HTTP/2 connection, where the server speaks it.
    shared: Client,
    /// A connection for each request. Watches would use up the shared one's streams, and renewals must not wait for one.
    unshared: Client,
}

impl Login {
    pub async fn send(&self, mut request: Request<Body>, is_shared: bool) -> Result<Response<Body>, kube::Error> {
        request.headers_mut().extend(self.credential.authorization.clone().map(|it| (header::AUTHORIZATION, it)));
        if is_shared { &self.shared } else { &self.unshared }.send(request).await
    }

    fn is_like(&self, other: &Self) -> bool {
        self.credential.is_like(&other.credential)
    }
}

impl Transport {
    pub fn new(resolved: &Resolved) -> Result<Self, Problem> {
        let route = Route::new(resolved);
        let route = route.map_err(|fault| Problem::new(format!("the connection settings are not usable: {fault}")))?;
        // On loopback, compression only costs time.
        let is_near = route.dialer.proxy.is_none() && matches!(route.server.host(), Some("127.0.0.1" | "[::1]"));
        let compress = !resolved.cluster.disable_compression && !is_near;
        Ok(Self { compress, route: Arc::new(route), latest: Arc::default() })
    }

    /// The credentials to send now.
    pub async fn login(&self) -> Result<Arc<Login>, String> {
        self.login_despite(None).await
    }

    /// Gets credentials in place of those that the server has refused. Returns whether they differ.
    pub async fn replace(&self, refused: &Arc<Login>) -> bool {
        // A failure to get any is told by the next attempt.
        self.login_despite(Some(refused)).await.map_or(true, |login| !login.is_like(refused))
    }

    async fn login_despite(&self, refused: Option<&Arc<Login>>) -> Result<Arc<Login>, String> {
        let mut latest = self.latest.clone().lock_owned().await;
        if let Some(Latest { login, at, is_unchanged }) = &*latest {
            let is_resting = at.elapsed() < REST;
            let stands = match login {
                Ok(login) if refused.is_some_and(|it| Arc::ptr_eq(it, login)) => is_resting && *is_unchanged,
                Ok(login) => is_resting || login.credential.is_current(),
                Err(_) => is_resting,
            };
            if stands {
                return login.clone();
            }
        }
        let (route, refused) = (self.route.clone(), refused.map(|it| it.credential.clone()));
        // In a task of its own, a login goes on when the request that began it is given up.
        let task = tokio::spawn(async move {
            let before = latest.take().and_then(|latest| latest.login.ok());
            let login = route.renew(before.as_deref(), refused.as_ref()).await;
            let is_unchanged = login.as_ref().ok().zip(before).is_some_and(|(now, before)| now.is_like(&before));
            latest.insert(Latest { login: login.map(Arc::new), at: Instant::now(), is_unchanged }).login.clone()
        });
        task.await.map_err(|error| error.to_string())?
    }
}

impl Route {
    fn new(resolved: &Resolved) -> Result<Self, String> {
        let (cluster, server) = (&resolved.cluster, resolved.url.clone());
        let proxy = match cluster.proxy_url.as_str() {
            "" => proxy::from_environment(&Url::parse(&cluster.server).map_err(|error| error.to_string())?)?,
            address => Some(proxy::parse(address, "proxy-url")?),
        };
        let needs_tls = [server.scheme_str(), proxy.as_ref().map(Url::scheme)].contains(&Some("https"));
        let dialer = Dialer { proxy, tls: Tls::new(cluster, needs_tls)? };
        let mut headers = impersonation(&resolved.account).ok_or("a name to impersonate has a control character")?;
        let for_proxy = dialer.proxy_authorization().filter(|_| dialer.forwards(&server));
        headers.extend(for_proxy.map(|value| (header::PROXY_AUTHORIZATION, value)));
        let source = if resolved.is_encrypted() { Source::of(resolved) } else { Source::default() };
        Ok(Self { server, dialer, headers, source })
    }

    /// Files can be caught in mid-rotation, so the credentials from `before` stay until they expire or are refused.
    async fn renew(&self, before: Option<&Login>, refused: Option<&Credential>) -> Result<Login, String> {
        self.source.fetch(refused).await.and_then(|it| self.login(it, before)).or_else(|fault| {
            let kept = before.filter(|_| refused.is_none()).and_then(|it| it.credential.prolonged());
            self.login(kept.ok_or(fault)?, before)
        })
    }

    /// A new token goes over the connections that are open, and a new certificate needs its own.
    fn login(&self, credential: Credential, before: Option<&Login>) -> Result<Login, String> {
        if let Some(before) = before.filter(|before| before.credential.identity == credential.identity) {
            return Ok(Login { credential, shared: before.shared.clone(), unshared: before.unshared.clone() });
        }
        let dialer = Dialer { tls: self.dialer.tls.showing(credential.identity.as_ref())?, ..self.dialer.clone() };
        Ok(Login { credential, shared: self.client(&dialer, true), unshared: self.client(&dialer, false) })
    }

    /// kube's own client has neither HTTP/2 nor TCP_NODELAY.
    fn client(&self, dialer: &Dialer, is_multiplexed: bool) -> Client {
        let (owned, headers) = (dialer.clone(), self.headers.clone());
        let sockets = tower::service_fn(move |server| owned.clone().dial(server).boxed());
        let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_INTERVAL)
            .http2_initial_stream_window_size(4 << 20)
            .http2_initial_connection_window_size(32 << 20)
            .build::<_, Body>(dialer.tls.around(sockets, is_multiplexed));
        let service = ServiceBuilder::new()
            .layer(kube::Config::new(self.server.clone()).base_uri_layer())
            .map_request(move |mut request: Request<Body>| {
                request.headers_mut().extend(headers.clone());
                request
            })
            .service(http);
        Client::new(service, "")
    }
}

fn impersonation(user: &User) -> Option<HeaderMap> {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    let single = [("user", &user.as_user), ("uid", &user.as_uid)].into_iter().filter(|(_, value)| !value.is_empty());
    let plain = single.chain(user.as_groups.iter().map(|group| ("group", group))).map(|(key, it)| (key.to_owned(), it));
    let extra = user.as_user_extra.iter().flat_map(|(key, values)| {
        values.iter().map(move |value| (format!("extra-{}", utf8_percent_encode(key, ESCAPED)), value))
    });
    let mut headers = HeaderMap::new();
    for (key, value) in plain.chain(extra) {
        let name = HeaderName::try_from(format!("impersonate-{key}")).ok()?;
        headers.try_append(name, HeaderValue::from_bytes(value.as_bytes()).ok()?).ok()?;
    }
    Some(headers)
}

/// The innermost cause, which is the one that says something.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    for cause in std::iter::successors(Some(error), |cause| cause.source()) {
        match cause.downcast_ref() {
            // kube's own message prints the command's environment and output, which may hold a token.
            Some(AuthError::AuthExecRun { out, .. }) => return format!("the auth provider failed ({})", out.status),
            Some(other) => return other.to_string(),
            None if cause.source().is_none() => return cause.to_string(),
            None => {}
        }
    }
    error.to_string()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Settings;
    use crate::cluster::kubeconfig::Kubeconfig;

    #[tokio::test]
    async fn a_certificate_in_mid_rotation_leaves_the_last_one_in_use_until_a_401() {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with by default")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (folder, some) = (tempfile::tempdir().unwrap(), |text: &str| Some(text.to_owned()));
        let write = |name, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        let pair = rcgen::generate_simple_self_signed(["holder".to_owned()]).unwrap();
        write("crt", pair.cert.pem());
        write("key", pair.signing_key.serialize_pem());
        let settings = Settings {
            directory: folder.path().to_owned(),
            server: some("127.0.0.1:1"),
            certificate_authority: some("crt"),
            client_certificate: some("crt"),
            client_key: some("key"),
            ..Settings::default()
        };
        let route = Route::new(&settings.select(&Kubeconfig::default(), None).unwrap()).unwrap();
        let first = route.renew(None, None).await.unwrap();
        write("key", rcgen::KeyPair::generate().unwrap().serialize_pem());
        assert!(route.renew(Some(&first), None).await.unwrap().is_like(&first));
        let fault = route.renew(Some(&first), Some(&first.credential)).await.err().unwrap();
        assert!(fault.contains("does not belong"), "{fault}");
    }
}
