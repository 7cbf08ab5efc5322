//! Reaching a registry: logins, TLS and redirects.

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;

use super::front::{front, header, parameter, prune_through, prune_through_tls};
use super::test_repository::{NO_REVISIONS, TestRepository};
use crate::lab::registry::{PASSWORD, Registry, USER};
use crate::support::Run;
use crate::support::http::{Request, Server, respond};
use crate::support::objects::base64;

/// Issues a token for each scope, and takes only the one that the request needs.
fn demand_token(request: &Request, repo: &TestRepository, out: &mut dyn Write) -> Option<()> {
    let authorization = header(request, "authorization");
    if request.target.starts_with("/token") {
        let token =
            json!({"token": "", "access_token": format!("granted-{}", parameter(request, "scope"))}).to_string();
        let is_known = authorization == format!("Basic {}", base64(&format!("{USER}:{PASSWORD}")));
        respond(out, if is_known { 200 } else { 401 }, "", token.as_bytes());
        return Some(());
    }
    let scope =
        format!("repository:{}:{}", repo.repository, if request.method == "DELETE" { "delete" } else { "pull" });
    let realm = format!("https://{}/token", header(request, "host"));
    let challenge = format!("www-authenticate: Bearer realm=\"{realm}\",service=\"lab\",scope=\"{scope}\"\r\n");
    (authorization != format!("Bearer granted-{scope}")).then(|| respond(out, 401, &challenge, b""))
}

#[test]
fn a_registry_with_its_own_authority_and_a_token_service_is_pruned() {
    let repo = TestRepository::new();
    ["old", "older"].into_iter().for_each(|tag| drop(repo.push(tag, 50)));
    let front = front(&repo, true, demand_token);
    let address = format!("127.0.0.1:{}", front.port);
    repo.site.write("ca.crt", &repo.site.lab.authority.pem);
    let flags = format!("{NO_REVISIONS} --confirm -v --registry-ca-cert ca.crt");
    repo.prune_at(&address, PASSWORD, "").exits(1).says("--registry-ca-cert");
    repo.prune_at(&address, PASSWORD, "--registry-ca-cert config.json").exits(1).says("holds no certificate");
    repo.prune_at(&address, "hunter2", &flags).exits(1).says("docker login").never_says("hunter2");
    prune_through_tls(&front, &repo).ok().says("2 pruned").never_says(PASSWORD).never_says("granted-");
    assert!(repo.tags().is_empty());
}

#[test]
fn a_wrong_scheme_password_or_repository_and_disabled_deletes_are_each_explained() {
    let repo = TestRepository { registry: Arc::new(Registry::allowing_deletes(false)), ..TestRepository::new() };
    repo.prune("").exits(1).says("cannot list the tags of").says("repository name not known");
    repo.push("old", 50);
    repo.prune_at(&repo.registry.address, PASSWORD, "").exits(1).says("start --registry with http://");
    repo.prune_at(&format!("http://{}", repo.registry.address), "hunter2", "").exits(1).says("docker login");
    let run = repo.prune(&format!("{NO_REVISIONS} --confirm")).exits(1);
    run.says("does not allow deletes").says("storage.delete.enabled").says("0 pruned, 1 not pruned");
    assert_eq!(repo.tags(), ["old"]);
}

#[test]
fn nothing_goes_over_plain_http_when_the_registry_is_https() {
    let (repo, visits) = (TestRepository::new(), Arc::new(AtomicUsize::new(0)));
    repo.push("old", 50);
    let counter = visits.clone();
    let plain = Server::start(0, None, move |_, out| {
        counter.fetch_add(1, Ordering::SeqCst);
        respond(out, 200, "", br#"{"token": "granted"}"#);
    });
    let challenge = format!("www-authenticate: Bearer realm=\"http://127.0.0.1:{}/token\"\r\n", plain.port);
    let redirect = format!("location: http://127.0.0.1:{}/elsewhere\r\n", plain.port);
    for (code, headers) in [(401, challenge), (307, redirect)] {
        let front = front(&repo, true, move |request, _, out| {
            let (code, headers) =
                if request.target == "/v2/" { (307, "location: /moved\r\n") } else { (code, &*headers) };
            (!request.target.contains("/tags/")).then(|| respond(out, code, headers, b""))
        });
        prune_through_tls(&front, &repo).exits(1).says("HTTPS");
        // This address leads to the same server, and is not one of loopback's, to which plain HTTP is spoken.
        let code = format!("std.native('resolveImage')('0.0.0.0:{}/app:v1')", front.port);
        let mut resolve = repo.site.command("eval --resolve-images registry --resolve-images-error error --exec");
        let folder = repo.site.folder.path();
        let run = Run::of(resolve.arg(code).env("DOCKER_CONFIG", folder).env("SSL_CERT_FILE", folder.join("ca.crt")));
        run.exits(1).says("HTTPS");
        assert_eq!(visits.load(Ordering::SeqCst), 0);
    }
}

#[test]
fn each_read_meets_its_own_challenge_and_a_lapsed_token_is_renewed() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let basic = front(&repo, false, |request, _, out| {
        let is_let_in = request.target == "/v2/" || header(request, "authorization").starts_with("Basic ");
        (!is_let_in).then(|| respond(out, 401, "www-authenticate: Basic realm=\"lab\"\r\n", b""))
    });
    prune_through(&basic, &repo).ok().says("1 pruned");

    repo.push("old", 50);
    let valid = AtomicUsize::new(0);
    let single_use = front(&repo, false, move |request, _, out| {
        let token = valid.load(Ordering::SeqCst);
        if request.target.starts_with("/token") {
            respond(out, 200, "", json!({"token": token.to_string()}).to_string().as_bytes());
        } else if header(request, "authorization") == format!("Bearer {token}") {
            valid.fetch_add(1, Ordering::SeqCst);
            return None;
        } else {
            let realm = format!("http://{}/token", header(request, "host"));
            respond(out, 401, &format!("www-authenticate: Bearer realm=\"{realm}\"\r\n"), b"");
        }
        Some(())
    });
    prune_through(&single_use, &repo).ok().says("1 pruned");
}

#[test]
fn storage_gets_no_credentials_and_neither_they_nor_its_signature_are_printed() {
    let repo = TestRepository::new();
    let basic = base64(&format!("{USER}:{PASSWORD}"));
    for is_up in [false, true] {
        repo.push("old", 50);
        let storage = front(&repo, false, move |request, _, out| {
            let is_served = is_up && header(request, "authorization").is_empty();
            (!is_served).then(|| respond(out, 400, "", request.target.as_bytes()))
        });
        let registry = front(&repo, false, move |request, _, out| {
            if header(request, "authorization").is_empty() {
                respond(out, 401, "www-authenticate: Basic realm=\"lab\"\r\n", b"");
                return Some(());
            }
            let location = format!("location: http://127.0.0.1:{}{}?signature=hush\r\n", storage.port, request.target);
            request.target.contains("/blobs/").then(|| respond(out, 307, &location, b""))
        });
        prune_through(&registry, &repo).exits(i32::from(!is_up)).never_says("hush");
    }
    repo.push("old", 50);
    let echo = front(&repo, false, |request, _, out| {
        let (code, message) = match header(request, "authorization") {
            _ if request.method != "DELETE" => return None,
            "" => (401, String::new()),
            sent => (403, format!("the tag is immutable, whatever {sent} says")),
        };
        respond(out, code, "", json!({"errors": [{"code": "DENIED", "message": message}]}).to_string().as_bytes());
        Some(())
    });
    prune_through(&echo, &repo).exits(1).says("the tag is immutable").never_says(&basic);
}

#[test]
fn a_fault_in_dockers_configuration_is_named() {
    let repo = TestRepository::new();
    repo.push("old", 50);
    let open = front(&repo, false, |_, _, _| None);
    let stuck = repo.site.write("docker-credential-stuck", "#!/bin/sh\nexec /bin/sleep 8\n");
    std::fs::set_permissions(stuck, PermissionsExt::from_mode(0o755)).unwrap();
    let prune = |config: &str| {
        repo.site.write("config.json", config);
        let flags = format!("--registry http://127.0.0.1:{} --repository {}", open.port, repo.repository);
        let mut command = repo.site.command(&format!("prune-images --request-timeout 5s {flags}"));
        Run::of(command.env("DOCKER_CONFIG", repo.site.folder.path()).env("PATH", repo.site.folder.path()))
    };
    prune(r#"{"credsStore": ""}"#).ok();
    prune(r#"{"auths": hunter2}"#).exits(1).says("config.json is not valid").never_says("hunter2");
    prune(r#"{"credsStore": "absent"}"#).exits(1).says("docker-credential-absent");
    prune(r#"{"credsStore": "stuck"}"#).exits(1).says("docker-credential-stuck did not answer");
}
