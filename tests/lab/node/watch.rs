//! The watches that drive the node, so that it does nothing while nothing changes.

use std::io::{BufRead, BufReader};
use std::sync::mpsc::Sender;
use std::thread;

use reqwest::Method;
use serde_json::Value;

use super::{Api, Message, RETRY_AFTER, Retry, get, items, text, volumes};

enum Change<'a> {
    /// Comes before each of these objects is reported as present.
    Listed(&'a [Value]),
    Present(&'a Value),
    Deleted(&'a Value),
}

/// What a change means for the pods. An error makes the watch start over with a list.
type React = fn(&Api, Change) -> Result<Option<Message>, Retry>;

pub fn start(api: &Api, inbox: &Sender<Message>) {
    let watches: [(&str, React); 5] = [
        ("pods", |_, change| Ok(Some(pod_message(change)))),
        ("configmaps", |_, change| Ok(wake(change))),
        ("secrets", |_, change| Ok(wake(change))),
        ("persistentvolumeclaims", |api, change| {
            if let Change::Present(claim) = change {
                volumes::provision(api, claim)?;
            }
            Ok(wake(change))
        }),
        ("persistentvolumes", |api, change| match change {
            Change::Present(volume) => volumes::reclaim(api, volume).map(|()| None),
            _ => Ok(None),
        }),
    ];
    for (resource, react) in watches {
        let (api, inbox) = (api.clone(), inbox.clone());
        thread::spawn(move || {
            // An empty namespace wakes no pod. Sending it tells whether the node is still there.
            while inbox.send(Message::Wake(String::new())).is_ok() {
                let _ = follow(&api, resource, |change| {
                    react(&api, change)?.map_or(Ok(()), |message| inbox.send(message).map_err(|_| Retry))
                });
                thread::sleep(RETRY_AFTER);
            }
        });
    }
}

fn pod_message(change: Change) -> Message {
    let uid = |pod: &Value| text(&pod["metadata"]["uid"]).to_owned();
    match change {
        Change::Listed(pods) => Message::OnlyPods(pods.iter().map(uid).collect()),
        Change::Present(pod) => Message::Pod(pod.clone()),
        Change::Deleted(pod) => Message::PodGone(uid(pod)),
    }
}

fn wake(change: Change) -> Option<Message> {
    let Change::Present(object) = change else { return None };
    Some(Message::Wake(text(&object["metadata"]["namespace"]).to_owned()))
}

/// Lists, then watches until something fails.
fn follow(api: &Api, resource: &str, report: impl Fn(Change) -> Result<(), Retry>) -> Result<(), Retry> {
    let list = get(api, &format!("/api/v1/{resource}"))?;
    report(Change::Listed(items(&list["items"])))?;
    items(&list["items"]).iter().try_for_each(|object| report(Change::Present(object)))?;
    let mut version = text(&list["metadata"]["resourceVersion"]).to_owned();
    loop {
        // The server ends each watch before the client's own timeout would.
        let query = format!("watch=true&allowWatchBookmarks=true&timeoutSeconds=100&resourceVersion={version}");
        let stream = api.request(Method::GET, &format!("/api/v1/{resource}?{query}")).send();
        for line in BufReader::new(stream.and_then(|it| it.error_for_status()).map_err(|_| Retry)?).lines() {
            let event: Value = line.ok().and_then(|line| serde_json::from_str(&line).ok()).ok_or(Retry)?;
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" => report(Change::Present(&event["object"]))?,
                "DELETED" => report(Change::Deleted(&event["object"]))?,
                "BOOKMARK" => {}
                _ => return Err(Retry),
            }
            version = text(&event["object"]["metadata"]["resourceVersion"]).to_owned();
        }
    }
}
