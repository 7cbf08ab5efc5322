//! The one step that is taken without the lock: creating the Namespaces that the lock and the objects need.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::cluster::{Cluster, Mode, Reader};
use crate::event::{Event, Events};
use crate::object::{Object, kinds, marks};
use crate::plan::{Action, Plan};
use crate::problem::Problem;

const POLL_EVERY: Duration = Duration::from_millis(250);

/// Returns the names of those that it has created and that belong to no tag.
pub async fn create_namespaces(
    cluster: &Cluster,
    plan: &Plan,
    timeout: Duration,
    events: &Events,
) -> Result<Vec<String>, Problem> {
    let mut created = Vec::new();
    for namespace in plan.first_namespaces() {
        // One that has a tag is reported by its own step.
        if create(cluster, namespace, timeout, events).await? && marks::tag(namespace).is_none() {
            events.send(Event::Done(&namespace.id(), Action::Create));
            created.push(namespace.name().to_owned());
        }
    }
    Ok(created)
}

/// False if someone else has been quicker. An old one that is being deleted is waited for.
async fn create(cluster: &Cluster, namespace: &Object, timeout: Duration, events: &Events) -> Result<bool, Problem> {
    let (id, resource, started) = (namespace.id(), kinds::namespaces(), Instant::now());
    loop {
        match cluster.create(&resource, namespace, Mode::default()).await {
            Ok(_) => return Ok(true),
            Err(error) if error.already_exists() => {}
            Err(error) => return Err(error.during(format!("cannot create {id}")).code("namespace-not-created")),
        }
        match cluster.get_by_id(&resource, &id).await {
            Ok(live) if live.as_ref().is_none_or(Object::is_terminating) => {}
            _ => return Ok(false),
        }
        let (why, elapsed) = ("it is still being deleted", started.elapsed());
        if elapsed >= timeout {
            return Err(Problem::new(format!("cannot create {id}: {why}")).code("namespace-not-created"));
        }
        events.send(Event::Waiting { what: "an old object to go", pending: &[(&id, why)], total: 1, elapsed });
        cluster.unless_stopped(sleep(POLL_EVERY)).await.map_err(Problem::new)?;
    }
}
