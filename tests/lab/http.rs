//! A small HTTP/1.1 server on loopback. It answers one request for each connection, so it can drop any of them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::authority::Identity;

pub struct Request {
    pub method: String,
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Stops listening when dropped.
pub struct Server {
    pub port: u16,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    /// Port 0 is any free one. With an identity, it speaks TLS.
    pub fn start(
        port: u16,
        identity: Option<Identity>,
        handle: impl Fn(Request, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), is_stopped: Arc::default() };
        let (is_stopped, handle, tls) = (server.is_stopped.clone(), Arc::new(handle), identity.map(tls_config));
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                let (handle, tls) = (handle.clone(), tls.clone());
                let _ = stream.set_nodelay(true);
                std::thread::spawn(move || match tls {
                    Some(tls) => serve(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), &*handle),
                    None => serve(stream, &*handle),
                });
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}

fn tls_config(identity: Identity) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().expect("the lab has installed one").clone();
    let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    Arc::new(builder.with_no_client_auth().with_single_cert(vec![certificate], key).unwrap())
}

fn serve(stream: impl Read + Write, handle: &impl Fn(Request, &mut dyn Write)) -> Option<()> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let start = lines.next()?;
    let headers: Vec<_> =
        lines.filter_map(|line| line.split_once(": ").map(|(name, it)| (name.to_lowercase(), it.to_owned()))).collect();
    let length =
        headers.iter().find(|(name, _)| name == "content-length").map_or(Some(0), |(_, it)| it.parse().ok())?;
    let mut body = vec![0; length];
    reader.read_exact(&mut body).ok()?;
    let mut words = start.split(' ').map(str::to_owned);
    handle(Request { method: words.next()?, target: words.next()?, headers, body }, reader.get_mut());
    reader.get_mut().flush().ok()
}

/// `headers` are whole lines.
pub fn respond(out: &mut dyn Write, code: u16, headers: &str, body: &[u8]) {
    let head =
        format!("HTTP/1.1 {code} Status\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    let _ = out.write_all(&[head.as_bytes(), body].concat());
}
