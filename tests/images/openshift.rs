//! ImageStreams and Images, with a stand-in for the routes of OpenShift's registry.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::front::header;
use super::openshift_site::{ANY_AGE, OpenShift, history, image, stream};
use crate::lab::registry::digest;
use crate::support::http::{Server, respond};
use crate::support::objects::{base64, inside, object, pod, running, with};
use crate::support::proxy::{Fault, Proxy};

#[test]
fn a_history_keeps_what_is_young_recent_or_in_use_and_loses_what_has_no_image() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    cluster.add_images(&["a1", "a2", "a3", "young", "pinned", "b1"]);
    let tags =
        [history("a", &["a1", "a2", "a3", "young", "pinned"]), history("b", &["gone", "b1"]), history("c", &["gone"])];
    cluster.add_stream(&app, &tags);
    let reference = format!("registry.test/{}/app@{}", cluster.site.name, digest("pinned"));
    cluster.site.create(&pod("web", running(json!({"image": reference}))));

    cluster
        .site
        .without_writes(|| cluster.prune("--keep-tag-revisions 2"))
        .ok()
        .says("3 to prune")
        .says("its Image is gone");
    cluster.prune("--keep-tag-revisions 2 --confirm").ok().says("3 pruned");
    assert_eq!(cluster.histories(&app), "a: a1 a2 young pinned; b: b1");
    assert!(cluster.images().contains(&"a3".to_owned()), "a young Image stays");
}

#[test]
fn builds_and_deployment_configs_keep_the_newest_entry_of_a_tag_or_a_digest() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    let site = &cluster.site;
    let tags = ["config", "docker", "tag", "trigger", "unused"];
    cluster.add_images(&[&tags[..], &["before", "by-digest"]].concat());
    cluster.add_stream(
        &app,
        &tags.map(|tag| history(tag, &[tag, "before", "by-digest"][..if tag == "tag" { 3 } else { 2 }])),
    );
    let build = |kind: &str, strategy: &str, from: Value| {
        let body = json!({"spec": {"strategy": {"type": "Any", strategy: {"from": from}}}});
        object("build.openshift.io/v1", kind, &strategy.to_lowercase(), body)
    };
    let by_tag = json!({"kind": "ImageStreamTag", "namespace": site.name, "name": "app:tag"});
    site.create(&inside(&build("BuildConfig", "sourceStrategy", by_tag), "default"));
    let by_name = json!({"kind": "DockerImage", "name": format!("registry.test/{}/app:docker", site.name)});
    site.create(&build("BuildConfig", "dockerStrategy", by_name));
    site.create(&build(
        "Build",
        "customStrategy",
        json!({"kind": "ImageStreamImage", "name": format!("app@{}", digest("by-digest"))}),
    ));
    let containers = json!([{"name": "a", "image": "app:config"}, {"name": "b", "image": " "}]);
    let triggers = json!([{"imageChangeParams": {"from": {"kind": "ImageStreamTag", "name": "app:trigger"}}}]);
    let spec = json!({"template": {"spec": {"containers": containers}}, "triggers": triggers});
    site.create(&object("apps.openshift.io/v1", "DeploymentConfig", "web", json!({"spec": spec})));

    let flags = format!("{ANY_AGE} --keep-tag-revisions 0 --confirm");
    let odd = build("Build", "sourceStrategy", json!({"kind": "ImageStreamImage", "name": "app"}));
    site.create(&odd);
    let refused = site.without_writes(|| cluster.prune(&flags));
    site.remove(&odd);
    refused.exits(1).says("\"app\" is not a valid image reference");
    cluster.prune(&flags).ok();
    assert_eq!(cluster.histories(&app), "config: config; docker: docker; tag: tag by-digest; trigger: trigger");
    assert_eq!(cluster.images(), ["by-digest", "config", "docker", "tag", "trigger"]);
}

#[test]
fn images_in_no_stream_go_unless_the_run_is_limited_to_a_namespace_or_to_pushed_ones() {
    let (cluster, near, far) = (OpenShift::new(), stream("app"), inside(&stream("app"), "default"));
    cluster.add_images(&["new", "old", "stray", "platform", "running"]);
    cluster.add_image("list", json!({"dockerImageManifests": [{"digest": digest("platform")}]}));
    cluster.add_image("imported", json!({"metadata": {"annotations": {"openshift.io/image.managed": null}}}));
    cluster.add_stream(&near, &[history("a", &["new", "old"])]);
    cluster.add_stream(&far, &[history("a", &["list", "old"])]);
    cluster.site.create(&pod("web", running(json!({"image": format!("other.test/app@{}", digest("running"))}))));
    let prune = |flags: &str| cluster.prune(&format!("{ANY_AGE} --keep-tag-revisions 1 --confirm {flags}")).ok();

    prune(&format!("-n {}", cluster.site.name));
    assert_eq!([cluster.histories(&near), cluster.histories(&far)], ["a: new", "a: list old"]);
    assert_eq!(cluster.images().len(), 7);
    prune("--all=false").says("--prune-registry was not given");
    assert_eq!(cluster.images(), ["imported", "list", "new", "platform", "running"]);
    prune("");
    assert_eq!(cluster.images(), ["list", "new", "platform", "running"]);
}

#[test]
fn the_size_limit_of_the_namespace_takes_the_place_of_age_and_count() {
    let (cluster, app, unlimited) = (OpenShift::new(), stream("app"), inside(&stream("app"), "default"));
    for (name, size) in [("young-big", 1025), ("used-big", 9000), ("free-big", 9000), ("exact", 1024)] {
        cluster.add_image(name, json!({"dockerImageMetadata": {"Size": size}}));
    }
    cluster.add_images(&["s1", "s2"]);
    cluster.add_stream(&app, &[history("a", &["young-big", "s1", "s2", "exact"]), history("b", &["used-big"])]);
    cluster.add_stream(&unlimited, &[history("a", &["free-big"])]);
    let limits = json!([{"type": "openshift.io/Image", "max": {"storage": "1Ki"}}]);
    cluster.site.create(&object("v1", "LimitRange", "images", json!({"spec": {"limits": limits}})));
    cluster.site.create(&pod("web", running(json!({"image": "app:b"}))));
    cluster.prune("--prune-over-size-limit --confirm").ok().says("over the size limit");
    assert_eq!(cluster.histories(&app), "a: s1 s2 exact; b: used-big");
    assert_eq!(cluster.images(), ["exact", "free-big", "s1", "s2", "used-big"]);
}

#[test]
fn a_push_during_the_run_is_kept_and_the_conflict_is_retried() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    cluster.add_images(&["a1", "a2", "revived"]);
    cluster.add_stream(&app, &[history("a", &["a1", "a2"])]);
    let proxy = Proxy::once(&cluster.site, "PUT", "/imagestreams/app/status", |site| {
        site.create(&image("pushed"));
        let tags = [history("a", &["pushed", "a1", "a2"]), history("b", &["revived"])];
        site.set_status(&stream("app"), json!({"tags": tags}));
        Fault::None
    });
    proxy.site.run(&format!("prune-images {ANY_AGE} --keep-tag-revisions 1 --confirm")).ok();
    assert_eq!(cluster.histories(&app), "a: pushed a1; b: revived");
    assert_eq!(cluster.images(), ["a1", "pushed", "revived"]);
}

#[test]
fn an_update_whose_answer_is_lost_still_counts() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    cluster.add_images(&["a1", "a2"]);
    cluster.add_stream(&app, &[history("a", &["a1", "a2"])]);
    let proxy = Proxy::once(&cluster.site, "PUT", "/imagestreams/app/status", |_| Fault::DropAfter);
    proxy.site.run("prune-images --keep-tag-revisions 1 --confirm").ok().says("1 pruned, 3 kept");
    assert_eq!(cluster.histories(&app), "a: a1");
}

/// A registry that takes the cluster's token, and the paths that it has been told to delete.
fn stand_in(cluster: &OpenShift) -> (Server, Arc<Mutex<Vec<String>>>) {
    let (deleted, site) = (Arc::new(Mutex::new(Vec::new())), cluster.site.clone());
    let log = deleted.clone();
    let registry = Server::start(0, None, move |request, out| {
        if header(&request, "authorization") != format!("Bearer {}", site.account) {
            return respond(out, 401, "", b"");
        }
        if request.method == "DELETE" {
            log.lock().unwrap().push(request.target);
        }
        respond(out, 202, "", b"");
    });
    (registry, deleted)
}

#[test]
fn a_link_stays_while_a_stream_of_any_namespace_pulls_through_it() {
    let cluster = OpenShift::new();
    let ((registry, deleted), home) = (stand_in(&cluster), &cluster.site.name);
    cluster.add_images(&["new", "promoted", "pinned"]);
    cluster.add_stream(&stream("app"), &[history("a", &["new", "promoted", "pinned"])]);
    let mut live = history("live", &["promoted"]);
    live["items"][0]["dockerImageReference"] = json!(format!("registry.test/{home}/app@{}", digest("promoted")));
    let pin = json!({"kind": "ImageStreamImage", "namespace": home, "name": format!("app@{}", digest("pinned"))});
    let prod = with(&stream("prod"), json!({"spec": {"tags": [{"name": "pin", "from": pin}]}}));
    cluster.add_stream(&inside(&prod, "default"), &[live]);
    let flags = format!("--registry http://127.0.0.1:{} --prune-registry -n {home}", registry.port);
    cluster.prune(&format!("{ANY_AGE} --keep-tag-revisions 1 --confirm {flags}")).ok().says("2 pruned");
    assert_eq!(*deleted.lock().unwrap(), [""; 0]);
}

#[test]
fn a_spec_tag_that_gives_only_a_digest_keeps_that_image() {
    let cluster = OpenShift::new();
    cluster.add_images(&["pinned", "stray"]);
    let from = json!({"kind": "ImageStreamImage", "name": digest("pinned")});
    cluster.add_stream(&with(&stream("app"), json!({"spec": {"tags": [{"name": "pin", "from": from}]}})), &[]);
    cluster.prune(&format!("{ANY_AGE} --confirm")).ok();
    assert_eq!(cluster.images(), ["pinned"]);
}

#[test]
fn nothing_that_the_registry_says_to_the_clusters_token_is_printed() {
    let cluster = OpenShift::new();
    cluster.add_images(&["stray"]);
    let registry = Server::start(0, None, |request, out| {
        let echo = base64(header(&request, "authorization"));
        respond(out, 400, "", json!({"errors": [{"message": format!("echo {echo}")}]}).to_string().as_bytes());
    });
    let flags = format!("{ANY_AGE} --registry http://127.0.0.1:{} --prune-registry --confirm", registry.port);
    cluster.prune(&flags).exits(1).says("HTTP 400").never_says("echo");
}

#[test]
fn a_pod_that_reports_the_digest_of_a_configuration_keeps_that_image() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    cluster.add_images(&["new", "started", "old"]);
    cluster.add_stream(&app, &[history("a", &["new", "started", "old"])]);
    let web = pod("web", running(json!({"image": "app:a"})));
    cluster.site.create(&web);
    let status = json!({"name": "main", "image": "app:a", "imageID": digest("started-config")});
    cluster.site.set_status(&web, json!({"containerStatuses": [status]}));
    cluster.prune(&format!("{ANY_AGE} --keep-tag-revisions 1 --confirm")).ok();
    cluster.site.remove(&web);
    assert_eq!(cluster.histories(&app), "a: new started");
    assert_eq!(cluster.images(), ["new", "started"]);
}

#[test]
fn the_named_registry_loses_unshared_links_and_blobs_only_after_the_streams_are_updated() {
    let (cluster, app) = (OpenShift::new(), stream("app"));
    let (registry, deleted) = stand_in(&cluster);
    let url = format!("http://127.0.0.1:{}", registry.port);
    cluster.add_images(&["new", "old", "moved"]);
    cluster.add_image("stray", json!({"dockerImageLayers": [], "dockerImageMetadata": null}));
    cluster.add_stream(&app, &[history("a", &["new", "old", "moved"])]);
    cluster.add_stream(&stream("other"), &[history("a", &["moved"])]);
    let line = format!("prune-images {ANY_AGE} --keep-tag-revisions 1 --registry {url} --prune-registry");

    cluster.site.run(&line).ok().says("10 links and blobs to delete");
    cluster.site.run(&format!("{line} --confirm --as lab")).exits(1).says("needs a token");
    cluster.site.run(&format!("{line} --confirm --token lab")).exits(1).says("does not accept the cluster's token");
    let proxy = Proxy::new(&cluster.site, |it| if it.method == "PUT" { Fault::Answer(403) } else { Fault::None });
    proxy.site.run(&format!("{line} --confirm")).exits(1).says("cannot update ImageStream");
    assert_eq!((cluster.histories(&app), cluster.images().len()), ("a: new old moved".to_owned(), 4));
    assert!(deleted.lock().unwrap().is_empty());

    cluster.site.run(&format!("{line} --confirm -v")).ok().says("10 of 10").never_says(&cluster.site.account);
    let paths =
        |route: &str, names: &[&str]| names.iter().map(|it| format!("{route}/{}", digest(it))).collect::<Vec<_>>();
    let repository = format!("/v2/{}/app", cluster.site.name);
    let mut deleted = deleted.lock().unwrap().clone();
    for mut wave in [
        paths(&format!("{repository}/manifests"), &["old", "moved"]),
        paths(&format!("{repository}/blobs"), &["old-layer", "old-config", "moved-layer", "moved-config"]),
        paths("/admin/blobs", &["old", "old-layer", "old-config", "stray"]),
    ] {
        let mut sent: Vec<String> = deleted.drain(..wave.len()).collect();
        sent.sort();
        wave.sort();
        assert_eq!(sent, wave);
    }
    assert_eq!((deleted.len(), cluster.images()), (0, vec!["moved".to_owned(), "new".to_owned()]));
}

#[test]
fn an_image_whose_blobs_cannot_be_deleted_is_left_for_the_next_run() {
    let cluster = OpenShift::new();
    cluster.add_images(&["stray"]);
    let registry = Server::start(0, None, |request, out| {
        respond(out, if request.target == "/v2/" { 200 } else { 404 }, "", b"page not found");
    });
    let flags = format!("{ANY_AGE} --registry http://127.0.0.1:{} --confirm", registry.port);
    cluster
        .prune(&format!("{flags} --prune-registry"))
        .exits(1)
        .says("cannot delete /admin/blobs/")
        .says("no such route");
    assert_eq!(cluster.images(), ["stray"]);
    cluster.prune(&flags).ok().says("1 pruned").says("--registry has no effect");
}
