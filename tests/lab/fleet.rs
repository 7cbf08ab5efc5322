//! The workload of the benchmark: a Namespace, and five objects for each app.

use serde_json::{Value, json};

/// A `release` above 0 changes the image and the settings of every tenth app.
pub fn fleet(namespace: &str, apps: usize, release: usize) -> Vec<Value> {
    let home = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
    let apps = (0..apps).flat_map(|index| app(namespace, index, if index % 10 == 0 { release } else { 0 }));
    [home].into_iter().chain(apps).collect()
}

fn app(namespace: &str, index: usize, release: usize) -> [Value; 5] {
    let name = format!("app-{index}");
    let labels = json!({"app": name, "fleet": namespace});
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    let settings: Value = (0..20).map(|key| (format!("key{key}"), format!("value-{key}-{release}"))).collect();
    let container = json!({
        "name": "main",
        "image": format!("example.test/{name}:1.{release}"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": (0..8).map(|n| json!({"name": format!("VAR_{n}"), "value": n.to_string()})).collect::<Value>(),
        "envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}],
        "resources": {"requests": {"cpu": "100m", "memory": "64Mi"}},
    });
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"serviceAccountName": name, "containers": [container]}});
    let service = json!({"clusterIP": "None", "selector": labels, "ports": [{"port": 80, "targetPort": 8080}]});
    let deployment = json!({"selector": {"matchLabels": labels}, "template": template});
    [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": settings}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"token": "ZXhhbXBsZS10b2tlbg=="}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": service}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment}),
    ]
}

/// A YAML stream with one document for each object.
pub fn stream(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object}\n")).collect()
}
