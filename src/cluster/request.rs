//! Sends one request, with the retry policy and the bounds that every request has.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Response, header};
use http_body_util::{BodyExt, Limited};
use jiff::Timestamp;
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::settings::LONGEST_REQUEST;
use super::transport::Login;
use super::window::Slot;
use super::{Cluster, Error, transport};
use crate::object::{Resource, record, text};

const MAX_ANSWER_BYTES: usize = 2 << 30;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b':');
/// How long a write that is already out may take to finish once the run is stopped.
const GRACE: Duration = Duration::from_secs(5);
/// How often one request is sent again with new credentials. A plugin may have no end of tokens that are all refused.
const MAX_LOGINS: u32 = 2;
/// A throttled request is given up once the server has taken no request at all for this long.
const LONGEST_STALL: Duration = Duration::from_secs(120);
/// The longest that a throttled renewal obeys `Retry-After`, which can be longer than the lock lasts.
const RENEWAL_PAUSE: Duration = Duration::from_millis(200);

/// How long transient failures are retried.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Patience {
    /// For what the run can do without: a few seconds.
    Brief,
    /// Long enough for an API server to restart.
    #[default]
    Full,
}

impl Patience {
    fn is_spent(self, attempts: u32, elapsed: Duration) -> bool {
        match self {
            Self::Brief => attempts >= 9 || elapsed > Duration::from_secs(8),
            Self::Full => attempts >= 3 && elapsed > Duration::from_secs(45),
        }
    }
}

/// The pause after this many failed attempts. Jitter keeps concurrent requests from retrying in step.
pub fn backoff(attempts: u32) -> Duration {
    let ceiling = Duration::from_millis(10 << attempts.min(8));
    ceiling.mul_f64(0.5 + fastrand::f64() / 2.0)
}

pub(super) struct Request {
    pub method: Method,
    pub target: String,
    pub accept: &'static str,
    pub body: Option<(&'static str, Bytes)>,
    pub patience: Patience,
    /// Waits for the write fence, and is not sent once the run is stopped.
    pub fenced: bool,
    /// Does not queue behind other requests.
    pub urgent: bool,
}

impl Request {
    pub fn get(target: impl Into<String>) -> Self {
        let (target, patience) = (target.into(), Patience::Full);
        Self {
            method: Method::GET,
            target,
            accept: "application/json",
            body: None,
            patience,
            fenced: false,
            urgent: false,
        }
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.target.contains('?') { '&' } else { '?' };
            self.target = format!("{}{separator}{key}={}", self.target, utf8_percent_encode(value, ESCAPED));
        }
        self
    }
}

/// The path of an object, or of its collection if `name` is empty.
pub(super) fn path(resource: &Resource, namespace: &str, name: &str) -> String {
    let segment = |text| format!("/{}", utf8_percent_encode(text, ESCAPED));
    let mut path = String::from(if resource.group().is_empty() { "/api" } else { "/apis" });
    path.extend(resource.api_version.split('/').map(segment));
    if resource.namespaced && !namespace.is_empty() {
        path.extend(["namespaces", namespace].map(segment));
    }
    path.extend([resource.plural.as_str(), name].into_iter().filter(|part| !part.is_empty()).map(segment));
    path
}

pub(super) struct Answer {
    pub body: Bytes,
    pub headers: HeaderMap,
}

/// A failed attempt, and the least pause before the next, if another is worth making.
struct Setback(Error, Option<Duration>);

impl Cluster {
    pub(super) async fn send(&self, request: &Request) -> Result<Answer, Error> {
        let (window, started) = (&self.connection.window, Instant::now());
        // The time spent waiting for a turn, or on being throttled, does not use up the request's patience.
        let (mut failures, mut failing_for, mut rejections, mut logins) = (0, Duration::ZERO, 0, 0);
        loop {
            let (slot, login) = self.unless_fenced_off(request, self.turn(request)).await?;
            let sent = Instant::now();
            let outcome = match &login {
                Ok(login) => self.attempt(request, login).await,
                Err(cause) => Err(self.unreachable(cause.clone())),
            };
            let is_throttled = outcome.as_ref().is_err_and(|Setback(error, _)| error.is_throttling());
            match is_throttled {
                true => window.narrow(),
                false => window.note_admission(),
            }
            let was_alone = slot.is_some_and(|slot| slot.is_the_only_one);
            let Setback(error, pause) = match outcome {
                Ok(answer) => return Ok(answer),
                Err(setback) => setback,
            };
            if let (401, Ok(refused)) = (error.code(), &login)
                && self.unless_fenced_off(request, self.logs_in_again(refused, &mut logins)).await?
            {
                continue;
            }
            let Some(mut pause) = pause else { return Err(error) };
            let is_spent = if is_throttled {
                rejections += 1;
                pause = if self.is_unqueued { pause.min(RENEWAL_PAUSE) } else { pause } + backoff(rejections.min(5));
                // Going slower than one at a time means pausing, and a renewal needs the others to make room.
                if was_alone || self.is_unqueued {
                    window.hold(pause);
                }
                window.since_admission().min(started.elapsed()) > LONGEST_STALL || started.elapsed() > LONGEST_REQUEST
            } else {
                failures += 1;
                pause += backoff(failures);
                failing_for += sent.elapsed();
                let is_spent = request.patience.is_spent(failures, failing_for);
                failing_for += pause;
                is_spent
            };
            if is_spent {
                return Err(error);
            }
            self.unless_fenced_off(request, sleep(pause)).await?;
        }
    }

    /// Runs `work`, which for a fenced request ends when the run is stopped.
    async fn unless_fenced_off<T>(&self, request: &Request, work: impl Future<Output = T>) -> Result<T, Error> {
        if request.fenced { self.unless_stopped(work).await.map_err(Error::Stopped) } else { Ok(work.await) }
    }

    /// Whether there are other credentials to try than those that the server has refused.
    async fn logs_in_again(&self, refused: &Arc<Login>, logins: &mut u32) -> bool {
        *logins += 1;
        *logins <= MAX_LOGINS && self.connection.transport.replace(refused).await
    }

    /// Waits for the request's turn. It holds no slot while its fence is shut, since other releases need them.
    async fn turn(&self, request: &Request) -> (Option<Slot<'_>>, Result<Arc<Login>, String>) {
        loop {
            if request.fenced {
                self.fence.opened().await;
            }
            let mut slot = None;
            if !request.urgent && !self.is_unqueued {
                slot = Some(self.connection.window.enter().await);
                if let Some((pause, next)) = &self.connection.pace {
                    let mut next = next.lock().await;
                    sleep_until(*next).await;
                    *next = Instant::now() + *pause;
                }
            }
            // A credential plugin can take longer than the lock lasts, so the fence is checked after it.
            let login = self.connection.transport.login().await;
            if !request.fenced || self.fence.is_open() {
                return (slot, login);
            }
        }
    }

    async fn attempt(&self, request: &Request, login: &Login) -> Result<Answer, Setback> {
        let exchange = async {
            let response = self.open(login, !self.is_unqueued, request).await?;
            let (head, body) = response.into_parts();
            let body = Limited::new(body, MAX_ANSWER_BYTES)
                .collect()
                .await
                .map_err(|error| lost(&transport::describe(&*error)))?;
            finish(head, body.to_bytes())
        };
        let abandoned = async {
            let stop = self.stopped().await;
            sleep(GRACE).await;
            stop
        };
        let started = Instant::now();
        let outcome = tokio::select! {
            outcome = timeout(self.connection.request_timeout, exchange) => outcome.unwrap_or_else(|_| Err(self.timed_out())),
            stop = abandoned, if request.fenced => Err(Setback(Error::Stopped(stop), None)),
        };
        // Never a body or a server's message, since either may hold a Secret.
        let code = outcome.as_ref().map_or_else(|Setback(error, _)| error.code(), |_| 200);
        let result = if code == 200 { "ok".to_owned() } else { format!("failed ({code})") };
        tracing::debug!("{} {} {result} in {:.1?}", request.method, request.target, started.elapsed());
        outcome
    }

    fn timed_out(&self) -> Setback {
        let cause = format!("nothing came within {}", humantime::format_duration(self.connection.request_timeout));
        if self.connection.has_answered.load(Ordering::Relaxed) { lost(&cause) } else { self.unreachable(cause) }
    }

    /// A server that has never answered is taken to be the wrong address, and is not waited for.
    fn unreachable(&self, cause: String) -> Setback {
        let pause = self.connection.has_answered.load(Ordering::Relaxed).then_some(Duration::ZERO);
        Setback(Error::Unreachable { server: self.server.clone(), cause }, pause)
    }

    /// Starts a watch. The caller reads the body, and retries.
    pub(super) async fn stream(&self, request: &Request) -> Result<Body, Error> {
        tracing::debug!("WATCH {}", request.target);
        let (mut rejections, mut logins) = (0, 0);
        loop {
            let login = self.connection.transport.login().await.map_err(|cause| self.unreachable(cause).0)?;
            let opened = timeout(self.connection.request_timeout, self.open(&login, false, request)).await;
            let response = opened.unwrap_or_else(|_| Err(self.timed_out())).map_err(|Setback(error, _)| error)?;
            match response.status().as_u16() {
                200..300 => return Ok(response.into_body()),
                429 if !Patience::Brief.is_spent(rejections, Duration::ZERO) => {
                    rejections += 1;
                    sleep(backoff(rejections)).await;
                }
                401 if self.logs_in_again(&login, &mut logins).await => {}
                code => return Err(api_error(code, &[])),
            }
        }
    }

    async fn open(&self, login: &Login, is_shared: bool, request: &Request) -> Result<Response<Body>, Setback> {
        let mut head = http::Request::builder()
            .method(&request.method)
            .uri(&request.target)
            .header(header::ACCEPT, request.accept)
            .header(header::USER_AGENT, concat!("deploy/", env!("CARGO_PKG_VERSION")));
        if self.connection.transport.compress && !request.target.contains("watch=true") {
            head = head.header(header::ACCEPT_ENCODING, "gzip");
        }
        let built = match &request.body {
            Some((content_type, bytes)) => head.header(header::CONTENT_TYPE, *content_type).body(bytes.clone().into()),
            None => head.body(Body::empty()),
        };
        let built = built.map_err(|error| Setback(Error::Malformed(error.to_string()), None))?;
        let response = login.send(built, is_shared).await.map_err(|error| match cannot_connect(&error) {
            true => self.unreachable(transport::describe(&error)),
            false => lost(&transport::describe(&error)),
        })?;
        self.connection.has_answered.store(true, Ordering::Relaxed);
        let date =
            response.headers().get(header::DATE).and_then(|date| jiff::fmt::rfc2822::parse(date.to_str().ok()?).ok());
        if let Some(date) = date {
            // The header is cut to whole seconds, so the middle of that second is the best guess.
            let lead = date.timestamp().as_millisecond() + 500 - Timestamp::now().as_millisecond();
            self.connection.clock_lead.store(if lead.abs() < 1000 { 0 } else { lead }, Ordering::Relaxed);
        }
        Ok(response)
    }
}

fn lost(cause: &str) -> Setback {
    Setback(Error::Lost(cause.to_owned()), Some(Duration::ZERO))
}

/// Whether the address or the certificates are at fault, rather than one dropped connection.
fn cannot_connect(error: &kube::Error) -> bool {
    let causes = || std::iter::successors(Some(error as &(dyn std::error::Error + 'static)), |cause| cause.source());
    let was_dropped = causes().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|error| {
        let inner = error.get_ref().and_then(|inner| inner.downcast_ref::<io::Error>()).unwrap_or(error);
        matches!(
            inner.kind(),
            io::ErrorKind::UnexpectedEof | io::ErrorKind::ConnectionReset | io::ErrorKind::BrokenPipe
        )
    });
    let in_connect = causes().any(|it| it.downcast_ref().is_some_and(hyper_util::client::legacy::Error::is_connect));
    in_connect && !was_dropped
}

fn finish(head: http::response::Parts, mut body: Bytes) -> Result<Answer, Setback> {
    if head.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        body = record::gunzip(&body, MAX_ANSWER_BYTES as u64).ok_or_else(|| lost("its compression is damaged"))?.into();
    }
    if head.status.is_success() {
        return Ok(Answer { body, headers: head.headers });
    }
    let error = api_error(head.status.as_u16(), &body);
    let retry_after = head.headers.get(header::RETRY_AFTER).and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    let pause = error.is_transient().then(|| Duration::from_secs(retry_after.unwrap_or(0).min(60)));
    Err(Setback(error, pause))
}

fn api_error(code: u16, body: &[u8]) -> Error {
    let status: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = status["message"].as_str().map(str::to_owned).unwrap_or_else(|| {
        let start: String =
            String::from_utf8_lossy(body).lines().next().unwrap_or_default().chars().take(200).collect();
        format!("HTTP {code} {start}").trim().to_owned()
    });
    Error::Api { code, reason: text(&status["reason"]).to_owned(), message }
}
