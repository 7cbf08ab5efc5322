//! A registry's answers: in pages, faulty, or not telling the whole truth.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::front::{front, header, parameter, prune_through};
use super::test_repository::{TestRepository, hours_ago};
use crate::lab::registry::digest;
use crate::support::http::respond;
use crate::support::objects::pod;

#[test]
fn a_tag_on_the_last_page_still_keeps_its_digest_with_or_without_links() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("shared", &hours_ago(50));
    (0..101).for_each(|number| drop(repo.put(Some(&format!("v{number:03}")), &manifest)));
    repo.site.create(&pod("web", repo.pod_spec(":v100")));
    for has_links in [true, false] {
        repo.push("zz-old", 50);
        let front = front(&repo, false, move |request, repo, out| {
            let (path, _) = request.target.split_once('?').filter(|(path, _)| path.ends_with("/tags/list"))?;
            let length = if has_links { 40 } else { parameter(request, "n").parse().unwrap() };
            let last = parameter(request, if has_links { "cursor" } else { "last" });
            let page: Vec<_> = repo.all_tags().into_iter().filter(|tag| *tag > last).take(length).collect();
            let link =
                page.last().filter(|_| has_links).map(|it| format!("link: <{path}?cursor={it}>; rel=\"next\"\r\n"));
            respond(out, 200, &link.unwrap_or_default(), json!({"tags": page}).to_string().as_bytes());
            Some(())
        });
        prune_through(&front, &repo).ok().says("1 pruned, 1 kept");
        assert_eq!(repo.tags().len(), 101);
    }
}

#[test]
fn a_faulty_answer_stops_the_run_and_a_passing_failure_does_not() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let (wrong_digest, huge) = (format!("docker-content-digest: {}\r\n", digest("other")), " ".repeat(33 << 20));
    for (part, code, headers, body, why) in [
        ("/tags/", 200, "link: <?n=100>; rel=\"next\"\r\n", r#"{"tags": ["old"]}"#, "does not end"),
        ("/tags/", 200, "link: <http://127.0.0.1:1/>; rel=\"next\"\r\n", r#"{"tags": []}"#, "another address"),
        ("/tags/", 200, "", "<html>", "not what a registry sends"),
        ("/manifests/", 200, "", "<html>", "not a manifest"),
        ("/manifests/", 200, &*wrong_digest, "{}", "does not match its digest"),
        ("/manifests/", 404, "", "<html>", "HTTP 404"),
        ("/manifests/", 200, "", &*huge, "too large"),
        ("/blobs/", 403, "", "", "cannot read the configuration"),
    ] {
        let (headers, body) = (headers.to_owned(), body.to_owned());
        let front = front(&repo, false, move |request, _, out| {
            request.target.contains(part).then(|| respond(out, code, &headers, body.as_bytes()))
        });
        prune_through(&front, &repo).exits(1).says(why).says("Nothing was deleted");
    }
    let bad_token = front(&repo, false, |request, _, out| {
        let challenge = format!("www-authenticate: Bearer realm=\"http://{}/token\"\r\n", header(request, "host"));
        let code = if request.target.starts_with("/token") { 200 } else { 401 };
        respond(out, code, &challenge, br#"{"token": "two\nlines"}"#);
        Some(())
    });
    prune_through(&bad_token, &repo).exits(1).says("no usable token");
    assert_eq!(repo.tags(), ["old"]);

    let has_failed = [(); 4].map(|()| AtomicBool::new(false));
    let flaky = front(&repo, false, move |request, _, out| {
        let line = format!("{} {}", request.method, request.target);
        let route = ["DELETE", "/tags/", "/manifests/", "/blobs/"].iter().position(|part| line.contains(part))?;
        (!has_failed[route].swap(true, Ordering::SeqCst)).then(|| respond(out, 503, "", b""))
    });
    prune_through(&flaky, &repo).ok().says("1 pruned");
}

#[test]
fn a_tag_in_use_keeps_its_digest_although_the_list_or_a_read_hides_it() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("shared", &hours_ago(50));
    ["build", "prod"].into_iter().for_each(|tag| drop(repo.put(Some(tag), &manifest)));
    repo.site.create(&pod("web", repo.pod_spec(":prod")));
    let cut_short = front(&repo, false, |request, _, out| {
        request.target.contains("/tags/").then(|| respond(out, 200, "", br#"{"tags": ["build"]}"#))
    });
    prune_through(&cut_short, &repo).ok().says("0 pruned, 1 kept");
    let unreadable =
        front(&repo, false, |request, _, out| request.target.ends_with("/prod").then(|| respond(out, 404, "", b"")));
    prune_through(&unreadable, &repo).exits(1).says("lists the tag prod").says("Nothing was deleted");
    assert_eq!(repo.tags(), ["build", "prod"]);
}

#[test]
fn a_registry_that_repeats_its_first_page_is_asked_for_the_whole_list() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("shared", &hours_ago(50));
    (0..101).for_each(|number| drop(repo.put(Some(&format!("v{number:03}")), &manifest)));
    repo.push("young", 0);
    let front = front(&repo, false, |request, repo, out| {
        let length = parameter(request, "n").parse().ok()?;
        respond(out, 200, "", json!({"tags": repo.all_tags()[..length]}).to_string().as_bytes());
        Some(())
    });
    prune_through(&front, &repo).ok().says("1 pruned, 1 kept");
}

#[test]
fn a_delete_that_a_proxy_answers_with_a_bare_404_is_not_done() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let front = front(&repo, false, |request, _, out| (request.method == "DELETE").then(|| respond(out, 404, "", b"")));
    prune_through(&front, &repo).exits(1).says("no such route").says("0 pruned, 1 not pruned");
}

#[test]
fn a_signed_manifest_of_schema_1_is_kept_and_stops_nothing() {
    let repo = TestRepository::new();
    ["ancient", "old"].into_iter().for_each(|tag| drop(repo.push(tag, 50)));
    let front = front(&repo, false, |request, _, out| {
        let headers = format!("docker-content-digest: {}\r\n", digest("the manifest less its signatures"));
        request.target.ends_with("/ancient").then(|| respond(out, 200, &headers, br#"{"schemaVersion": 1}"#))
    });
    prune_through(&front, &repo).ok().says("no believable date");
    assert_eq!(repo.tags(), ["ancient"]);
}

#[test]
fn an_image_whose_configuration_is_missing_from_storage_is_kept() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let front =
        front(&repo, false, |it, _, out| it.target.contains("/blobs/").then(|| respond(out, 404, "", b"<Error/>")));
    prune_through(&front, &repo).ok().says("no believable date");
}
