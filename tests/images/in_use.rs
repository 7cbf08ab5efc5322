//! Every way in which a cluster keeps an image.

use serde_json::json;

use super::test_repository::{NO_REVISIONS, TestRepository, digest_of, hours_ago, reason};
use crate::support::objects::{deployment_of, inside, job, object, pod, widget, widget_crd, with, workload};
use crate::support::proxy::{Fault, Proxy};

#[test]
fn every_kind_of_workload_and_container_keeps_its_image_in_any_namespace() {
    let repo = TestRepository::new();
    let (site, far) = (&repo.site, repo.site.unique("far"));
    site.create_namespace(&far);
    let mut used = vec!["cron", "debug", "init", "job", "latest", "rc", "volume"];
    for kind in ["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"] {
        site.create(&inside(&workload(kind, "w", repo.pod_spec(&format!(":{kind}"))), &far));
        used.push(kind);
    }
    site.create(&job("job", &repo.image(":job")));
    let template = json!({"spec": job("cron", &repo.image(":cron"))["spec"]});
    site.create(&object(
        "batch/v1",
        "CronJob",
        "cron",
        json!({"spec": {"schedule": "@daily", "jobTemplate": template}}),
    ));
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": repo.pod_spec(":rc")});
    site.create(&object("v1", "ReplicationController", "rc", json!({"spec": {"template": template}})));
    let web =
        pod("web", with(&repo.pod_spec(""), json!({"initContainers": [{"name": "i", "image": repo.image(":init")}]})));
    site.create(&web);
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "d", "image": repo.image(":debug")}]}});
    site.lab.api.ok(reqwest::Method::PATCH, &format!("{}/ephemeralcontainers", site.path(&web)), &debug);
    // A server without the ImageVolume feature drops the volume, but the revision holds it.
    let volumes = json!({"volumes": [{"name": "data", "image": {"reference": repo.image(":volume")}}]});
    site.with("update --validate=false", &[&workload("Deployment", "data", with(&repo.pod_spec(""), volumes))]).ok();

    let (pinned, started) = (repo.push("pinned", 50), repo.push("started", 50));
    site.create(&pod("pinned", repo.pod_spec(&format!(":overruled@{}", digest_of(&pinned)))));
    let id = format!("docker-pullable://{}", repo.image(&format!("@{}", digest_of(&started))));
    site.set_status(&web, json!({"containerStatuses": [{"name": "main", "image": "x", "imageID": id}]}));
    site.create(&deployment_of("stranger", json!({"image": "inside.test:5000/another/app:unused"})));
    used.iter().chain(&["overruled", "unused"]).for_each(|tag| drop(repo.push(tag, 50)));

    let run = repo.prune(&format!("{NO_REVISIONS} -n default --confirm -o json")).ok();
    used.extend(["pinned", "started"]);
    used.sort_unstable();
    assert_eq!(repo.tags(), used);
    assert_eq!(reason(&run, "DaemonSet"), format!("in use by DaemonSet {far}/w"));
    repo.assert_kept_images_pull(&run);
}

#[test]
fn a_finished_pod_keeps_its_image_until_it_is_older_than_the_limit() {
    let repo = TestRepository::new();
    for phase in ["Succeeded", "Failed", "Running"] {
        repo.push(phase, 50);
        let pod = pod(&phase.to_lowercase(), repo.pod_spec(&format!(":{phase}")));
        repo.site.create(&pod);
        repo.site.set_status(&pod, json!({"phase": phase}));
    }
    repo.prune(&format!("{NO_REVISIONS} --confirm")).ok().says("0 pruned, 3 kept");
    repo.prune(&format!("{NO_REVISIONS} --keep-younger-than 0s --confirm")).ok();
    assert_eq!(repo.tags(), ["Running"]);
}

#[test]
fn an_image_stays_for_as_long_as_a_revision_that_names_it() {
    let repo = TestRepository::new();
    for tag in ["v1", "v2", "v3"] {
        repo.push(tag, 50);
        let web = deployment_of("web", json!({"image": repo.image(&format!(":{tag}"))}));
        repo.site.with("update --keep-succeeded 2", &[&web]).ok();
    }
    let run = repo.prune(&format!("{NO_REVISIONS} --confirm -o json")).ok();
    assert_eq!(repo.tags(), ["v2", "v3"]);
    assert_eq!(reason(&run, "v2"), format!("in use by revision 2 of tag {:?}", repo.site.tag));
}

#[test]
fn what_is_tagged_or_deployed_while_the_run_reads_is_kept() {
    let repo = TestRepository::new();
    let promoted = repo.manifest("promoted", &hours_ago(50));
    repo.put(Some("candidate"), &promoted);
    ["deployed", "unused"].into_iter().for_each(|tag| drop(repo.push(tag, 50)));
    let direct = repo.clone();
    // Revisions are listed last, after the registry and the pods.
    let proxy = Proxy::once(&repo.site, "GET", "/secrets", move |site| {
        direct.put(Some("release"), &promoted);
        site.create(&pod("late", direct.pod_spec(":deployed")));
        Fault::None
    });
    let run = TestRepository { site: proxy.site.clone(), ..repo.clone() }
        .prune(&format!("{NO_REVISIONS} --confirm -o json"))
        .ok();
    assert_eq!(repo.tags(), ["candidate", "deployed", "release"]);
    assert_eq!(reason(&run, "release"), "changed during this run");
}

#[test]
fn a_revision_keeps_the_image_of_a_custom_resources_container_that_has_no_name() {
    let repo = TestRepository::new();
    let site = &repo.site;
    ["v1", "v2"].into_iter().for_each(|tag| drop(repo.push(tag, 50)));
    let crd =
        widget_crd(&site.name, json!({"template": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}));
    let template = json!({"spec": {"containers": [{"image": repo.image(":v1")}]}});
    site.update(&[&crd, &widget(&site.name, "web", json!({"template": template}))]);
    repo.prune(&format!("{NO_REVISIONS} --confirm")).ok();
    assert_eq!(repo.tags(), ["v1"]);
}
