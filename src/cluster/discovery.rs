//! Asks the server which kinds it serves.

use futures::future::join_all;
use serde_json::Value;

use super::request::Request;
use super::{Cluster, Error, Patience, parse};
use crate::object::{Catalog, Resource, items, text};
use crate::problem::Problem;

/// Servers before 1.30 speak the beta, and the last type is for those that do not aggregate.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
                          application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

impl Cluster {
    pub async fn discover(&self) -> Result<Catalog, Problem> {
        let failed = |error: Error| error.during("cannot discover the server's API");
        let root = |path| self.document(Request { accept: AGGREGATED, ..Request::get(path) });
        let (core, groups) = futures::try_join!(root("/api"), root("/apis")).map_err(failed)?;
        let mut catalog = Catalog::default();
        for document in [core, groups] {
            match text(&document["kind"]) {
                "APIGroupDiscoveryList" => add_aggregated(&mut catalog, &document),
                "APIVersions" | "APIGroupList" => self.add_one_by_one(&mut catalog, &document).await,
                _ => return Err(failed(Error::Malformed("no list of APIs".to_owned()))),
            }
        }
        Ok(catalog)
    }

    /// Like `v1.34.3`.
    pub async fn version(&self) -> Result<String, Error> {
        Ok(text(&self.document(Request::get("/version")).await?["gitVersion"]).to_owned())
    }

    async fn document(&self, request: Request) -> Result<Value, Error> {
        parse::json(&self.send(&request).await?.body)
    }

    async fn add_one_by_one(&self, catalog: &mut Catalog, document: &Value) {
        let mut versions: Vec<&str> = items(&document["versions"]).iter().map(text).collect();
        for group in items(&document["groups"]) {
            let preferred = &group["preferredVersion"];
            let others = items(&group["versions"]).iter().filter(|version| *version != preferred);
            versions.extend([preferred].into_iter().chain(others).filter_map(|it| it["groupVersion"].as_str()));
        }
        let fetch = |version: &&str| {
            let path = format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" });
            self.document(Request { patience: Patience::Brief, ..Request::get(path) })
        };
        for (version, list) in versions.iter().zip(join_all(versions.iter().map(fetch)).await) {
            let Ok(list) = list else {
                catalog.dead.insert((*version).to_owned());
                continue;
            };
            for entry in items(&list["resources"]).iter().filter(|entry| !text(&entry["name"]).contains('/')) {
                let resource = Resource::namespaced(version, text(&entry["kind"]), text(&entry["name"]));
                add(catalog, Resource { namespaced: entry["namespaced"] == true, ..resource }, entry);
            }
        }
    }
}

fn add_aggregated(catalog: &mut Catalog, document: &Value) {
    for group in items(&document["items"]) {
        for version in items(&group["versions"]) {
            let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
            let api_version = api_version.trim_start_matches('/');
            if version["freshness"] == "Stale" {
                catalog.dead.insert(api_version.to_owned());
                continue;
            }
            for entry in items(&version["resources"]) {
                let resource =
                    Resource::namespaced(api_version, text(&entry["responseKind"]["kind"]), text(&entry["resource"]));
                add(catalog, Resource { namespaced: entry["scope"] == "Namespaced", ..resource }, entry);
            }
        }
    }
}

fn add(catalog: &mut Catalog, resource: Resource, entry: &Value) {
    let allows = |verb: &str| items(&entry["verbs"]).iter().any(|allowed| allowed == verb);
    let aliases: Vec<String> = items(&entry["shortNames"]).iter().map(|name| text(name).to_owned()).collect();
    if !resource.kind.is_empty() {
        catalog.add(Resource { collectable: allows("list") && allows("delete"), ..resource }, &aliases);
    }
}
