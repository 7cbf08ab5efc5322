//! The kubelet's `/containerLogs/NAMESPACE/POD/CONTAINER`, from which the API server fetches a pod's log.

use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::PoisonError;

use super::super::http::{Request, respond};
use super::container::Run;
use super::{Shared, State};

type Query = HashMap<String, String>;

/// The positions stay valid for as long as the pod exists.
struct Source {
    pod_uid: String,
    container: usize,
    run: usize,
}

pub fn serve(shared: &Shared, request: &Request, out: &mut dyn Write) {
    let (path, query) = request.target.split_once('?').unwrap_or((&request.target, ""));
    let query: Query = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let source = locate(&shared.lock(), path, &query);
    match source {
        Ok(source) => drop(stream(shared, &source, &query, out)),
        Err((code, why)) => respond(out, code, "content-type: text/plain\r\n", why.as_bytes()),
    }
}

fn is_set(query: &Query, option: &str) -> bool {
    query.get(option).is_some_and(|value| value == "true")
}

fn locate(state: &State, path: &str, query: &Query) -> Result<Source, (u16, String)> {
    let ["", "containerLogs", namespace, name, container_name] = path.split('/').collect::<Vec<_>>()[..] else {
        return Err((404, "the lab's node serves only logs".to_owned()));
    };
    if let Some(option) = query.keys().find(|option| option.starts_with("since")) {
        return Err((400, format!("the lab's node does not know {option}")));
    }
    let found = state.pods.iter().find(|(_, pod)| pod.namespace() == namespace && pod.name() == name);
    let (uid, pod) = found.ok_or((404, format!("pod {name:?} does not exist")))?;
    let subject = format!("container {container_name:?} in pod {name:?}");
    let at = pod.containers.iter().position(|it| it.name() == container_name);
    let at = at.ok_or((404, format!("{subject} is not available")))?;
    let container = &pod.containers[at];
    let run = if is_set(query, "previous") {
        container.previous().ok_or((400, format!("previous terminated {subject} not found")))?
    } else {
        let reason = container.waiting.as_ref().map_or("ContainerCreating", |(reason, _)| reason);
        container.runs.len().checked_sub(1).ok_or((400, format!("{subject} is waiting to start: {reason}")))?
    };
    Ok(Source { pod_uid: uid.clone(), container: at, run })
}

impl Source {
    fn run<'a>(&self, state: &'a State) -> Option<&'a Run> {
        Some(&state.pods.get(&self.pod_uid)?.containers[self.container].runs[self.run])
    }
}

/// With `follow`, the answer stays open until the container exits.
fn stream(shared: &Shared, source: &Source, query: &Query, out: &mut dyn Write) -> io::Result<()> {
    let limit = |option: &str| query.get(option).and_then(|value| value.parse().ok()).unwrap_or(usize::MAX);
    let mut next = source.run(&shared.lock()).map_or(0, |run| run.log.len().saturating_sub(limit("tailLines")));
    let mut bytes_left = limit("limitBytes");
    out.write_all(
        b"HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: text/plain\r\ntransfer-encoding: chunked\r\n\r\n",
    )?;
    while bytes_left > 0 {
        out.flush()?;
        let has_more_to_come = |state: &mut State| {
            is_set(query, "follow") && source.run(state).is_some_and(|run| run.exit.is_none() && run.log.len() == next)
        };
        let state = shared.changed.wait_while(shared.lock(), has_more_to_come).unwrap_or_else(PoisonError::into_inner);
        let mut chunk = Vec::new();
        for (time, line) in source.run(&state).map_or(&[][..], |run| &run.log[next..]) {
            if is_set(query, "timestamps") {
                write!(chunk, "{time:.9} ")?;
            }
            writeln!(chunk, "{line}")?;
            next += 1;
        }
        drop(state);
        if chunk.is_empty() {
            break;
        }
        chunk.truncate(bytes_left);
        bytes_left -= chunk.len();
        out.write_all(&[format!("{:x}\r\n", chunk.len()).as_bytes(), &chunk, b"\r\n"].concat())?;
    }
    out.write_all(b"0\r\n\r\n")
}
