//! An admission webhook on loopback, for one namespace.

use serde_json::{Value, json};

use super::http::{Server, respond};
use super::objects::{base64, config_map, object};
use super::{Site, eventually};
use crate::lab::api;

/// A label that makes the webhook deny an object, to find out when it is in force.
const PROBE: &str = "example.test/probe";

/// Registers a fail-closed webhook at `port` for ConfigMaps and Secrets, and waits until the server calls it.
pub fn register(site: &Site, port: u16) {
    let hook = json!({
        "name": "hook.example.test",
        "clientConfig": {"url": format!("https://127.0.0.1:{port}/"), "caBundle": base64(&site.lab.authority.pem)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": ["configmaps", "secrets"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.name}},
        "objectSelector": {"matchExpressions": [{"key": "deploy.gitops/release-of", "operator": "DoesNotExist"}]},
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    site.create(&object(
        "admissionregistration.k8s.io/v1",
        "MutatingWebhookConfiguration",
        &site.name,
        json!({"webhooks": [hook]}),
    ));
    let probe = super::objects::labelled(&config_map("probe"), PROBE, "yes");
    let target = format!("{}?dryRun=All", api::collection(&probe, &site.name));
    eventually("the webhook is in force", || site.lab.api.send(reqwest::Method::POST, &target, &probe).0 != 201);
}

/// Serves at `port`. `review` gets the object, and gives a JSON patch or the words of a denial.
pub fn serve(
    site: &Site,
    port: u16,
    review: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static,
) -> Server {
    Server::start(port, Some(site.lab.authority.issue("webhook", None)), move |request, out| {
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
    })
}

/// Serves and registers.
pub fn install(site: &Site, review: impl Fn(&Value) -> Result<Value, String> + Send + Sync + 'static) -> Server {
    let server = serve(site, 0, review);
    register(site, server.port);
    server
}
