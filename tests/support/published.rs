//! Waits for what the server publishes about a CRD, which follows a moment after the CRD itself has changed.

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::Value;

use super::{Site, eventually};

/// Servers before 1.30 speak only the beta.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList";

/// Waits until discovery lists the CRD's kind.
#[track_caller]
pub fn await_served(site: &Site, crd: &Value) {
    let (group, plural) = (&crd["spec"]["group"], &crd["spec"]["names"]["plural"]);
    eventually(&format!("discovery lists {plural} in {group}"), || {
        let groups = json_of(site.lab.api.request(Method::GET, "/apis").header("accept", AGGREGATED).send().unwrap());
        let own = items(&groups["items"]).filter(|it| it["metadata"]["name"] == *group);
        let versions = own.flat_map(|it| items(&it["versions"]));
        versions.flat_map(|it| items(&it["resources"])).any(|it| it["resource"] == *plural)
    });
}

/// Waits until the OpenAPI document of the site's Widgets holds `text`, and the index names that very document. The
/// index is renewed only once a second, and a run takes its cached copy of whichever document the index names.
#[track_caller]
pub fn await_schema(site: &Site, text: &str) {
    let key = format!("apis/{}.test/v1", site.name);
    eventually(&format!("the published schema has {text}"), || {
        let answer = site.lab.api.request(Method::GET, &format!("/openapi/v3/{key}")).send().unwrap();
        let Some(etag) = answer.headers().get("etag") else { return false };
        let url = format!("/openapi/v3/{key}?hash={}", etag.to_str().unwrap().trim_matches('"'));
        json_of(answer).to_string().contains(text)
            && site.lab.api.get("/openapi/v3")["paths"][&key]["serverRelativeURL"] == url
    });
}

fn json_of(answer: Response) -> Value {
    serde_json::from_slice(&answer.bytes().unwrap()).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
