//! Requests to a registry, each bounded in time and size.
//!
//! oci-client cannot delete or follow a paged tag list. It also follows redirects to plain HTTP, and does not answer a
//! challenge to a read.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use jiff::Timestamp;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use url::Url;

use super::credentials::RegistryAuth;
use super::{Endpoint, Error, credentials, root_cause};
use crate::object::text;

const MAX_ANSWER_BYTES: usize = 32 << 20;
/// A large blob gets a second more than the time limit for each of these.
const BYTES_PER_SECOND: usize = 100 << 10;
const MAX_REDIRECTS: usize = 5;
/// How long one request obeys `Retry-After`, in all.
const LONGEST_THROTTLE: Duration = Duration::from_secs(300);
/// Given fewer, a registry hides a manifest or converts it, which changes its digest.
const ACCEPTED: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.oci.artifact.manifest.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.v1+prettyjws, */*";

pub enum Login {
    /// Sent when the registry asks, to it or to its token service.
    Docker(RegistryAuth),
    /// The cluster's token. It goes to the registry alone, never to a host that the registry names.
    Cluster(HeaderValue),
}

impl Login {
    pub async fn docker(endpoint: &Endpoint) -> Result<Self, Error> {
        credentials::find(endpoint.host(), endpoint.timeout).await.map(Self::Docker)
    }
}

pub struct Http {
    pub(super) endpoint: Endpoint,
    login: Login,
    client: reqwest::Client,
    /// What answered the last challenge, for each method and repository.
    granted: Mutex<HashMap<(Method, String), HeaderValue>>,
    /// When the pause ends that the registry has asked for. It holds for every request.
    paused_until: Mutex<Instant>,
}

/// What a request has beside its address.
#[derive(Default)]
pub(super) struct Transfer {
    /// Of the answer, if that is known.
    pub size: usize,
    pub payload: Option<Payload>,
}

pub(super) struct Payload {
    pub media_type: &'static str,
    pub content: Bytes,
}

pub(super) struct Answer {
    pub status: StatusCode,
    pub body: Vec<u8>,
    headers: HeaderMap,
    /// The request's `Authorization`, which an error may echo.
    sent: Option<HeaderValue>,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn header(&self, name: impl header::AsHeaderName) -> impl Iterator<Item = &str> {
        self.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
    }

    /// The `code` or `message` of the registry's error.
    pub fn complaint(&self, field: &str) -> String {
        let said = text(&self.json()["errors"][0][field]).to_owned();
        let credential = self.sent.as_ref().and_then(|header| header.to_str().ok()?.split_once(' '));
        credential.map_or(said.clone(), |(_, credential)| said.replace(credential, "(hidden)"))
    }

    /// `Retry-After` is a number of seconds or a date, which is by the registry's clock.
    pub fn retry_after(&self) -> Option<Duration> {
        let date = |name| Some(jiff::fmt::rfc2822::parse(self.header(name).next()?).ok()?.timestamp());
        let seconds = self.header(header::RETRY_AFTER).next()?.parse::<u32>().map(i64::from).ok().or_else(|| {
            Some(date(header::RETRY_AFTER)?.as_second() - date(header::DATE).unwrap_or_else(Timestamp::now).as_second())
        });
        u64::try_from(seconds?).ok().filter(|seconds| *seconds > 0).map(Duration::from_secs)
    }

    /// A web server's own page means that the route is missing, and not the thing asked for.
    pub fn is_absence(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && (self.body.is_empty() || !self.complaint("code").is_empty())
    }
}

impl Http {
    pub fn new(endpoint: Endpoint, login: Login) -> Result<Self, Error> {
        let broken = |error: reqwest::Error| Error::Request(root_cause(&error));
        let authority = endpoint.authority.as_deref().map(reqwest::Certificate::from_pem_bundle).transpose();
        let client = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(concat!("deploy/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(authority.map_err(broken)?.unwrap_or_default());
        let (granted, paused_until) = (Mutex::default(), Mutex::new(Instant::now()));
        Ok(Self { client: client.build().map_err(broken)?, endpoint, login, granted, paused_until })
    }

    /// Checks that the registry answers and takes the login.
    pub async fn ping(&self) -> Result<(), Error> {
        self.patiently(async || self.check(self.send(Method::GET, &self.endpoint.at("/v2/"), "").await?))
            .await
            .map(drop)
    }

    /// Gives each attempt the time limit, and makes a few more after a failure that may pass.
    pub(super) async fn patiently<T>(&self, attempt: impl AsyncFn() -> Result<T, Error>) -> Result<T, Error> {
        self.patiently_with(0, attempt).await
    }

    /// The same for one that moves so many bytes.
    pub(super) async fn patiently_with<T>(
        &self,
        bytes: usize,
        attempt: impl AsyncFn() -> Result<T, Error>,
    ) -> Result<T, Error> {
        let limit = self.endpoint.timeout.saturating_add(Duration::from_secs((bytes / BYTES_PER_SECOND) as u64));
        let started = Instant::now();
        let mut pauses = [100, 400, 1500].map(Duration::from_millis).into_iter();
        loop {
            let paused_until = *self.paused_until.lock().await;
            if paused_until > Instant::now() {
                sleep_until(paused_until).await;
                continue;
            }
            match timeout(limit, attempt()).await.map_err(|_| Error::Timeout(limit))? {
                Err(Error::Throttled(_, pause)) if started.elapsed() + pause <= LONGEST_THROTTLE => {
                    let mut paused_until = self.paused_until.lock().await;
                    *paused_until = (*paused_until).max(Instant::now() + pause);
                }
                Err(Error::Passing(_)) if let Some(pause) = pauses.next() => {
                    sleep(pause.mul_f64(1.0 + fastrand::f64())).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub(super) async fn get(&self, url: &Url, repository: &str) -> Result<Answer, Error> {
        self.download(url, repository, &Transfer::default()).await
    }

    /// Follows redirects.
    pub(super) async fn download(&self, url: &Url, repository: &str, transfer: &Transfer) -> Result<Answer, Error> {
        self.follow(url.clone(), async |url: &Url| self.transfer(Method::GET, url, repository, transfer).await).await
    }

    async fn follow(&self, mut url: Url, ask: impl AsyncFn(&Url) -> Result<Answer, Error>) -> Result<Answer, Error> {
        for _ in 0..=MAX_REDIRECTS {
            let answer = ask(&url).await?;
            match self.redirection(&answer, &url)? {
                Some(next) => url = next,
                None => return Ok(answer),
            }
        }
        Err(Error::Request("the registry redirects without end".to_owned()))
    }

    fn redirection(&self, answer: &Answer, from: &Url) -> Result<Option<Url>, Error> {
        let location = answer.header(header::LOCATION).next().filter(|_| answer.status.is_redirection());
        let Some(location) = location else { return Ok(None) };
        let next = from.join(location).ok().filter(|next| self.endpoint.may_lead_to(next));
        next.map(Some)
            .ok_or_else(|| Error::Request("the registry redirects to an address that is not HTTPS".to_owned()))
    }

    pub(super) fn check(&self, answer: Answer) -> Result<Answer, Error> {
        let pause = answer.retry_after();
        let checked = match (answer.status.as_u16(), &self.login) {
            (200..300, _) => Ok(answer),
            (401 | 403, Login::Cluster(_)) => Err(Error::TokenRefused),
            // What the server says could echo the token, in any encoding.
            (code, Login::Cluster(_)) => Err(Error::of_status(code, format!("HTTP {code}"), self.endpoint.host())),
            (code, Login::Docker(_)) => {
                let cause = format!("HTTP {code} {}", answer.complaint("message"));
                Err(Error::of_status(code, cause.trim().to_owned(), self.endpoint.host()))
            }
        };
        checked.map_err(|error| error.retry_after(pause))
    }

    pub(super) async fn send(&self, method: Method, url: &Url, repository: &str) -> Result<Answer, Error> {
        self.transfer(method, url, repository, &Transfer::default()).await
    }

    /// Sends a request, and once more if it is challenged.
    pub(super) async fn transfer(
        &self,
        method: Method,
        url: &Url,
        repository: &str,
        transfer: &Transfer,
    ) -> Result<Answer, Error> {
        let auth = match &self.login {
            // A registry often names a storage service, which gets no credentials.
            _ if url.origin() != self.endpoint.url.origin() => return self.exchange(method, url, None, transfer).await,
            Login::Cluster(token) => return self.exchange(method, url, Some(token.clone()), transfer).await,
            Login::Docker(auth) => auth,
        };
        // What has started an upload serves for its content too, which is then sent only once.
        let key = (if method == Method::PUT { Method::POST } else { method.clone() }, repository.to_owned());
        let known = self.granted.lock().await.get(&key).cloned();
        let answer = self.exchange(method.clone(), url, known, transfer).await?;
        if answer.status != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        let Some(granted) = self.meet_challenge(&answer, auth).await? else { return Ok(answer) };
        self.granted.lock().await.insert(key, granted.clone());
        self.exchange(method, url, Some(granted), transfer).await
    }

    pub(super) async fn exchange(
        &self,
        method: Method,
        url: &Url,
        sent: Option<HeaderValue>,
        Transfer { size, payload }: &Transfer,
    ) -> Result<Answer, Error> {
        let failed = |error| Error::of_transport(&error, self.endpoint.host());
        let headers = sent.clone().map(|value| (header::AUTHORIZATION, value)).into_iter().collect();
        let mut request =
            self.client.request(method.clone(), url.clone()).headers(headers).header(header::ACCEPT, ACCEPTED);
        if let Some(Payload { media_type, content }) = payload {
            request = request.header(header::CONTENT_TYPE, *media_type).header(header::CONTENT_LENGTH, content.len());
            request = request.body(content.clone());
        }
        let mut response = request.send().await.map_err(failed)?;
        tracing::debug!("{method} {} {}", url.path(), response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES.max(*size) {
                return Err(Error::Request("the answer is too large".to_owned()));
            }
        }
        Ok(Answer { status: response.status(), headers: response.headers().clone(), body, sent })
    }
}
