//! Throttles an account with the API server's own priority and fairness.

use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::json;

use super::Lab;

impl Lab {
    /// Gives `account` a priority level with 4 seats that rejects the rest. An admin is exempt whatever this does.
    pub fn throttle(&self, account: &str) {
        const API: &str = "flowcontrol.apiserver.k8s.io/v1";
        let create = |kind: &str, spec| {
            let object = json!({"apiVersion": API, "kind": kind, "metadata": {"name": account}, "spec": spec});
            self.api.ok(Method::POST, &format!("/apis/{API}/{}s", kind.to_lowercase()), &object)
        };
        // One share in about 250, of the lab's 800 seats.
        let limited =
            json!({"nominalConcurrencyShares": 1, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"}});
        let level = create("PriorityLevelConfiguration", json!({"type": "Limited", "limited": limited}));
        let rule = json!({
            "subjects": [{"kind": "User", "user": {"name": account}}],
            "resourceRules": [{"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true}],
            "nonResourceRules": [{"verbs": ["*"], "nonResourceURLs": ["*"]}],
        });
        create(
            "FlowSchema",
            json!({"priorityLevelConfiguration": {"name": account}, "matchingPrecedence": 500, "rules": [rule]}),
        );

        let (api, started) = (self.api.acting_as(account), Instant::now());
        loop {
            let answer = api.request(Method::GET, "/version").send().expect("the server answers");
            let used = answer.headers().get("x-kubernetes-pf-prioritylevel-uid").and_then(|uid| uid.to_str().ok());
            if answer.status().is_success() && used == level["metadata"]["uid"].as_str() {
                return;
            }
            assert!(started.elapsed() < Duration::from_secs(60), "the priority level never came into force");
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
