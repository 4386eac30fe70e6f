//! The WebDAV front of the live tree. `guard` decides which requests get through, `dav-server` speaks
//! the protocol, and `files` gives it the tree.
//!
//! Each connection has a thread of its own, so a slow check holds up no other.

mod files;
mod guard;
#[cfg(not(target_os = "linux"))]
mod watcher;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use dav_server::DavHandler;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::error::{Error, Result};
use crate::inspect::mods::introduce_served;
use crate::layer::Purpose;
use crate::tree::Options;
use crate::vfs::{Settings, Uncached, Vfs, spawn};
use files::Files;
use guard::Guard;

const MOST_CONNECTIONS: usize = 256;
/// The limit on the request line and the headers together.
const LARGEST_HEAD: usize = 64 << 10;

/// A socket that listens, and the tree that it offers.
pub struct Server {
    listener: TcpListener,
    /// Each connection holds it, so its count of references is theirs.
    guard: Arc<Guard>,
}

impl Server {
    /// Opens the layers, and listens on `port`. With port 0 it takes a free one.
    pub fn open(mut layers: Options, settings: Settings, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(|error| {
            Error::from(error)
                .at(format!("127.0.0.1:{port}").as_ref())
                .hint("choose another --port")
        })?;
        #[cfg(target_os = "linux")]
        let watcher = crate::linux::inotify::InotifyWatcher::new("".as_ref(), true)?;
        #[cfg(not(target_os = "linux"))]
        let watcher = watcher::PortableWatcher::new();
        layers.purpose = Purpose::Serve;
        layers.reading.confine = true;
        let vfs = Arc::new(Vfs::open(layers, settings, Arc::new(watcher), None)?);
        introduce_served(&vfs.stack(), vfs.game.as_deref(), vfs.ignores_real_case);
        vfs.start(Arc::new(Uncached))?;

        let secret = format!("/{:016x}{:016x}", random()?, random()?);
        let handler = DavHandler::builder()
            .filesystem(Box::new(Files { vfs, run: random()? }))
            .strip_prefix(&secret)
            .autoindex(true)
            .read_buf_size(files::PIECE)
            .build_handler();
        let guard = Arc::new(Guard { port: listener.local_addr()?.port(), secret, handler });
        Ok(Self { listener, guard })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}/", self.guard.port, self.guard.secret)
    }

    pub fn run(self) -> ! {
        loop {
            let guard = self.guard.clone();
            let has_room = Arc::strong_count(&guard) <= MOST_CONNECTIONS + 1;
            let accepted = has_room.then(|| self.listener.accept().ok()).flatten();
            let start = |(stream, _)| {
                let converse =
                    || _ = converse(stream, guard).inspect_err(|error| log::debug!("{error}"));
                spawn("connection", converse).ok()
            };
            if accepted.and_then(start).is_none() {
                std::thread::sleep(Duration::from_millis(10));
            }
        }
    }
}

fn random() -> io::Result<u64> {
    getrandom::u64().map_err(|error| io::Error::other(error.to_string()))
}

/// Answers a connection's requests, until it is closed or has been idle for long.
fn converse(stream: TcpStream, guard: Arc<Guard>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let answer = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(guard.answer(request).await)
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let stream = TokioIo::new(tokio::net::TcpStream::from_std(stream)?);
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(guard::PATIENCE)
            .max_buf_size(LARGEST_HEAD);
        http.half_close(true).serve_connection(stream, answer).await.map_err(io::Error::other)
    })
}
