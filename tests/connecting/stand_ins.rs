//! Stand-ins for API servers and proxies, which note who came and by which way.

use std::collections::BTreeSet;
use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::{ServerConnection, StreamOwned};
use serde_json::json;

use crate::lab::authority::Identity;
use crate::support::http::{Request, respond, tls_config};

#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<BTreeSet<String>>>);

impl Log {
    fn note(&self, line: String) {
        self.0.lock().unwrap().insert(line);
    }

    pub fn take(&self) -> String {
        Vec::from_iter(std::mem::take(&mut *self.0.lock().unwrap())).join(" ")
    }
}

/// Serves ConfigMaps, of which it has none, and notes each request for one. A client certificate is known by a name
/// like `holder-1`.
pub fn api_server(name: &'static str, needs_login: bool, log: &Log) -> impl Fn(Request, &mut dyn Write) + use<> {
    let log = log.clone();
    move |request, out| {
        let holder =
            request.client_certificate.as_ref().and_then(|der| der.windows(8).find(|it| it.starts_with(b"holder-")));
        let mut who: Vec<String> = holder.map(|name| String::from_utf8_lossy(name).into_owned()).into_iter().collect();
        who.extend(request.headers.iter().filter(|(name, _)| name == "authorization").map(|(_, it)| readable(it)));
        if needs_login && who.is_empty() {
            return respond(out, 401, "", b"");
        }
        let acting = request
            .headers
            .iter()
            .filter_map(|(name, it)| Some(format!("{}={it}", name.strip_prefix("impersonate-")?)));
        who.extend(BTreeSet::from_iter(acting));
        let path = request.target.split('?').next().unwrap_or_default();
        let (prefix, route) = path.split_at(path.find("/api").unwrap_or_default());
        let kind = json!({"group": "", "version": "v1", "kind": "ConfigMap"});
        let resource = json!({"resource": "configmaps", "responseKind": kind, "scope": "Namespaced", "verbs": ["get"]});
        let core = json!({"metadata": {}, "versions": [{"version": "v1", "resources": [resource]}]});
        let groups =
            |items| json!({"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList", "items": items});
        let (code, body) = match route {
            "/api" => (200, groups(vec![core])),
            "/apis" => (200, groups(Vec::new())),
            _ if route.ends_with("/openapi/v3") => (200, json!({"paths": {}})),
            _ => (404, json!({"kind": "Status", "apiVersion": "v1", "code": 404, "reason": "NotFound"})),
        };
        if let Some((namespace, _)) =
            route.strip_prefix("/api/v1/namespaces/").and_then(|it| it.split_once("/configmaps"))
        {
            log.note(format!("{name}{prefix} in {namespace} as [{}]", who.join(", ")));
        }
        let form = if body["items"].is_array() { ";g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList" } else { "" };
        respond(out, code, &format!("content-type: application/json{form}\r\n"), body.to_string().as_bytes());
    }
}

fn readable(authorization: &str) -> String {
    match authorization.strip_prefix("Basic ") {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap(),
        None => authorization.trim_start_matches("Bearer ").to_owned(),
    }
}

/// Stops listening when dropped.
pub struct Relay {
    pub port: u16,
    _alive: Arc<()>,
}

impl Drop for Relay {
    fn drop(&mut self) {
        self._alive = Arc::default();
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

/// Serves each connection in a thread of its own.
fn listen(serve: impl Fn(TcpStream) -> Option<()> + Clone + Send + 'static) -> Relay {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let relay = Relay { port: listener.local_addr().unwrap().port(), _alive: Arc::default() };
    let alive = Arc::downgrade(&relay._alive);
    std::thread::spawn(move || {
        for client in listener.incoming().flatten().take_while(|_| alive.strong_count() > 0) {
            let serve = serve.clone();
            std::thread::spawn(move || serve(client));
        }
    });
    relay
}

/// An HTTP and SOCKS proxy. Whichever host it is asked for, it goes to loopback, and only to these ports.
pub fn relay(name: &'static str, ports: Vec<u16>, log: &Log) -> Relay {
    let log = log.clone();
    listen(move |mut client| {
        let first = read(&mut client, 1)?;
        let (way, port, opening) = if first == [5] { socks(&mut client)? } else { http(&mut client, first)? };
        log.note(format!("via {name} {way}").trim().to_owned());
        let mut server = TcpStream::connect(("127.0.0.1", *ports.iter().find(|it| **it == port)?)).ok()?;
        server.write_all(&opening).ok()?;
        for (mut from, mut to) in [(client.try_clone().ok()?, server.try_clone().ok()?), (server, client)] {
            let _ = to.set_nodelay(true);
            std::thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Write)));
        }
        Some(())
    })
}

/// The same proxy as an `https://` one.
pub fn behind_tls(proxy: &Relay, identity: Identity) -> Relay {
    let (port, config) = (proxy.port, tls_config(identity, None));
    listen(move |mut client| {
        let mut session = ServerConnection::new(config.clone()).ok()?;
        session.complete_io(&mut client).ok()?;
        let mut proxy = TcpStream::connect(("127.0.0.1", port)).ok()?;
        // A TLS session cannot be split between two threads, so one thread looks each way in turn.
        for socket in [&client, &proxy] {
            socket.set_read_timeout(Some(Duration::from_millis(2))).and(socket.set_nodelay(true)).ok()?;
        }
        let mut client = StreamOwned::new(session, client);
        loop {
            pass_on(&mut client, &mut proxy)?;
            pass_on(&mut proxy, &mut client)?;
        }
    })
}

/// `None` once either side has closed.
fn pass_on(from: &mut impl Read, to: &mut impl Write) -> Option<()> {
    let mut bytes = [0; 16 << 10];
    match from.read(&mut bytes) {
        Ok(0) => None,
        Ok(count) => to.write_all(&bytes[..count]).ok(),
        Err(error) => matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted).then_some(()),
    }
}

fn read(client: &mut TcpStream, count: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; count];
    client.read_exact(&mut bytes).ok().map(|()| bytes)
}

/// How the client asks, the port that it asks for, and what the server is to get first.
type Wish = (String, u16, Vec<u8>);

fn http(client: &mut TcpStream, mut head: Vec<u8>) -> Option<Wish> {
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read(client, 1)?);
    }
    let head = String::from_utf8(head).ok()?;
    let is_login = |(name, _): &(&str, &str)| name.eq_ignore_ascii_case("proxy-authorization");
    let login = head.lines().filter_map(|line| line.split_once(": ")).find(is_login).map(|(_, it)| readable(it));
    let (login, target) = (login.unwrap_or_default(), head.split(' ').nth(1)?);
    let address = target.trim_start_matches("http://").split('/').next()?;
    let port = address.rsplit(':').next()?.parse().ok()?;
    if head.starts_with("CONNECT") {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").ok()?;
        return Some((format!("CONNECT {login}"), port, Vec::new()));
    }
    Some((format!("forwarding {login}"), port, head.replacen(&format!("http://{address}"), "", 1).into()))
}

fn socks(client: &mut TcpStream) -> Option<Wish> {
    let counted = |client: &mut TcpStream| read(client, 1).and_then(|count| read(client, count[0].into()));
    let has_login = counted(client)?.contains(&2);
    client.write_all(&[5, if has_login { 2 } else { 0 }]).ok()?;
    let mut login = Vec::new();
    if has_login {
        read(client, 1)?;
        login = [counted(client)?, counted(client)?].join(&b':');
        client.write_all(&[1, 0]).ok()?;
    }
    let _host = if read(client, 4)?[3] == 1 { read(client, 4)? } else { counted(client)? };
    let port = u16::from_be_bytes(read(client, 2)?.try_into().ok()?);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).ok()?;
    Some((format!("SOCKS {}", String::from_utf8(login).ok()?), port, Vec::new()))
}
