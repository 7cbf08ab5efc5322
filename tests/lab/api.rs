//! Plain requests to the lab's API server, independent of the code under test.

use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::Value;

#[derive(Clone)]
pub struct Api {
    client: Client,
    server: String,
    token: String,
}

impl Api {
    pub(super) fn new(server: &str, authority_pem: &str, token: &str) -> Self {
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is what kube builds with by default")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let authority = reqwest::Certificate::from_pem(authority_pem.as_bytes()).expect("a certificate");
        let client = Client::builder().no_proxy().tls_certs_only([authority]).timeout(Duration::from_secs(120));
        Self { client: client.build().expect("an HTTP client"), server: server.to_owned(), token: token.to_owned() }
    }

    pub fn acting_as(&self, account: &str) -> Self {
        Self { token: account.to_owned(), ..self.clone() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.server)).bearer_auth(&self.token)
    }

    pub fn answers(&self, path: &str) -> bool {
        self.request(Method::GET, path).send().is_ok_and(|response| response.status().is_success())
    }

    /// The status code and the body. A patch is a JSON patch if it is a list, else a merge patch.
    pub fn send(&self, method: Method, path: &str, body: &Value) -> (u16, Value) {
        self.try_send(method, path, body).expect("the lab answers")
    }

    /// Like `send`, for a caller that may outlive the server.
    pub(super) fn try_send(&self, method: Method, path: &str, body: &Value) -> reqwest::Result<(u16, Value)> {
        let content_type = match method {
            Method::PATCH if body.is_array() => "application/json-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let mut request = self.request(method, path);
        if !body.is_null() {
            request = request.header("content-type", content_type).body(body.to_string());
        }
        let response = request.send()?;
        Ok((response.status().as_u16(), serde_json::from_slice(&response.bytes()?).unwrap_or_default()))
    }

    #[track_caller]
    pub fn ok(&self, method: Method, path: &str, body: &Value) -> Value {
        let (code, answer) = self.send(method.clone(), path, body);
        assert!(code < 300, "{method} {path}: {answer}");
        answer
    }

    /// Null if there is nothing at `path`.
    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        match self.send(Method::GET, path, &Value::Null) {
            (200, answer) => answer,
            (404, _) => Value::Null,
            (_, answer) => panic!("GET {path}: {answer}"),
        }
    }
}

/// The path of the collection that `object` belongs to. `namespace` is for an object that names none.
pub fn collection(object: &Value, namespace: &str) -> String {
    let (api_version, kind) =
        (object["apiVersion"].as_str().unwrap_or_default(), object["kind"].as_str().unwrap_or_default());
    let lower = kind.to_lowercase();
    let plural = match lower.strip_suffix('y').filter(|stem| !stem.ends_with('a')) {
        Some(stem) => format!("{stem}ies"),
        None if kind == "Endpoints" => lower,
        None if lower.ends_with('s') => format!("{lower}es"),
        None => format!("{lower}s"),
    };
    let is_cluster_scoped = (kind.starts_with("Cluster") && kind != "Cluster")
        || ["Class", "WebhookConfiguration", "AdmissionPolicy", "PolicyBinding"].iter().any(|end| kind.ends_with(end))
        || ["Namespace", "CustomResourceDefinition", "APIService", "PersistentVolume", "Image"].contains(&kind);
    let root = if api_version.contains('/') { "apis" } else { "api" };
    match object["metadata"]["namespace"].as_str().unwrap_or(namespace) {
        _ if is_cluster_scoped => format!("/{root}/{api_version}/{plural}"),
        namespace => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
    }
}

pub fn path(object: &Value, namespace: &str) -> String {
    format!("{}/{}", collection(object, namespace), object["metadata"]["name"].as_str().unwrap_or_default())
}
