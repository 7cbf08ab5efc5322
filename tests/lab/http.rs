//! A small HTTP/1.1 server on loopback. It answers one request for each connection, so it can drop any of them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};

use super::authority::{Authority, Identity};

pub struct Request {
    pub method: String,
    pub target: String,
    /// With names in lower case.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
    /// In DER.
    pub client_certificate: Option<Vec<u8>>,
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
        Self::listen(port, identity.map(|identity| tls_config(identity, None)), handle)
    }

    /// Speaks TLS, and lets a client show a certificate from `authority`.
    pub fn with_client_certificates(
        authority: &Authority,
        handle: impl Fn(Request, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        Self::listen(0, Some(tls_config(authority.issue("server", None), Some(authority))), handle)
    }

    fn listen(
        port: u16,
        tls: Option<Arc<ServerConfig>>,
        handle: impl Fn(Request, &mut dyn Write) + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), is_stopped: Arc::default() };
        let (is_stopped, handle) = (server.is_stopped.clone(), Arc::new(handle));
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::Relaxed)) {
                let (handle, tls) = (handle.clone(), tls.clone());
                let _ = stream.set_nodelay(true);
                std::thread::spawn(move || match tls {
                    Some(tls) => {
                        let mut session = ServerConnection::new(tls).unwrap();
                        session.complete_io(&mut stream).ok()?;
                        let certificate = session.peer_certificates().map(|chain| chain[0].to_vec());
                        serve(StreamOwned::new(session, stream), certificate, &*handle)
                    }
                    None => serve(stream, None, &*handle),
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

pub fn tls_config(identity: Identity, of_clients: Option<&Authority>) -> Arc<ServerConfig> {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
    let provider = rustls::crypto::CryptoProvider::get_default().expect("the lab has installed one").clone();
    let builder = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions().unwrap();
    let verifier = of_clients.map_or_else(WebPkiClientVerifier::no_client_auth, |authority| {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(authority.pem.as_bytes()).unwrap()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider).allow_unauthenticated().build().unwrap()
    });
    Arc::new(builder.with_client_cert_verifier(verifier).with_single_cert(vec![certificate], key).unwrap())
}

fn serve(
    stream: impl Read + Write,
    client_certificate: Option<Vec<u8>>,
    handle: &impl Fn(Request, &mut dyn Write),
) -> Option<()> {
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
    handle(
        Request { method: words.next()?, target: words.next()?, headers, body, client_certificate },
        reader.get_mut(),
    );
    reader.get_mut().flush().ok()
}

/// `headers` are whole lines.
pub fn respond(out: &mut dyn Write, code: u16, headers: &str, body: &[u8]) {
    let head =
        format!("HTTP/1.1 {code} Status\r\nconnection: close\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
    let _ = out.write_all(&[head.as_bytes(), body].concat());
}
