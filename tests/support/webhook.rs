//! An admission webhook on loopback, for one namespace.

use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};

use super::http::{Server, respond};
use super::objects::{base64, config_map, object};
use super::{Site, eventually};
use crate::lab::api;

/// A label that makes the webhook deny an object, to find out when it is in force.
const PROBE: &str = "example.test/probe";

/// Gets the object, and gives a JSON patch or the words of a denial.
type Review = dyn Fn(&Value) -> Result<Value, String> + Send + Sync;

/// A server that holds its port from the start, and answers 503 until it is given a review.
pub struct Webhook {
    server: Server,
    review: Arc<OnceLock<Box<Review>>>,
}

impl Webhook {
    pub fn down(site: &Site) -> Self {
        let review: Arc<OnceLock<Box<Review>>> = Arc::default();
        let given = review.clone();
        let server = Server::start(0, Some(site.lab.authority.issue("webhook", None)), move |request, out| {
            let Some(review) = given.get() else { return respond(out, 503, "", b"") };
            let asked: Value = serde_json::from_slice(&request.body).unwrap();
            let (uid, object) = (&asked["request"]["uid"], &asked["request"]["object"]);
            let verdict =
                if object["metadata"]["labels"][PROBE].is_string() { Err("probe".to_owned()) } else { review(object) };
            let response = match verdict {
                Ok(patch) => {
                    json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": base64(&patch.to_string())})
                }
                Err(message) => json!({"uid": uid, "allowed": false, "status": {"code": 500, "message": message}}),
            };
            let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
            respond(out, 200, "content-type: application/json\r\n", answer.to_string().as_bytes());
        });
        Self { server, review }
    }

    pub fn start(&self, review: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static) {
        assert!(self.review.set(Box::new(review)).is_ok(), "the webhook has been started before");
    }

    pub fn port(&self) -> u16 {
        self.server.port
    }

    pub fn client_config(&self, site: &Site) -> Value {
        json!({"url": format!("https://127.0.0.1:{}/", self.port()), "caBundle": base64(&site.lab.authority.pem)})
    }

    /// The fail-closed configuration for these operations on ConfigMaps and on `resources`.
    pub fn configuration(&self, site: &Site, operations: &[&str], resources: &[&str]) -> Value {
        let resources = [&["configmaps"], resources].concat();
        let hook = json!({
            "name": "hook.example.test",
            "clientConfig": self.client_config(site),
            "rules": [{"apiGroups": ["*"], "apiVersions": ["v1"], "operations": operations, "resources": resources}],
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
            "objectSelector": {"matchExpressions": [{"key": "deploy.gitops/release-of", "operator": "DoesNotExist"}]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        });
        let kind = "MutatingWebhookConfiguration";
        object("admissionregistration.k8s.io/v1", kind, &site.name, json!({"webhooks": [hook]}))
    }

    /// Creates the configuration, and waits until the server calls the webhook.
    pub fn register(self, site: &Site, operations: &[&str], resources: &[&str]) -> Self {
        site.create(&self.configuration(site, operations, resources));
        let probe = super::objects::labelled(&config_map("probe"), PROBE, "yes");
        let target = format!("{}?dryRun=All", api::collection(&probe, &site.name));
        eventually("the webhook is in force", || site.lab.api.send(reqwest::Method::POST, &target, &probe).0 != 201);
        self
    }
}

pub const WRITES: &[&str] = &["CREATE", "UPDATE"];

/// Registered for ConfigMaps and Secrets, and down until it is started.
pub fn register(site: &Site) -> Webhook {
    Webhook::down(site).register(site, WRITES, &["secrets"])
}

/// Registered for ConfigMaps and Secrets, and up.
pub fn install(site: &Site, review: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static) -> Webhook {
    let webhook = register(site);
    webhook.start(review);
    webhook
}
