//! Reaching a registry: logins, TLS, pages and refusals.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::shelf::{NO_REVISIONS, Shelf, hours_ago};
use crate::lab::registry::{PASSWORD, Registry, USER};
use crate::support::Run;
use crate::support::http::{Request, Server, respond};
use crate::support::objects::{base64, pod};

pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
}

fn parameter(request: &Request, name: &str) -> String {
    let query = request.target.split_once('?').unwrap_or_default().1;
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

/// A server before the real registry, which passes on each request that `intercept` does not answer.
fn front(
    shelf: &Shelf,
    has_tls: bool,
    intercept: impl Fn(&Request, &Shelf, &mut dyn Write) -> Option<()> + Send + Sync + 'static,
) -> Server {
    let (shelf, identity) = (shelf.clone(), has_tls.then(|| shelf.site.lab.authority.issue("registry", None)));
    Server::start(0, identity, move |request, out| {
        if intercept(&request, &shelf, out).is_none() {
            let answer = shelf.registry.request(request.method.parse().unwrap(), &request.target).send().unwrap();
            respond(out, answer.status().as_u16(), "", &answer.bytes().unwrap());
        }
    })
}

fn prune_through(front: &Server, shelf: &Shelf) -> Run {
    shelf.prune_at(&format!("http://127.0.0.1:{}", front.port), PASSWORD, &format!("{NO_REVISIONS} --confirm"))
}

/// Issues a token for each scope, and takes only the one that the request needs.
fn demand_token(request: &Request, shelf: &Shelf, out: &mut dyn Write) -> Option<()> {
    let authorization = header(request, "authorization");
    if request.target.starts_with("/token") {
        let token = json!({"access_token": format!("granted-{}", parameter(request, "scope"))}).to_string();
        let is_known = authorization == format!("Basic {}", base64(&format!("{USER}:{PASSWORD}")));
        respond(out, if is_known { 200 } else { 401 }, "", token.as_bytes());
        return Some(());
    }
    let scope =
        format!("repository:{}:{}", shelf.repository, if request.method == "DELETE" { "delete" } else { "pull" });
    let realm = format!("https://{}/token", header(request, "host"));
    let challenge = format!("www-authenticate: Bearer realm=\"{realm}\",service=\"lab\",scope=\"{scope}\"\r\n");
    (authorization != format!("Bearer granted-{scope}")).then(|| respond(out, 401, &challenge, b""))
}

#[test]
fn a_registry_with_its_own_authority_and_a_token_service_is_pruned() {
    let shelf = Shelf::new();
    ["old", "older"].into_iter().for_each(|tag| drop(shelf.push(tag, 50)));
    let front = front(&shelf, true, demand_token);
    let address = format!("127.0.0.1:{}", front.port);
    shelf.site.write("ca.crt", &shelf.site.lab.authority.pem);
    let flags = format!("{NO_REVISIONS} --confirm -v --registry-ca-cert ca.crt");
    shelf.prune_at(&address, PASSWORD, "").exits(1).says("--registry-ca-cert");
    shelf.prune_at(&address, PASSWORD, "--registry-ca-cert config.json").exits(1).says("holds no certificate");
    shelf.prune_at(&address, "hunter2", &flags).exits(1).says("docker login").never_says("hunter2");
    shelf.prune_at(&address, PASSWORD, &flags).ok().says("2 pruned").never_says(PASSWORD).never_says("granted-");
    assert!(shelf.tags().is_empty());
}

#[test]
fn a_wrong_scheme_password_or_repository_and_disabled_deletes_are_each_explained() {
    let shelf = Shelf { registry: Arc::new(Registry::allowing_deletes(false)), ..Shelf::new() };
    shelf.prune("").exits(1).says("cannot list the tags of").says("repository name not known");
    shelf.push("old", 50);
    shelf.prune_at(&shelf.registry.address, PASSWORD, "").exits(1).says("start --registry with http://");
    shelf.prune_at(&format!("http://{}", shelf.registry.address), "hunter2", "").exits(1).says("docker login");
    let run = shelf.prune(&format!("{NO_REVISIONS} --confirm")).exits(1);
    run.says("does not allow deletes").says("storage.delete.enabled").says("0 pruned, 1 not pruned");
    assert_eq!(shelf.tags(), ["old"]);
}

#[test]
fn a_tag_on_the_last_page_still_keeps_its_digest_with_or_without_links() {
    let shelf = Shelf::new();
    let manifest = shelf.manifest("shared", &hours_ago(50));
    (0..101).for_each(|number| drop(shelf.put(Some(&format!("v{number:03}")), &manifest)));
    shelf.site.create(&pod("web", shelf.pod_spec(":v100")));
    for has_links in [true, false] {
        shelf.push("zz-old", 50);
        let front = front(&shelf, false, move |request, shelf, out| {
            let (path, _) = request.target.split_once('?').filter(|(path, _)| path.ends_with("/tags/list"))?;
            let length = if has_links { 40 } else { parameter(request, "n").parse().unwrap() };
            let last = parameter(request, if has_links { "cursor" } else { "last" });
            let page: Vec<_> = shelf.all_tags().into_iter().filter(|tag| *tag > last).take(length).collect();
            let link =
                page.last().filter(|_| has_links).map(|it| format!("link: <{path}?cursor={it}>; rel=\"next\"\r\n"));
            respond(out, 200, &link.unwrap_or_default(), json!({"tags": page}).to_string().as_bytes());
            Some(())
        });
        prune_through(&front, &shelf).ok().says("1 pruned, 1 kept");
        assert_eq!(shelf.tags().len(), 101);
    }
}

#[test]
fn a_faulty_answer_stops_the_run_and_a_passing_failure_does_not() {
    let shelf = Shelf::new();
    shelf.push("old", 50);
    for (part, code, headers, body, why) in [
        ("/tags/", 200, "link: <?n=100>; rel=\"next\"\r\n", r#"{"tags": ["old"]}"#, "does not end"),
        ("/tags/", 200, "link: <http://127.0.0.1:1/>; rel=\"next\"\r\n", r#"{"tags": []}"#, "another address"),
        ("/tags/", 200, "", "<html>", "not what a registry sends"),
        ("/manifests/", 200, "", "<html>", "not a manifest"),
        ("/blobs/", 403, "", "", "cannot read the configuration"),
    ] {
        let front = front(&shelf, false, move |request, _, out| {
            request.target.contains(part).then(|| respond(out, code, headers, body.as_bytes()))
        });
        prune_through(&front, &shelf).exits(1).says(why).says("Nothing was deleted");
    }
    let bad_token = front(&shelf, false, |request, _, out| {
        let challenge = format!("www-authenticate: Bearer realm=\"http://{}/token\"\r\n", header(request, "host"));
        let code = if request.target == "/v2/" { 401 } else { request.target.starts_with("/token").then_some(200)? };
        respond(out, code, &challenge, br#"{"token": "two\nlines"}"#);
        Some(())
    });
    prune_through(&bad_token, &shelf).exits(1).says("no usable token");
    assert_eq!(shelf.tags(), ["old"]);

    let has_failed = [(); 4].map(|()| AtomicBool::new(false));
    let flaky = front(&shelf, false, move |request, _, out| {
        let line = format!("{} {}", request.method, request.target);
        let route = ["DELETE", "/tags/", "/manifests/", "/blobs/"].iter().position(|part| line.contains(part))?;
        (!has_failed[route].swap(true, Ordering::SeqCst)).then(|| respond(out, 503, "", b""))
    });
    prune_through(&flaky, &shelf).ok().says("1 pruned");
}
