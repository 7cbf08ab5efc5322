mod comment;
mod consequences;
mod doubts;
mod folding;
mod layout;
mod schemas;

use serde_json::{Value, json};

use super::*;
use crate::object::{Manifest, Object, Origin};
use crate::plan::{Input, Policy, Request, Role, offline};

fn object(api_version: &str, kind: &str, name: &str, mut body: Value) -> Value {
    (body["apiVersion"], body["kind"], body["metadata"]["name"]) = (json!(api_version), json!(kind), json!(name));
    body
}

fn config_map(name: &str, data: Value) -> Value {
    object("v1", "ConfigMap", name, json!({"data": data}))
}

fn workload(kind: &str, name: &str, image: &str, mut spec: Value) -> Value {
    spec["template"]["spec"]["containers"] = json!([{"name": "main", "image": image}]);
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn rbac(kind: &str, body: Value) -> Value {
    object("rbac.authorization.k8s.io/v1", kind, "a", body)
}

fn crd(versions: Value) -> Value {
    let spec = json!({"group": "a.test", "names": {"kind": "A", "plural": "as"}, "versions": versions});
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "as.a.test", json!({"spec": spec}))
}

fn plan(before: &[Value], after: &[Value]) -> Plan {
    let policy = Policy { tag: Some("ours".to_owned()), ..Policy::default() };
    let input = |objects: &[Value]| {
        let manifest = |it: &Value| Manifest { object: Object(it.clone()), origin: Origin::new("test") };
        Input::new(objects.iter().map(manifest).collect(), "", &policy, |_| Role::Applied)
    };
    let request =
        Request { input: input(after), policy: policy.clone(), tags: ["ours".to_owned()].into(), ..Request::default() };
    offline::plan(request, &input(before)).unwrap()
}

fn text(before: &[Value], after: &[Value]) -> String {
    Preview::new(&plan(before, after), Options::default(), &Mask::default()).text(true, &[], false)
}

fn opening(before: &[Value], after: &[Value]) -> String {
    text(before, after).split("\n\n").next().filter(|it| it.starts_with('#')).unwrap_or_default().to_owned()
}

fn part<'a>(title: &str, plan: &'a Plan, errors: &'a [Problem]) -> Part<'a> {
    Part { title: title.to_owned(), preview: Preview::new(plan, Options::default(), &Mask::default()), errors }
}

fn comment(parts: &[Part]) -> String {
    super::comment::of(&releases(parts), None, &[], &Console::new(false))
}
