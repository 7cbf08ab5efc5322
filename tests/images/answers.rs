//! A registry's answers: in pages, faulty, or not telling the whole truth.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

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

#[test]
fn a_registry_that_deletes_no_tagged_manifest_loses_the_tags_first_but_not_one_that_has_moved() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("shared", &hours_ago(50));
    let [old, ..] = ["a", "b", "moving"].map(|tag| repo.put(Some(tag), &manifest));
    let untagged = Arc::new(Mutex::new(Vec::new()));
    let seen = untagged.clone();
    let front = front(&repo, false, move |request, repo, out| {
        let name = request.target.rsplit('/').next().filter(|_| request.method == "DELETE")?;
        let mut untagged = seen.lock().unwrap();
        if !name.starts_with("sha256:") {
            untagged.push(name.to_owned());
            respond(out, 202, "", b"");
            return Some(());
        }
        (untagged.len() < 2).then(|| {
            repo.push("moving", 0);
            respond(out, 400, "", STILL_TAGGED);
        })
    });
    prune_through(&front, &repo).ok().says("1 pruned");
    assert_eq!(*untagged.lock().unwrap(), ["a", "b"]);
    assert_eq!((repo.has(&old), repo.tags()), (false, vec!["moving".to_owned()]));
}

const STILL_TAGGED: &[u8] = br#"{"errors": [{"code": "GOOGLE_MANIFEST_DANGLING_TAG", "message": "tagged"}]}"#;

#[test]
fn a_tag_that_moves_during_a_pause_stays_and_a_failure_names_only_the_tags_that_are_gone() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("shared", &hours_ago(50));
    let [old, ..] = ["a", "moving", "stuck"].map(|tag| repo.put(Some(tag), &manifest));
    let asked = Arc::new(Mutex::new(Vec::new()));
    let seen = asked.clone();
    let front = front(&repo, false, move |request, repo, out| {
        let name = request.target.rsplit('/').next().filter(|_| request.method == "DELETE")?;
        seen.lock().unwrap().push(name.to_owned());
        match name {
            "a" => respond(out, 202, "", b""),
            "moving" => {
                repo.push("moving", 0);
                respond(out, 429, "", b"");
            }
            _ => respond(out, 400, "", STILL_TAGGED),
        }
        Some(())
    });
    prune_through(&front, &repo).exits(1).says("are gone: a\n");
    assert_eq!(asked.lock().unwrap()[1..], ["a", "moving", "stuck"]);
    assert!(repo.has(&old));
}

#[test]
fn a_manifest_that_gets_another_tag_at_the_last_moment_keeps_all_its_tags() {
    let repo = TestRepository::new();
    let manifest = repo.manifest("old", &hours_ago(50));
    repo.put(Some("old"), &manifest);
    repo.push("prod", 0);
    let deletes = Arc::new(Mutex::new(0));
    let count = deletes.clone();
    let front = front(&repo, false, move |request, repo, out| {
        (request.method == "DELETE").then(|| {
            *count.lock().unwrap() += 1;
            repo.put(Some("prod"), &manifest);
            respond(out, 400, "", STILL_TAGGED);
        })
    });
    prune_through(&front, &repo).exits(1).says("given the tag prod");
    assert_eq!(*deletes.lock().unwrap(), 1);
}

#[test]
fn retry_after_is_obeyed_as_seconds_or_as_a_date_unless_it_is_too_long() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let next_day = front(&repo, false, |it, _, out| {
        it.target.contains("/tags/").then(|| respond(out, 429, "retry-after: 86400\r\n", b""))
    });
    prune_through(&next_day, &repo).exits(1).says("HTTP 429, and asks for a pause of 1day").says("Nothing was deleted");

    let as_date = "date: Mon, 01 Jan 2024 00:00:00 GMT\r\nretry-after: Mon, 01 Jan 2024 00:00:01 GMT\r\n";
    let first_asked = [(); 2].map(|()| OnceLock::new());
    let throttling = front(&repo, false, move |request, _, out| {
        let route = [request.target.contains("/tags/"), request.method == "DELETE"].iter().position(|it| *it)?;
        let is_first = first_asked[route].set(Instant::now()).is_ok();
        // A client that comes back early is shut out.
        let (code, headers) = if is_first { (429, ["retry-after: 1\r\n", as_date][route]) } else { (403, "") };
        (first_asked[route].get()?.elapsed().as_secs() < 1).then(|| respond(out, code, headers, b""))
    });
    prune_through(&throttling, &repo).ok().says("1 pruned");
}

#[test]
fn a_registry_without_any_delete_is_named_as_a_possible_cause_and_loses_no_tag() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let front = front(&repo, false, |request, _, out| {
        let is_by_digest = request.method == "DELETE" && request.target.contains("sha256:");
        is_by_digest.then(|| respond(out, 405, "", br#"{"errors": [{"code": "UNSUPPORTED"}]}"#))
    });
    prune_through(&front, &repo).exits(1).says("such as GHCR, have no such delete").says("0 pruned, 1 not pruned");
    assert_eq!(repo.tags(), ["old"]);
}
