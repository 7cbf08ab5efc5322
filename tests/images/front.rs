//! A server before the real registry, for the answers that it cannot be made to give.

use std::io::Write;

use super::shelf::{NO_REVISIONS, Shelf};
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
    shelf: &Shelf,
    has_tls: bool,
    intercept: impl Fn(&Request, &Shelf, &mut dyn Write) -> Option<()> + Send + Sync + 'static,
) -> Server {
    let (shelf, identity) = (shelf.clone(), has_tls.then(|| shelf.site.lab.authority.issue("registry", None)));
    Server::start(0, identity, move |request, out| {
        if intercept(&request, &shelf, out).is_none() {
            let answer = shelf.registry.request(request.method.parse().unwrap(), &request.target).send().unwrap();
            respond(out, answer.status().as_u16(), "", &answer.bytes().unwrap());
        }
    })
}

pub fn prune_through(front: &Server, shelf: &Shelf) -> Run {
    shelf.prune_at(&format!("http://127.0.0.1:{}", front.port), PASSWORD, &format!("{NO_REVISIONS} --confirm"))
}

pub fn prune_through_tls(front: &Server, shelf: &Shelf) -> Run {
    shelf.site.write("ca.crt", &shelf.site.lab.authority.pem);
    let flags = format!("{NO_REVISIONS} --confirm -v --registry-ca-cert ca.crt");
    shelf.prune_at(&format!("127.0.0.1:{}", front.port), PASSWORD, &flags)
}
