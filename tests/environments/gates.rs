//! What a run waits for and checks with no flag: stages, sync waves, needs and the preflight.

use serde_json::json;

use super::*;

fn in_wave(object: &Value, wave: i64) -> Value {
    annotated(object, "argocd.argoproj.io/sync-wave", &wave.to_string())
}

fn failing_job() -> Value {
    with(&job("migrate", "example.test/app:crash"), json!({"spec": {"backoffLimit": 0}}))
}

#[test]
fn a_crashing_image_is_not_promoted_to_the_next_stage_also_by_a_second_run() {
    let (repo, app) = (Repo::new(), deployment_of("app", image("crash")));
    repo.declare_with(&[("app", &[&app])], in_two_stages());
    for _ in 0..2 {
        let run = repo.us.without_writes(|| repo.prod("update --timeout 1s -o json")).exits(1);
        assert_eq!(results(&run), ["eu/app failed", "us/app not started"]);
    }
    // `us` runs no pods, which shows that the last stage is not waited for.
    repo.declare_with(&[("app", &[&deployment("app")])], in_two_stages());
    repo.prod("update").ok();
    repo.declare_with(&[("app", &[&app])], in_two_stages());
    repo.prod("update --wait=false").ok();
    assert_eq!(repo.us.live(&app)["spec"]["template"]["spec"]["containers"][0]["image"], "example.test/app:crash");
}

#[test]
fn a_later_sync_wave_waits_for_the_earlier_ones_if_it_has_something_to_write() {
    let site = Site::with_workloads();
    let migrate = in_wave(&failing_job(), -1);
    site.with("update", &[&migrate, &settings(1)]).exits(1);
    assert_eq!(site.uid(&settings(1)), None);

    let site = Site::new();
    let never_ready = in_wave(&deployment("db"), -1);
    site.with("update --wait=false", &[&never_ready, &settings(1)]).ok();
    site.assert_settled(&[&never_ready, &settings(1)]);
    site.without_writes(|| site.with("diff", &[&never_ready, &settings(2)])).exits(10);
    site.with("update --timeout 1s", &[&never_ready, &settings(2)]).exits(1);
    assert_eq!(site.live(&settings(1))["data"]["version"], "1");
    site.make_ready(&never_ready);
    site.update(&[&never_ready, &settings(2), &deployment("last")]);

    // A creation phase only orders the writes.
    site.update(&[&annotated(&deployment("early"), "kots.io/creation-phase", "-1"), &settings(3)]);
}

#[test]
fn a_needed_release_runs_its_post_hooks_before_it_is_waited_for() {
    for options in [json!({}), json!({"wait": false})] {
        let (repo, after) = (Repo::new(), config_map("after"));
        let seed = annotated(&config_map("seed"), "helm.sh/hook", "post-install");
        let base = workload("Deployment", "base", with(&mounting(&seed), running(image("hold"))));
        let patch = with(&needs("after", &["base"]), json!({"options": options}));
        repo.declare_with(&[("base", &[&base, &seed]), ("after", &[&after])], patch);
        let child = repo.start("update");
        repo.eu.pods().await_running("base");
        assert_eq!(repo.eu.uid(&after), None);
        repo.eu.pods().release("base");
        Run::of_child(child).ok();
    }
}

#[test]
fn what_the_server_rejects_stops_an_update_before_its_first_write() {
    let site = Site::new();
    let broken = deployment_of("app", json!({"ports": [{"containerPort": 80800}]}));
    site.update(&[&settings(1), &deployment("app")]);
    site.without_writes(|| site.with("update", &[&settings(2), &broken])).exits(1);
    site.with("update --preflight=false", &[&settings(2), &broken]).exits(1);
    assert_eq!(site.live(&settings(1))["data"]["version"], "2");

    let repo = Repo::new();
    repo.declare(&[("config", &[&settings(1)])]);
    repo.prod("update").ok();
    repo.declare(&[("config", &[&settings(2)]), ("new", &[&broken])]);
    let run = repo.without_writes("update --env prod -o json").exits(1);
    assert_eq!(results(&run), ["eu/config not started", "eu/new refused"]);
}
