//! A run of an earlier commit, after a later one has been released.

use std::process::Command;

use serde_json::json;

use crate::support::objects::*;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Run, Site};

fn git(site: &Site, line: &str) {
    let mut git = Command::new("git");
    git.current_dir(site.folder.path()).env("GIT_CONFIG_GLOBAL", "/dev/null");
    Run::of(git.args(["-c", "user.name=t", "-c", "user.email=t@example.test"]).args(line.split(' '))).ok();
}

/// A site with the folders `0` to `2`, each a clone of depth 1 of that commit, and `repo`, which has them all.
fn checkouts() -> Site {
    let site = Site::new();
    git(&site, "init -q repo");
    for number in ["0", "1", "2"] {
        site.write("repo/app.json", &config_map_of("a", json!({"commit": number})).to_string());
        ["-C repo add .", "-C repo commit -qm next"].into_iter().for_each(|line| git(&site, line));
        git(&site, &format!("clone -q --depth 1 file://{}/repo {number}", site.folder.path().display()));
    }
    site.on_tag("update 0/app.json").ok();
    site
}

fn deployed(site: &Site) -> serde_json::Value {
    site.live(&config_map("a"))["data"]["commit"].take()
}

#[test]
fn a_run_that_a_later_commit_has_overtaken_is_refused_and_goes_back_when_it_is_repeated() {
    let site = checkouts();
    let proxy = Proxy::once(&site, "PATCH", "/leases/", |site| {
        site.on_tag("update 2/app.json").ok();
        Fault::None
    });
    proxy.site.on_tag("update -o json 1/app.json").exits(1).reports("overtaken");
    assert_eq!((deployed(&site), site.history()), (json!("2"), "1 Succeeded, 2 Succeeded".to_owned()));
    site.on_tag("diff -o json 1/app.json").exits(10).reports("going-back");
    site.on_tag("update -o json 1/app.json").ok().reports("going-back");
    assert_eq!(deployed(&site), "1");
}

#[test]
fn a_run_that_an_earlier_commit_has_overtaken_goes_on() {
    let site = checkouts();
    let proxy = Proxy::once(&site, "PATCH", "/leases/", |site| {
        site.on_tag("update 1/app.json").ok();
        Fault::None
    });
    assert_eq!(proxy.site.on_tag("update -o json 2/app.json").ok().codes(), [""; 0]);
    assert_eq!(deployed(&site), "2");
}

#[test]
fn a_diff_asks_git_about_a_commit_that_the_revision_does_not_list() {
    let site = checkouts();
    site.on_tag("update 2/app.json").ok();
    git(&site, "-C repo checkout -q HEAD~2");
    site.on_tag("diff -o json repo/app.json").exits(10).reports("going-back");
}
