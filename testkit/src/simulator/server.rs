use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use forgegate_core::transport::{Body, Bytes, Request, Response, Url, header};
use forgegate_core::{Error, ErrorKind, Result};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, TryStreamExt};
use http_body::Frame;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::task::JoinSet;

use super::{Service, Simulator};

type HttpResponse = http::Response<UnsyncBoxBody<Bytes, Error>>;
type Handler = Arc<dyn Fn(http::Request<Incoming>) -> BoxFuture<'static, Result<HttpResponse>> + Send + Sync>;

/// A simulator on a socket. Dropping it closes the socket and its connections. Use real time with it, not paused.
#[derive(Debug)]
#[must_use = "dropping a server stops it"]
pub struct Server {
    url: Url,
    address: Option<SocketAddr>,
    accepting: JoinSet<()>,
    /// Bound and not listening, which refuses connections and keeps the port from being given to another test.
    placeholder: Option<TcpSocket>,
}

impl Server {
    /// The root of the API.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Closes its connections and refuses new ones. To come back, pass it to [`Simulator::serve_again`].
    pub async fn refuse_connections(&mut self) -> io::Result<()> {
        self.accepting.shutdown().await;
        self.placeholder = self.address.map(bound).transpose()?;
        Ok(())
    }
}

impl<F: Service> Simulator<F> {
    /// Serves it over HTTP on a free loopback port, under the path of its base URL.
    pub async fn serve(&self) -> io::Result<Server> {
        self.serve_tcp(bound((Ipv4Addr::LOCALHOST, 0).into())?)
    }

    /// Serves it again on the TCP port of a `server` that refuses connections.
    pub async fn serve_again(&self, server: &mut Server) -> io::Result<()> {
        let socket = server.placeholder.take().ok_or_else(|| io::Error::other("the server refuses no TCP port"))?;
        *server = self.serve_tcp(socket)?;
        Ok(())
    }

    /// Serves it on a new unix socket, as gh's `http_unix_socket` expects: plain HTTP, with the provider's own `Host`.
    #[cfg(unix)]
    pub async fn serve_unix(&self, path: impl AsRef<Path>) -> io::Result<Server> {
        let listener = tokio::net::UnixListener::bind(path)?;
        let (url, mut accepting) = (self.base_url().clone(), JoinSet::new());
        let handler = self.handler(url.clone());
        accepting.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                converse(&mut connections, stream, &handler);
            }
        });
        Ok(Server { url, address: None, accepting, placeholder: None })
    }

    fn serve_tcp(&self, socket: TcpSocket) -> io::Result<Server> {
        let listener = socket.listen(4096)?;
        let address = listener.local_addr()?;
        let url = Url::parse(&format!("http://{address}{}", self.base_url().path())).map_err(io::Error::other)?;
        let mut accepting = JoinSet::new();
        accepting.spawn(accept(listener, self.handler(url.clone())));
        Ok(Server { url, address: Some(address), accepting, placeholder: None })
    }

    fn handler(&self, base_url: Url) -> Handler {
        let simulator = self.clone();
        Arc::new(move |request| {
            let (simulator, base_url) = (simulator.clone(), base_url.clone());
            async move { simulator.exchange(from_http(request, &base_url)?, &base_url).await.map(into_http) }.boxed()
        })
    }
}

fn bound(address: SocketAddr) -> io::Result<TcpSocket> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    Ok(socket)
}

async fn accept(listener: TcpListener, handler: Handler) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        stream.set_nodelay(true).ok();
        converse(&mut connections, stream, &handler);
    }
}

/// Serves one connection. When the handler fails, hyper closes it with no reply.
fn converse(
    connections: &mut JoinSet<()>,
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    handler: &Handler,
) {
    while connections.try_join_next().is_some() {}
    let handler = Arc::clone(handler);
    let service = service_fn(move |request| handler(request));
    connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service).map(drop));
}

fn from_http(request: http::Request<Incoming>, base_url: &Url) -> Result<Request> {
    let (head, body) = request.into_parts();
    let host = head.headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or(base_url.authority());
    let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
    let url = Url::parse(&format!("{}://{host}{path}", base_url.scheme()))
        .map_err(|error| Error::new(ErrorKind::InvalidInput, "the request has no valid URL").with_source(error))?;
    let cut_short = |error| Error::new(ErrorKind::Interrupted, "the request was cut short").with_source(error);
    let mut request = Request::new(head.method, url);
    request.headers = head.headers;
    request.body = Body::stream(body.into_data_stream().map_err(cut_short));
    Ok(request)
}

fn into_http(response: Response) -> HttpResponse {
    let (head, body) = response.into_parts();
    let mut response = http::Response::new(match body.as_bytes() {
        Some(bytes) => Full::new(bytes.clone()).map_err(|never| match never {}).boxed_unsync(),
        None => StreamBody::new(body.into_stream().map_ok(Frame::data)).boxed_unsync(),
    });
    (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
    response
}
