//! The requests that oci-client cannot make: deletes, and tag lists that go on in a `Link` header.

use std::collections::{BTreeSet, HashMap};
use std::fmt::{self, Display};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use oci_client::secrets::RegistryAuth;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{Endpoint, Error, credentials, is_digest, is_repository, is_tag};
use super::{of_status, of_transport, patiently, root_cause, unusable_token};
use crate::object::{items, text};

const MAX_ANSWER_BYTES: usize = 32 << 20;
const TAGS_PER_PAGE: usize = 100;
const MAX_PAGES: usize = 10_000;

pub enum Login {
    /// Sent when the registry asks, to it or to its token service.
    Docker(RegistryAuth),
    /// The cluster's token. It goes to the registry alone, never to a host that the registry names.
    Cluster(HeaderValue),
}

impl Login {
    pub fn docker(endpoint: &Endpoint) -> Result<Self, Error> {
        credentials::find(endpoint.host()).map(Self::Docker)
    }
}

/// Something to delete from a registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Removal {
    Manifest {
        repository: String,
        digest: String,
    },
    LayerLink {
        repository: String,
        digest: String,
    },
    /// The stored bytes. Only OpenShift's registry has this route.
    Blob {
        digest: String,
    },
}

impl Display for Removal {
    /// Its path.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Manifest { repository, digest } => write!(f, "/v2/{repository}/manifests/{digest}"),
            Self::LayerLink { repository, digest } => write!(f, "/v2/{repository}/blobs/{digest}"),
            Self::Blob { digest } => write!(f, "/admin/blobs/{digest}"),
        }
    }
}

pub struct Http {
    pub(super) endpoint: Endpoint,
    pub(super) login: Login,
    client: reqwest::Client,
    /// What answered the last challenge, for each method and repository.
    granted: Mutex<HashMap<(Method, String), HeaderValue>>,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    fn header(&self, name: header::HeaderName) -> impl Iterator<Item = &str> {
        self.headers.get_all(name).into_iter().filter_map(|value| value.to_str().ok())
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
        Ok(Self { client: client.build().map_err(broken)?, endpoint, login, granted: Mutex::default() })
    }

    /// Checks that the registry answers and takes the login.
    pub async fn ping(&self) -> Result<(), Error> {
        self.get(&self.endpoint.at("/v2/"), "").await.map(drop)
    }

    /// Every tag, or an error: a tag that is not seen could share its digest with one that is deleted.
    pub(super) async fn tags(&self, repository: &str) -> Result<BTreeSet<String>, Error> {
        let faulty = |why: &str| Err(Error::Request(format!("the list of tags {why}")));
        let mut first = self.endpoint.at(&format!("/v2/{repository}/tags/list"));
        first.set_query(Some(&format!("n={TAGS_PER_PAGE}")));
        let (mut url, mut tags, mut asked) = (first.clone(), BTreeSet::new(), BTreeSet::new());
        while asked.len() < MAX_PAGES && asked.insert(url.clone()) {
            let answer = self.get(&url, repository).await?;
            let document = answer.json();
            let page: Vec<&str> = items(&document["tags"]).iter().map(text).collect();
            let is_list = document.get("tags").is_some_and(|tags| tags.is_array() || tags.is_null());
            if !is_list || !page.iter().all(|tag| is_tag(tag)) {
                return faulty("is not what a registry sends");
            }
            let known = tags.len();
            tags.extend(page.iter().map(|tag| (*tag).to_owned()));
            url = match (answer.header(header::LINK).find_map(next_link), page.last()) {
                (Some(link), _) => match url.join(link) {
                    Ok(next) if next.origin() == url.origin() => next,
                    _ => return faulty("goes on at another address than --registry"),
                },
                // Not every registry sends the header.
                (None, Some(last)) if page.len() == TAGS_PER_PAGE && tags.len() > known => {
                    first.clone().query_pairs_mut().append_pair("last", last).finish().clone()
                }
                (None, _) => return Ok(tags),
            };
        }
        faulty("does not end")
    }

    /// Gone already is success.
    pub async fn delete(&self, removal: &Removal) -> Result<(), Error> {
        let (repository, digest) = match removal {
            Removal::Manifest { repository, digest } | Removal::LayerLink { repository, digest } => {
                (Some(repository.as_str()), digest)
            }
            Removal::Blob { digest } => (None, digest),
        };
        if !is_digest(digest) || !repository.is_none_or(is_repository) {
            return Err(Error::Request("it is not a valid name".to_owned()));
        }
        let url = self.endpoint.at(&removal.to_string());
        let attempt = async || {
            let answer = self.send(Method::DELETE, &url, repository.unwrap_or_default()).await?;
            let code = answer.json()["errors"][0]["code"].clone();
            match answer.status {
                status if status == StatusCode::METHOD_NOT_ALLOWED || code == "UNSUPPORTED" => {
                    Err(Error::DeletesDisabled)
                }
                // A web server's own page means that the route is missing, and not the image.
                StatusCode::NOT_FOUND if code.is_string() || answer.body.is_empty() => Ok(()),
                StatusCode::NOT_FOUND => Err(Error::Request("the registry has no such route".to_owned())),
                _ => self.check(answer).map(drop),
            }
        };
        patiently(self.endpoint.timeout, attempt).await
    }

    async fn get(&self, url: &Url, repository: &str) -> Result<Answer, Error> {
        patiently(self.endpoint.timeout, async || self.check(self.send(Method::GET, url, repository).await?)).await
    }

    fn check(&self, answer: Answer) -> Result<Answer, Error> {
        match (answer.status.as_u16(), &self.login) {
            (200..300, _) => Ok(answer),
            (401 | 403, Login::Cluster(_)) => Err(Error::TokenRefused),
            // What the server says could echo the token.
            (code, Login::Cluster(_)) => Err(of_status(code, format!("HTTP {code}"), self.endpoint.host())),
            (code, Login::Docker(_)) => {
                let cause = format!("HTTP {code} {}", text(&answer.json()["errors"][0]["message"]));
                Err(of_status(code, cause.trim().to_owned(), self.endpoint.host()))
            }
        }
    }

    /// Sends a request, and once more if it is challenged.
    async fn send(&self, method: Method, url: &Url, repository: &str) -> Result<Answer, Error> {
        let auth = match &self.login {
            Login::Cluster(token) => return self.exchange(method, url, Some(token.clone())).await,
            Login::Docker(auth) => auth,
        };
        let key = (method.clone(), repository.to_owned());
        let known = self.granted.lock().await.get(&key).cloned();
        let answer = self.exchange(method.clone(), url, known).await?;
        if answer.status != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        let Some(granted) = self.meet_challenge(&answer, auth).await? else { return Ok(answer) };
        self.granted.lock().await.insert(key, granted.clone());
        self.exchange(method, url, Some(granted)).await
    }

    async fn meet_challenge(&self, refusal: &Answer, auth: &RegistryAuth) -> Result<Option<HeaderValue>, Error> {
        let basic = match auth {
            RegistryAuth::Basic(user, password) => {
                sensitive(&format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))))
            }
            _ => None,
        };
        let challenges = refusal.header(header::WWW_AUTHENTICATE).filter_map(|it| http_auth::parse_challenges(it).ok());
        let Some(bearer) = challenges.flatten().find(|it| it.scheme.eq_ignore_ascii_case("bearer")) else {
            return Ok(basic);
        };
        let parameter = |name: &str| {
            bearer.params.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_unescaped())
        };
        let realm = parameter("realm").and_then(|realm| Url::parse(&realm).ok());
        let Some(mut realm) = realm.filter(|realm| realm.scheme() == "https" || self.endpoint.is_plain()) else {
            return Err(Error::Request("the registry names no token service that speaks HTTPS".to_owned()));
        };
        // Registries differ in what they call the right to delete, so ask for the scope that this one names.
        let scopes = parameter("scope").unwrap_or_default();
        realm
            .query_pairs_mut()
            .extend_pairs(parameter("service").map(|service| ("service", service)))
            .extend_pairs(scopes.split_whitespace().map(|scope| ("scope", scope)));
        let answer = self.exchange(Method::GET, &realm, basic).await?;
        if !answer.status.is_success() {
            let cause = format!("the registry's token service answered HTTP {}", answer.status);
            return Err(of_status(answer.status.as_u16(), cause, self.endpoint.host()));
        }
        let grant = answer.json();
        let token = grant["token"].as_str().or(grant["access_token"].as_str());
        token.and_then(|token| sensitive(&format!("Bearer {token}"))).map(Some).ok_or_else(unusable_token)
    }

    async fn exchange(&self, method: Method, url: &Url, authorization: Option<HeaderValue>) -> Result<Answer, Error> {
        let failed = |error| of_transport(&error, self.endpoint.host());
        let headers = authorization.map(|value| (header::AUTHORIZATION, value)).into_iter().collect();
        let mut response =
            self.client.request(method.clone(), url.clone()).headers(headers).send().await.map_err(failed)?;
        tracing::debug!("{method} {} {}", url.path(), response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(Error::Request("the answer is too large".to_owned()));
            }
        }
        Ok(Answer { status: response.status(), headers: response.headers().clone(), body })
    }
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

/// The target of `<target>; rel="next"`.
fn next_link(header: &str) -> Option<&str> {
    let mut links = header.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.to_lowercase().contains("next")).map(|(target, _)| target)
}
