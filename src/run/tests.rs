//! Several releases in one process, on a real API server.

use std::sync::Mutex;
use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use super::*;
use crate::cluster::Settings;
use crate::event::{Event, Listener};
use crate::lab::Lab;
use crate::plan::{DeployOptions, Policy};
use crate::source::Source;

/// What was done, as `RELEASE: OBJECT`.
#[derive(Default)]
struct Journal(Mutex<Vec<String>>);

impl Listener for Journal {
    fn hear(&self, release: &str, event: Event) {
        if let Event::Done(id, _) = event {
            self.0.lock().unwrap().push(format!("{release}: {}", id.name));
        }
    }
}

/// A release in a folder of its own. Its second object is created once its first has been given a go.
fn release(lab: &Lab, tag: &str) -> Release {
    let config_map = |name: &str, annotations| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": format!("{tag}-{name}"), "annotations": annotations}});
    let first = config_map("first", json!({"kots.io/wait-for-properties": ".data.go=yes"}));
    let directory = lab.folder.join(tag);
    std::fs::create_dir(&directory).unwrap();
    let objects = json!([first, config_map("second", json!({"kots.io/creation-phase": "1"}))]);
    std::fs::write(directory.join("app.json"), objects.to_string()).unwrap();
    Release {
        target: Settings {
            kubeconfig: Some(lab.kubeconfig("admin-0", "default")),
            concurrency: 8,
            ..Settings::default()
        },
        input: Some(Source { paths: vec!["app.json".to_owned()], ..Source::new(directory, Arc::new(drop)) }),
        policy: Policy { tag: Some(tag.to_owned()), ..Policy::default() },
        options: Options { timeout: Duration::from_secs(90), ..Options::default() },
    }
}

#[test]
fn one_release_loses_its_lock_and_the_other_goes_on() {
    let (lab, journal) = (Lab::start(), Arc::new(Journal::default()));
    let process = Process { cancellation: Cancellation::default(), events: Events::new(journal.clone()) };
    let [loser, other] = ["loser", "other"].map(|tag| release(&lab, tag));
    let patch = async |path: String, body| {
        let api = lab.api.clone();
        tokio::task::spawn_blocking(move || api.ok(Method::PATCH, &path, &body)).await.unwrap();
    };
    let deploy = async |release: &Release| {
        let intent = Intent::Deploy { options: DeployOptions::default(), previous: None };
        let Ok(Report::Run(outcome)) = run(release, &intent, Mode::Execute, &process).await else {
            panic!("it did not start")
        };
        outcome.problems.iter().map(Problem::to_string).collect::<Vec<_>>()
    };
    let steal_lock = async {
        while journal.0.lock().unwrap().len() < 2 {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let name = crate::history::Home { tag: "loser".to_owned(), namespace: String::new() }.name();
        let lease = format!("/apis/coordination.k8s.io/v1/namespaces/default/leases/{name}");
        patch(lease, json!({"spec": {"holderIdentity": "someone else"}})).await;
    };
    let lose = async {
        let (problems, ()) = tokio::join!(deploy(&loser), steal_lock);
        patch("/api/v1/namespaces/default/configmaps/other-first".to_owned(), json!({"data": {"go": "yes"}})).await;
        problems
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let both =
        async { tokio::time::timeout(Duration::from_secs(120), async { tokio::join!(lose, deploy(&other)) }).await };
    assert_eq!(runtime.block_on(both).unwrap(), (vec!["this run lost the tag's lock".to_owned()], Vec::new()));
    let mut done = journal.0.lock().unwrap().clone();
    done.sort();
    assert_eq!(done, ["loser: loser-first", "other: other-first", "other: other-second"]);
}
