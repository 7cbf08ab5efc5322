//! Opens the socket that leads to the API server, directly or through a proxy.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::{HeaderValue, Uri};
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tower::{BoxError, ServiceExt};
use url::Url;

use super::credentials::basic;
use super::tls::Tls;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Dialer {
    pub proxy: Option<Url>,
    /// For an HTTPS proxy, which client-go checks as it does the server.
    pub tls: Tls,
}

impl Dialer {
    pub async fn dial(self, server: Uri) -> Result<TokioIo<Socket>, BoxError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let Some(proxy) = &self.proxy else { return Ok(socket(tcp.oneshot(server).await?.into_inner(), false)) };

        let (host, port) = (proxy.host_str().unwrap_or_default(), proxy.port_or_known_default().unwrap_or(1080));
        let address: Uri = format!("{}://{host}:{port}", proxy.scheme()).parse()?;
        let through_proxy = async {
            if proxy.scheme().starts_with("socks") {
                let mut socks = SocksV5::new(address.clone(), tcp);
                if let Some((name, password)) = login(proxy) {
                    socks = socks.with_auth(name, password);
                }
                return Ok(socket(socks.oneshot(server).await?.into_inner(), false));
            }
            let to_proxy = self.tls.around(tcp, false);
            if self.forwards(&server) {
                return Ok(socket(TokioIo::new(to_proxy.oneshot(address.clone()).await?), true));
            }
            let mut tunnel = Tunnel::new(address.clone(), to_proxy);
            if let Some(authorization) = self.proxy_authorization() {
                tunnel = tunnel.with_auth(authorization);
            }
            Ok::<_, BoxError>(socket(TokioIo::new(tunnel.oneshot(server).await?), false))
        };
        let outcome = through_proxy.await;
        outcome
            .map_err(|error| format!("the proxy {host}:{port} failed: {}", super::transport::describe(&*error)).into())
    }

    /// Whether requests to `server` are given to the proxy itself, as plain HTTP is, and not sent through a tunnel.
    pub fn forwards(&self, server: &Uri) -> bool {
        server.scheme_str() == Some("http") && self.proxy.as_ref().is_some_and(|it| it.scheme().starts_with("http"))
    }

    pub fn proxy_authorization(&self) -> Option<HeaderValue> {
        let (name, password) = login(self.proxy.as_ref()?)?;
        basic(&name, &password).ok()
    }
}

fn login(proxy: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let has_login = !proxy.username().is_empty() || proxy.password().is_some();
    has_login.then(|| (decode(proxy.username()), decode(proxy.password().unwrap_or_default())))
}

trait Stream: AsyncRead + AsyncWrite + Send {}

impl<T: AsyncRead + AsyncWrite + Send> Stream for T {}

pub struct Socket {
    stream: Pin<Box<dyn Stream>>,
    is_forwarded: bool,
}

fn socket(stream: impl Stream + 'static, is_forwarded: bool) -> TokioIo<Socket> {
    TokioIo::new(Socket { stream: Box::pin(stream), is_forwarded })
}

impl Connection for Socket {
    fn connected(&self) -> Connected {
        Connected::new().proxy(self.is_forwarded)
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write(cx, bytes)
    }

    fn poll_write_vectored(mut self: Pin<&mut Self>, cx: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        self.stream.as_mut().poll_write_vectored(cx, parts)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.stream.as_mut().poll_shutdown(cx)
    }
}
