//! Finds out whether a mount's server is alive, without ever hanging on the mount.
//!
//! Each server listens on an abstract socket that is named after its mount's device number.
//! Connecting to the socket gives the server's process id, even while that process is stopped or
//! dying.

use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, UnixAddr, sockopt};

use crate::linux::mounts::{self, Mounted};
use crate::linux::processes::{self, State};
use crate::mount::status;
use crate::vfs::spawn;

/// How a mount's server is doing.
pub enum Server {
    Live(u32),
    Dead,
    /// The server belongs to another user, and cannot be asked.
    Private,
    /// The server does not answer, because it is stopped or very busy.
    Silent,
}

fn socket_name(mounted: &Mounted) -> String {
    format!("arcfs-server-{}", mounted.device)
}

/// Lets others find this process as the server of `mounted`.
pub fn announce(mounted: &Mounted) -> io::Result<()> {
    let address = SocketAddr::from_abstract_name(socket_name(mounted))?;
    let mut listener = UnixListener::bind_addr(&address);
    spawn("announce", move || {
        // The previous server that had this device number may not have ended yet.
        while listener.as_ref().is_err_and(|error| error.kind() == ErrorKind::AddrInUse) {
            thread::sleep(Duration::from_millis(100));
            listener = UnixListener::bind_addr(&address);
        }
        for connection in listener.iter().flat_map(UnixListener::incoming) {
            // If there is no free descriptor to accept a connection with, the thread waits, and the
            // connection stays queued.
            connection.map(drop).unwrap_or_else(|_| thread::sleep(Duration::from_secs(1)));
        }
    })
}

/// The state of the process that listens on the mount's socket. Any user can bind an abstract name,
/// so the listener counts only if it belongs to the mount's owner.
fn server_state(mounted: &Mounted) -> Option<State> {
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let stream = socket::socket(AddressFamily::Unix, SockType::Stream, flags, None).ok()?;
    let address = UnixAddr::new_abstract(socket_name(mounted).as_bytes()).ok()?;
    socket::connect(stream.as_raw_fd(), &address).ok()?;
    let peer = socket::getsockopt(&stream, sockopt::PeerCredentials).ok()?;
    (Some(peer.uid()) == mounted.owner && peer.pid() != 0)
        .then(|| processes::state(peer.pid() as u32))
}

/// See `disk::IS_PAUSED_MOUNT`.
pub fn is_paused_mount(real: &Path) -> bool {
    static POINTS: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        mounts::arcfs_mounts().into_iter().flatten().map(|mounted| mounted.point).collect()
    });
    POINTS.iter().any(|point| point.as_os_str() == real.as_os_str())
        && matches!(
            mounts::at(real).ok().flatten().and_then(|mounted| server_state(&mounted)),
            Some(State::Stopped)
        )
}

pub fn probe(mounted: &Mounted) -> Server {
    if let Some(State::Stopped) = server_state(mounted) {
        return Server::Silent;
    }
    match status::ask_pid(&mounted.point).map_err(|error| error.kind()) {
        Ok(pid) => Server::Live(pid),
        Err(ErrorKind::PermissionDenied) => Server::Private,
        Err(ErrorKind::NotConnected | ErrorKind::ConnectionAborted) => Server::Dead,
        // The server was killed, but a thread that is stuck in a notification keeps the connection open.
        Err(ErrorKind::TimedOut) if matches!(server_state(mounted), Some(State::Dying)) => {
            Server::Dead
        }
        Err(_) => Server::Silent,
    }
}
