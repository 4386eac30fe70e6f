//! The HTTP front of the live tree. `admission` decides which requests get through, `dav` answers a network
//! drive, and `browser` the page that shows the assets.
//!
//! Each connection has a thread of its own, so a slow check holds up no other.

mod admission;
mod browser;
mod catalogue;
mod dav;
mod impatient;
mod reply;
#[cfg(not(target_os = "linux"))]
mod watcher;

use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};

use crate::error::{Error, Result};
use crate::inspect::mods::introduce_served;
use crate::layer::Purpose;
use crate::tree::Options;
use crate::vfs::{Settings, Uncached, Vfs, spawn};
use admission::Admission;
use dav::Share;
use impatient::Impatient;

const MOST_CONNECTIONS: usize = 256;
/// How long a download may stall while other clients must wait for a connection.
const PATIENCE_WHEN_FULL: Duration = Duration::from_secs(3);
/// The limit on the request line and the headers together.
const LARGEST_HEAD: usize = 64 << 10;

/// A socket that listens, and the tree that it offers.
pub struct Server {
    listener: TcpListener,
    /// Each connection holds it, so its count of references is theirs.
    admission: Arc<Admission>,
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
        let share = Share { vfs, secret, run: random()? };
        let admission = Arc::new(Admission {
            port: listener.local_addr()?.port(),
            share,
            browser: Default::default(),
        });
        Ok(Self { listener, admission })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}{}/", self.admission.port, self.admission.share.secret)
    }

    pub fn run(self) -> ! {
        loop {
            let admission = self.admission.clone();
            let has_room = Arc::strong_count(&admission) <= MOST_CONNECTIONS + 1;
            let accepted = has_room.then(|| self.listener.accept().ok()).flatten();
            let start = |(stream, _)| {
                let converse =
                    || _ = converse(stream, admission).inspect_err(|error| log::debug!("{error}"));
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
fn converse(stream: TcpStream, admission: Arc<Admission>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    stream.set_nonblocking(true)?;
    let answer = hyper::service::service_fn(|request| async {
        Ok::<_, Infallible>(admission.answer(request).await)
    });
    let patience = || {
        if Arc::strong_count(&admission) > MOST_CONNECTIONS {
            PATIENCE_WHEN_FULL
        } else {
            admission::PATIENCE
        }
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let stream =
            TokioIo::new(Impatient::new(tokio::net::TcpStream::from_std(stream)?, patience));
        let mut http = http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(admission::PATIENCE)
            .max_buf_size(LARGEST_HEAD);
        http.half_close(true).serve_connection(stream, answer).await.map_err(io::Error::other)
    })
}
