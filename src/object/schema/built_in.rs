//! What the server does to its own types, and its OpenAPI does not say.
//!
//! An entry that is missing here costs a dry run, never a wrong result, so only what is certain is listed.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::{Map, Value, json};

use super::document::Schema;

/// The last part of a definition's name, if it is one of Kubernetes' own types.
pub fn type_name(definition: &str) -> Option<&str> {
    let package = definition.strip_prefix("io.k8s.")?.split('.').next()?;
    let is_own = matches!(package, "api" | "apimachinery" | "apiextensions-apiserver" | "kube-aggregator");
    definition.rsplit('.').next().filter(|_| is_own)
}

/// A CRD does not describe its objects' metadata.
pub fn object_meta() -> &'static Schema {
    static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
        let text = json!({"type": "string"});
        let map = json!({"type": "object", "additionalProperties": text});
        let schema = json!({"type": "object", "properties": {
            "name": text, "generateName": text, "namespace": text, "labels": map, "annotations": map,
            "finalizers": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
            "ownerReferences": {"type": "array", "x-kubernetes-list-map-keys": ["uid"]},
            "uid": {}, "resourceVersion": {}, "generation": {}, "creationTimestamp": {}, "deletionTimestamp": {},
            "deletionGracePeriodSeconds": {}, "managedFields": {}, "selfLink": {},
        }});
        serde_json::from_value(schema).expect("the literal above is a schema")
    });
    &SCHEMA
}

/// The keys of lists that the schema calls atomic, although controllers add entries to them.
pub fn shared_list_keys(type_name: &str, field: &str) -> &'static [String] {
    static NAME: LazyLock<[String; 1]> = LazyLock::new(|| ["name".to_owned()]);
    static TAINT: LazyLock<[String; 2]> = LazyLock::new(|| ["key", "effect"].map(str::to_owned));
    match (type_name, field) {
        ("ServiceAccount", "imagePullSecrets") => &*NAME,
        ("NodeSpec", "taints") => &*TAINT,
        _ => &[],
    }
}

pub fn retains_keys(type_name: &str) -> bool {
    matches!(type_name, "StatefulSetUpdateStrategy" | "DaemonSetUpdateStrategy")
}

/// Defaults inside lists that are replaced whole, of fields that templates leave blank, and of some required ones.
pub fn default(type_name: &str, field: &str) -> Option<&'static Value> {
    static DEFAULTS: LazyLock<HashMap<String, Value>> = LazyLock::new(|| {
        let scope = json!({"scope": "*"});
        let defaults = json!({
            "NetworkPolicyPort": {"protocol": "TCP"},
            "EndpointPort": {"protocol": "TCP", "name": ""},
            "Endpoint": {"conditions": {}},
            "RuleWithOperations": scope,
            "NamedRuleWithOperations": scope,
            "ObjectFieldSelector": {"apiVersion": "v1"},
            "ResourceFieldSelector": {"divisor": "0"},
            "ServiceAccountTokenProjection": {"expirationSeconds": 3600},
            "DeploymentSpec": {
                "replicas": 1,
                "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%", "maxUnavailable": "25%"}},
            },
            "StatefulSetSpec": {"replicas": 1},
            "PodSpec": {"securityContext": {}},
            "RoleRef": {"apiGroup": "rbac.authorization.k8s.io"},
            "PersistentVolumeClaimSpec": {"volumeMode": "Filesystem"},
            "PersistentVolumeClaim": {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "status": {"phase": "Pending"}},
        });
        serde_json::from_value(defaults).expect("the literal above is a map")
    });
    DEFAULTS.get(type_name)?.get(field)
}

/// Defaults that depend on another field.
pub fn derives(type_name: &str, parent: &Map<String, Value>, field: &str, value: &Value) -> bool {
    let sibling = |name: &str| parent.get(name).and_then(Value::as_str).unwrap_or_default();
    match (type_name, field) {
        ("Subject", "apiGroup") => sibling("kind") != "ServiceAccount" && value == "rbac.authorization.k8s.io",
        ("Container", "imagePullPolicy") => {
            let name = sibling("image").rsplit('/').next().unwrap_or_default();
            let is_latest = !name.contains(':') || name.split('@').next().is_some_and(|it| it.ends_with(":latest"));
            value == if is_latest { "Always" } else { "IfNotPresent" }
        }
        _ => false,
    }
}

/// Fields that are plain Go values, which the server omits when zero. For a pointer, zero means something.
pub fn omits_zero(type_name: &str, field: &str, value: &Value) -> bool {
    let fields: &[&str] = match type_name {
        "PodSpec" => &[
            "hostNetwork",
            "hostPID",
            "hostIPC",
            "hostname",
            "subdomain",
            "nodeName",
            "priorityClassName",
            "serviceAccount",
            "serviceAccountName",
        ],
        "Container" => &["stdin", "stdinOnce", "tty", "workingDir", "imagePullPolicy"],
        "ContainerPort" => &["name", "hostPort", "hostIP"],
        "EnvVar" => &["value"],
        "EnvFromSource" => &["prefix"],
        "VolumeMount" => &["readOnly", "subPath", "subPathExpr"],
        "PersistentVolumeClaimVolumeSource" | "NFSVolumeSource" => &["readOnly"],
        "EmptyDirVolumeSource" => &["medium"],
        "Probe" => &["initialDelaySeconds"],
        "HTTPGetAction" | "TCPSocketAction" | "IngressRule" => &["host"],
        "Toleration" => &["key", "value", "effect", "operator"],
        "DeploymentSpec" => &["paused", "minReadySeconds"],
        "StatefulSetSpec" | "DaemonSetSpec" | "ReplicaSetSpec" => &["minReadySeconds"],
        "ServiceSpec" => &["publishNotReadyAddresses", "loadBalancerIP", "externalName"],
        "ServicePort" => &["name"],
        "Subject" => &["apiGroup", "namespace"],
        "ObjectMeta" => &["name", "namespace", "generateName"],
        "PriorityClass" => &["globalDefault", "description"],
        "APIServiceSpec" => &["insecureSkipTLSVerify"],
        "CustomResourceDefinitionSpec" => &["preserveUnknownFields"],
        "CustomResourceDefinitionVersion" => &["deprecated"],
        "CustomResourceColumnDefinition" => &["priority", "description", "format"],
        "JSONSchemaProps" => &["description", "format", "nullable", "uniqueItems"],
        _ => &[],
    };
    fields.contains(&field) && (value == false || value == 0 || value == "")
}

pub fn leaves_open(type_name: &str, field: &str, value: &Value) -> bool {
    let is_blank = value.is_null() || value == "" || value == 0;
    match (type_name, field) {
        // `Cg==` is a lone newline, a common placeholder for an injector to overwrite.
        ("WebhookClientConfig" | "APIServiceSpec", "caBundle") => is_blank || value == "Cg==",
        ("ServiceSpec", "clusterIP" | "healthCheckNodePort") | ("ServicePort", "nodePort") => is_blank,
        ("PersistentVolumeClaimSpec", "volumeName") => is_blank,
        _ => false,
    }
}

/// Whether the server does insist on a field that the schema calls required. Go cannot tell a missing list or struct
/// from an empty one, and for most of them the server takes either.
pub fn insists_on(type_name: &str, field: &str, is_scalar: bool) -> bool {
    const COMPOSITE: [&str; 12] = [
        "selector",
        "template",
        "jobTemplate",
        "containers",
        "roleRef",
        "verbs",
        "scaleTargetRef",
        "names",
        "versions",
        "clientConfig",
        "admissionReviewVersions",
        "backend",
    ];
    let is_optional = matches!(
        (type_name, field),
        ("StatefulSetSpec", "serviceName")
            | ("PriorityClass" | "HTTPHeader" | "Sysctl", "value")
            | ("PodFailurePolicyOnPodConditionsPattern", "status")
    );
    if is_scalar { !is_optional } else { COMPOSITE.contains(&field) }
}

/// The fields of which the server allows only one, if `field` is among them.
pub fn union_with(type_name: &str, field: &str) -> &'static [&'static str] {
    let union: &[&str] = match type_name {
        "EnvVar" => &["value", "valueFrom"],
        "EnvVarSource" => &["configMapKeyRef", "secretKeyRef", "fieldRef", "resourceFieldRef", "fileKeyRef"],
        "Probe" | "LifecycleHandler" => &["exec", "httpGet", "tcpSocket", "grpc", "sleep"],
        "PodDisruptionBudgetSpec" => &["minAvailable", "maxUnavailable"],
        "WebhookClientConfig" => &["url", "service"],
        "ServiceBackendPort" => &["name", "number"],
        _ => &[],
    };
    if union.contains(&field) { union } else { &[] }
}
