//! A server before the real registry, for the answers that it cannot be made to give.

use std::io::Write;

use super::test_repository::{NO_REVISIONS, TestRepository};
use crate::lab::registry::PASSWORD;
use crate::support::Run;
use crate::support::http::{Request, Server, respond};

pub fn header<'a>(request: &'a Request, name: &str) -> &'a str {
    request.headers.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
}

pub fn parameter(request: &Request, name: &str) -> String {
    let query = request.target.split_once('?').unwrap_or_default().1;
    url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

/// Passes on each request that `intercept` does not answer.
pub fn front(
    repo: &TestRepository,
    has_tls: bool,
    intercept: impl Fn(&Request, &TestRepository, &mut dyn Write) -> Option<()> + Send + Sync + 'static,
) -> Server {
    let (repo, identity) = (repo.clone(), has_tls.then(|| repo.site.lab.authority.issue("registry", None)));
    Server::start(0, identity, move |request, out| {
        if intercept(&request, &repo, out).is_none() {
            let answer = repo.registry.request(request.method.parse().unwrap(), &request.target).send().unwrap();
            respond(out, answer.status().as_u16(), "", &answer.bytes().unwrap());
        }
    })
}

pub fn prune_through(front: &Server, repo: &TestRepository) -> Run {
    repo.prune_at(&format!("http://127.0.0.1:{}", front.port), PASSWORD, &format!("{NO_REVISIONS} --confirm"))
}

pub fn prune_through_tls(front: &Server, repo: &TestRepository) -> Run {
    repo.site.write("ca.crt", &repo.site.lab.authority.pem);
    let flags = format!("{NO_REVISIONS} --confirm -v --registry-ca-cert ca.crt");
    repo.prune_at(&format!("127.0.0.1:{}", front.port), PASSWORD, &flags)
}
