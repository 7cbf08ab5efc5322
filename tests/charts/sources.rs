//! Where a chart and its values come from.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use sha2::{Digest, Sha256};

use super::{FACTS, helm, run, write_chart};
use crate::lab::programs::program;
use crate::lab::registry::{PASSWORD, Registry, USER};
use crate::support::objects::{base64, config_map};
use crate::support::{Run, Site, http};

fn packaged() -> (Site, String) {
    let site = Site::new();
    write_chart(&site, &[("templates/facts.yaml", FACTS)]);
    helm(&site, "package app");
    let digest = Sha256::digest(fs::read(site.folder.path().join("app-1.0.0.tgz")).unwrap());
    (site, digest.iter().map(|byte| format!("{byte:02x}")).collect())
}

#[test]
fn a_folder_or_an_archive_takes_values_in_order_beside_paths_and_an_overlay() {
    let (site, digest) = packaged();
    site.write("a.yaml", "mode: first");
    site.write("b.yaml", "mode: second");
    site.write("overlay.yaml", "metadata: {labels: {team: shop}}");
    let extra = site.input(&[&config_map("extra")]);
    let shown = run(&site, "show -n web --chart app --values a.yaml --values b.yaml --overlay overlay.yaml").ok();
    shown.says("mode: second").says("release: web/release-name").says("team: shop");
    let archive = format!("show --chart app-1.0.0.tgz --chart-digest sha256:{digest} --chart-version");
    let shown = run(&site, &format!("{archive} 1.0.0 --values a.yaml --set mode=set --release-name shop {extra}")).ok();
    shown.says("mode: set").says("release: default/shop").says("name: extra");
    run(&site, &format!("{archive} 1.0.1")).exits(1).says("has version 1.0.0, not 1.0.1");
}

#[test]
fn a_chart_from_a_repository_is_checked_and_cached() {
    let (site, digest) = packaged();
    helm(&site, "repo index .");
    let folder = site.folder.path().to_owned();
    let login = ("authorization".to_owned(), format!("Basic {}", base64("me:hunter2")));
    let server = http::Server::start(0, None, move |request, out| match fs::read(folder.join(&request.target[1..])) {
        _ if !request.headers.contains(&login) => http::respond(out, 401, "", b""),
        Ok(body) => http::respond(out, 200, "", &body),
        Err(_) => http::respond(out, 404, "", b""),
    });
    let chart = format!("--chart app --chart-repo http://me:hunter2@127.0.0.1:{} --chart-version", server.port);
    let wrong = format!("show {chart} 1.0.0 --chart-digest {}", "0".repeat(64));
    let noting = format!("#!/bin/sh\necho \"$@\" >> arguments\nexec '{}' \"$@\"\n", program("helm").display());
    let noting = site.write("bin/helm", &noting);
    fs::set_permissions(&noting, fs::Permissions::from_mode(0o755)).unwrap();
    let noted = Run::of(super::command(&site, "helm", &wrong).env("PATH", noting.parent().unwrap()));
    noted.exits(1).says("does not have the digest").says(&digest);
    let arguments = fs::read_to_string(site.folder.path().join("arguments")).unwrap();
    assert!(arguments.contains("pull") && !arguments.contains("hunter2"), "{arguments}");
    run(&site, &format!("show {chart} 2.0.0")).exits(1).says("cannot download").never_says("hunter2");
    run(&site, &format!("update --gc-tag {} {chart} 1.0.0", site.tag)).ok();
    assert_eq!(site.live(&config_map("facts"))["data"]["mode"], "plain");
    drop(server);
    run(&site, &format!("show {chart} 1.0.0 --chart-digest {digest}")).ok().says("mode: plain");
    run(&site, &wrong).exits(1);
}

#[test]
fn a_chart_from_a_registry_is_pulled_with_helms_login_and_known_by_its_manifests_digest() {
    let ((site, _), registry) = (packaged(), Registry::start());
    let address = &registry.address;
    helm(&site, &format!("registry login {address} --plain-http --username {USER} --password {PASSWORD}"));
    let pushed = helm(&site, &format!("push app-1.0.0.tgz oci://{address}/charts --plain-http")).output();
    let digest = pushed.lines().find_map(|line| line.strip_prefix("Digest: ")).unwrap();
    let line = format!("show --chart oci://{address}/charts/app --chart-version 1.0.0 --chart-digest {digest}");
    for helm in ["helm3", "helm"] {
        let _ = fs::remove_dir_all(site.folder.path().join(".cache/deploy"));
        Run::of(&mut super::command(&site, helm, &line)).ok().says("mode: plain");
    }
    drop(registry);
    run(&site, &line).ok().says("mode: plain");
}

#[test]
fn a_chart_that_is_named_wrongly_gets_an_error_with_the_way_out() {
    let site = Site::new();
    write_chart(&site, &[("templates/facts.yaml", FACTS)]);
    site.write("app.tgz", "");
    site.write("broken.yaml", "password: [hunter2");
    for (line, message) in [
        ("show app", "--chart app"),
        ("show .", "--chart ./app"),
        ("show app.tgz", "--chart app.tgz"),
        ("show oci://127.0.0.1:1/app", "--chart"),
        ("show --chart bitnami/redis", "--chart-repo"),
        ("show --chart oci://127.0.0.1:1/app", "needs an exact version"),
        ("show --chart oci://127.0.0.1:1/app --chart-version 1.2", "needs an exact version"),
        ("show --chart oci://me:hunter2@127.0.0.1:1/app --chart-version 1.0.0", "helm registry login"),
        ("show --chart app --chart-digest abc", "64 hex digits"),
        ("show --chart app --values gone.yaml", "cannot read the values file gone.yaml"),
        ("show --chart app --values broken.yaml", "broken.yaml:"),
        ("show --chart app --release-name No_Good", "--release-name"),
        ("update --chart app", "--gc-tag or --release-name"),
    ] {
        run(&site, line).exits(1).says(message).never_says("hunter2");
    }
    site.run("show --set a=b -").exits(2).says("--chart");
    Run::of(site.command("show --chart app").env("PATH", "")).exits(1).says("helm program, which is not on PATH");
}

#[test]
fn an_earlier_revision_has_its_own_values_and_todays_ignored_dependencies() {
    let site = Site::new();
    write_chart(&site, &[("templates/facts.yaml", FACTS), ("charts/sub/Chart.yaml", "{name: sub, version: 1.0.0}")]);
    site.write("app/charts/sub/templates/a.yaml", &config_map("from-subchart").to_string());
    site.write(".gitignore", "charts/");
    site.write("values.yaml", "mode: old");
    for line in ["init -q", "add .", "-c user.name=a -c user.email=a@example.test commit -qm first"] {
        let mut git = Command::new("git");
        Run::of(git.args(line.split(' ')).current_dir(site.folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null")).ok();
    }
    site.write("values.yaml", "mode: new");
    let diff = run(&site, "diff --offline --previous-rev HEAD --chart app --values values.yaml").exits(10);
    diff.says("mode: old").says("mode: new").never_says("from-subchart");
}
