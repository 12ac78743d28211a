//! The HTTP server, and what each address answers.

use crate::access::AccessControl;
use crate::assets;
use crate::open_files::OpenFiles;
use crate::root::ServedPath;
use anyhow::{Context, Result};
use oxhttp::ListeningServer;
use oxhttp::model::header::{self, HeaderName, HeaderValue};
use oxhttp::model::{Body, Method, Request, Response, StatusCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// Unless a port is asked for, the first of these that is free; the same one suits a standing tunnel.
const USUAL_PORTS: std::ops::Range<u16> = 8765..8865;
const MOST_CONNECTIONS: usize = 256;
/// An idle connection is closed after this, which is longer than a browser keeps one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

/// The headers of every answer. The policy lets the page run only its own scripts, and speak only to
/// this server.
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, "default-src 'self'; img-src data:; frame-ancestors 'none'"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

pub struct Address {
    pub interface: IpAddr,
    /// The port to listen on; zero is any free one.
    pub port: Option<u16>,
    /// The name by which other machines know this one.
    pub host_name: String,
}

pub struct Server {
    /// The page's address, with the token.
    pub url: String,
    pub port: u16,
    listening: ListeningServer,
}

struct Handler {
    access: AccessControl,
    root: ServedPath,
    /// One request reads samples at a time, which bounds the memory.
    open_files: Mutex<OpenFiles>,
}

impl Server {
    /// Serves a folder, or one file. `job_outputs` lead from the folder to its jobs' outputs.
    pub fn start(path: &Path, job_outputs: &[PathBuf], address: Address) -> Result<Self> {
        let Address { interface, port, host_name } = address;
        let root = ServedPath::new(path, job_outputs)?;
        let mut open_files = OpenFiles::default();
        if let Some(file) = root.shown().lone_file() {
            open_files.open(&file)?;
        }
        let access = AccessControl::new((!interface.is_loopback()).then(|| host_name.clone()))?;
        let handler = Arc::new(Handler { access, root, open_files: Mutex::new(open_files) });
        let listen = |port: u16| {
            // The library does not tell which port it got, so a free one is found first.
            let address = TcpListener::bind(SocketAddr::new(interface, port))?.local_addr()?;
            let handler = handler.clone();
            let server = oxhttp::Server::new(move |request| handler.respond(request))
                .bind(address)
                .with_max_concurrent_connections(MOST_CONNECTIONS)
                .with_global_timeout(IDLE_TIMEOUT);
            server.spawn().map(|listening| (address, listening))
        };
        let usual = || {
            let mut tries = USUAL_PORTS.map(listen);
            let is_taken = |error: &std::io::Error| error.kind() == ErrorKind::AddrInUse;
            tries.find(|tried| !tried.as_ref().is_err_and(is_taken)).unwrap_or_else(|| listen(0))
        };
        let (address, listening) = port.map_or_else(usual, listen).with_context(|| match port {
            Some(port) => format!("cannot listen on {}", SocketAddr::new(interface, port)),
            None => format!("cannot listen on {interface}"),
        })?;
        let host = match interface.is_unspecified() {
            true => format!("{host_name}:{}", address.port()),
            false => address.to_string(),
        };
        Ok(Self {
            url: format!("http://{host}/{}/", handler.access.token),
            port: address.port(),
            listening,
        })
    }

    /// Returns only if the server fails.
    pub fn wait(self) -> Result<()> {
        Ok(self.listening.join()?)
    }
}

fn reply(status: StatusCode, kind: &'static str, body: impl Into<Body>) -> Response<Body> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([(header::CONTENT_TYPE, kind)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn refusal(status: StatusCode, reason: impl Into<String>) -> Response<Body> {
    reply(status, "text/plain; charset=utf-8", reason.into())
}

fn json(contents: impl Serialize) -> Result<Response<Body>> {
    Ok(reply(StatusCode::OK, "application/json", serde_json::to_vec(&contents)?))
}

fn parse<T: DeserializeOwned>(query: &str) -> Result<T> {
    Ok(serde_urlencoded::from_str(query)?)
}

impl Handler {
    fn respond(&self, request: &Request<Body>) -> Response<Body> {
        let host = request.headers().get(header::HOST);
        if !host.is_some_and(|host| self.access.allows_host(host.as_bytes())) {
            return refusal(StatusCode::FORBIDDEN, "This server does not answer to that name.");
        }
        let path = request.uri().path().trim_start_matches('/');
        let (token, name) = path.split_once('/').unwrap_or((path, ""));
        if !self.access.allows_token(token) {
            return refusal(
                StatusCode::FORBIDDEN,
                "Use the whole address that `echolith view` printed.",
            );
        }
        if token == path {
            // The page's own addresses are relative, and need the slash.
            let mut response = refusal(StatusCode::TEMPORARY_REDIRECT, "");
            let location =
                HeaderValue::try_from(format!("{token}/")).expect("the token is hexadecimal");
            response.headers_mut().insert(header::LOCATION, location);
            return response;
        }
        if request.method() != Method::GET {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "This server only shows.");
        }
        self.answer(name, request.uri().query().unwrap_or_default())
            .unwrap_or_else(|error| refusal(StatusCode::BAD_REQUEST, format!("{error:#}")))
    }

    fn answer(&self, name: &str, query: &str) -> Result<Response<Body>> {
        #[derive(serde::Deserialize)]
        struct Named {
            file: String,
        }
        let folder = self.root.shown();
        let file = || folder.find(&parse::<Named>(query)?.file);
        match name {
            "overview" => json(folder.overview()),
            "map" => json(folder.map()?),
            "description" => json(self.open_files().describe(&folder, &file()?)?),
            "value" => json(self.open_files().probe(&folder, &file()?, parse(query)?)?),
            "slice" => {
                let (request, scaling) = (parse(query)?, parse(query)?);
                let picture = self.open_files().draw(&folder, &file()?, request, scaling)?;
                let mut response = reply(StatusCode::OK, "image/jpeg", picture.jpeg);
                let range = serde_json::to_string(&picture.automatic_range)?;
                response.headers_mut().insert("x-automatic-range", range.try_into()?);
                if picture.is_draft {
                    response.headers_mut().insert("x-draft", HeaderValue::from_static("true"));
                }
                Ok(response)
            }
            _ => Ok(match assets::find(name) {
                Some((kind, text)) => reply(StatusCode::OK, kind, text),
                None => refusal(StatusCode::NOT_FOUND, "There is no such page."),
            }),
        }
    }

    fn open_files(&self) -> MutexGuard<'_, OpenFiles> {
        self.open_files.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
