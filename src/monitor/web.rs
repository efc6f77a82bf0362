//! The server of `--web`. It only reads.

use std::net::{IpAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use parking_lot::Mutex;
use sluiceway_connector::{Error, Result};
use tokio::sync::oneshot;

use super::{Shown, metrics};

const HEADERS: [(HeaderName, &str); 3] = [
    // Even if users' text were taken for markup, it could run nothing and fetch nothing.
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

const FILES: [(&str, &str, &str); 6] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css", include_str!("page/page.css")),
    ("/page.js", "text/javascript", include_str!("page/page.js")),
    ("/graph.js", "text/javascript", include_str!("page/graph.js")),
    ("/charts.js", "text/javascript", include_str!("page/charts.js")),
    ("/spell.js", "text/javascript", include_str!("page/spell.js")),
];

type Shared = Arc<Mutex<Shown>>;

/// `HOST:PORT`, or a port alone for loopback.
pub(crate) fn parse_address(text: &str) -> Result<String> {
    match text.rsplit_once(':').unwrap_or(("", text)) {
        (_, port) if port.parse::<u16>().is_err() => Err(Error::lasting("expected a port such as 8081, or HOST:PORT")),
        ("", port) => Ok(format!("127.0.0.1:{port}")),
        _ => Ok(text.to_owned()),
    }
}

/// Dropping it frees the port.
pub(super) struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            let _ = thread.join();
        }
    }
}

pub(super) fn serve(address: &str, shown: Shared) -> Result<Server> {
    let address = parse_address(address).map_err(|error| error.at("--web"))?;
    start(&address, shown).map_err(|cause| Error::lasting(format_args!("cannot serve --web at {address}: {cause}")))
}

fn start(address: &str, shown: Shared) -> std::io::Result<Server> {
    let listener = TcpListener::bind(address)?;
    let (local, (running, ended)) = (listener.local_addr()?, oneshot::channel());
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    runtime.spawn(axum::serve(listener, routes(shown, local.ip().is_loopback())).into_future());
    let thread = std::thread::Builder::new().name("web".to_owned()).spawn(move || drop(runtime.block_on(ended)))?;
    tracing::info!("the job's page is at http://{local}/");
    Ok(Server(Some((running, thread))))
}

fn routes(shown: Shared, is_private: bool) -> Router {
    let live =
        Router::new().route("/status.json", get(status)).route("/metrics", get(scrape)).route("/healthz", get(health));
    let all = FILES.into_iter().fold(live, |routes, (path, kind, text)| {
        routes.route(path, get(move || async move { ([(header::CONTENT_TYPE, kind)], text) }))
    });
    all.layer(from_fn_with_state(is_private, guard)).with_state(shown)
}

/// A site could point its own name at loopback, and so read the page through its visitor's browser.
async fn guard(State(is_private): State<bool>, request: Request, next: Next) -> Response {
    let is_ours = |host: &str| host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let asked = request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    if is_private && asked.is_some_and(|asked| !asked.is_ok_and(|asked| is_ours(asked.host()))) {
        return (StatusCode::FORBIDDEN, "On loopback, ask for localhost or an IP address.\n").into_response();
    }
    (HEADERS, next.run(request).await).into_response()
}

async fn status(State(shown): State<Shared>) -> Response {
    typed("application/json", serde_json::to_string(&*shown.lock()))
}

async fn scrape(State(shown): State<Shared>) -> Response {
    typed("text/plain; version=0.0.4; charset=utf-8", metrics::of(&shown.lock().status))
}

async fn health(State(shown): State<Shared>) -> (StatusCode, String) {
    let diagnosis = &shown.lock().status.diagnosis;
    let code = if diagnosis.is_healthy { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, format!("{}\n", diagnosis.sentence))
}

fn typed(kind: &'static str, body: Result<String, impl ToString>) -> Response {
    let body = body.map(|body| ([(header::CONTENT_TYPE, kind)], body));
    body.map_err(|cause| (StatusCode::INTERNAL_SERVER_ERROR, cause.to_string())).into_response()
}
