//! Forks the server into a process of its own, and connects it to its caller by pipes.

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::RawFd;

use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{self, ForkResult, Pid};

use crate::error::{At, Error, Result};

/// Which of the two processes this is, with its view of the other.
pub enum Side {
    Caller(Server),
    Server(Caller),
}

/// The server, as its caller sees it.
pub struct Server {
    pid: Pid,
    ready: PipeReader,
    parent_pipe: PipeWriter,
}

/// The caller, as the server sees it.
pub struct Caller {
    ready: PipeWriter,
    /// If the mount is to end with the caller, this pipe yields a byte when the caller is done, and
    /// is closed if the caller dies.
    pub(super) parent_pipe: Option<PipeReader>,
    /// Whether the server's log goes on reaching the caller's standard error.
    pub keeps_stderr: bool,
    /// The descriptors that the caller had open besides the standard streams.
    inherited: Vec<RawFd>,
}

/// Forks into the caller and the server. It must be called before any thread is started.
pub fn split(mount_dies_with_caller: bool) -> Result<Side> {
    let open = fs::read_dir("/proc/self/fd").at("/proc/self/fd".as_ref())?.flatten();
    let mut inherited: Vec<RawFd> =
        open.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // Whatever this program has opened itself, such as its log file, is marked close-on-exec and must stay
    // open. If it were closed, a game's file could get its number, and with that the log's next line.
    inherited.retain(|fd| *fd > 2 && is_kept_across_exec(*fd));

    let ready = io::pipe()?;
    let parent_pipe = io::pipe()?;
    Ok(match fork()? {
        ForkResult::Parent { child } => {
            Side::Caller(Server { pid: child, ready: ready.0, parent_pipe: parent_pipe.1 })
        }
        ForkResult::Child => {
            let parent_pipe = mount_dies_with_caller.then_some(parent_pipe.0);
            Side::Server(Caller { ready: ready.1, parent_pipe, keeps_stderr: false, inherited })
        }
    })
}

fn is_kept_across_exec(fd: RawFd) -> bool {
    // SAFETY: F_GETFD only reads a flag, and fails with EBADF if no such descriptor is open.
    unsafe { nix::libc::fcntl(fd, nix::libc::F_GETFD) == 0 }
}

/// Forks. It must be called before any thread is started.
pub fn fork() -> io::Result<ForkResult> {
    // SAFETY: the process has one thread, so the child inherits no lock that is held.
    Ok(unsafe { unistd::fork() }?)
}

/// Runs `attempt` in a child process and returns its result, so that any side effect leaves this
/// process as it is.
pub fn succeeds_in_child(attempt: impl FnOnce() -> bool) -> bool {
    match fork() {
        Ok(ForkResult::Child) => std::process::exit(if attempt() { 0 } else { 1 }),
        Ok(ForkResult::Parent { child }) => {
            waitpid(child, None) == Ok(WaitStatus::Exited(child, 0))
        }
        Err(_) => false,
    }
}

impl Server {
    /// Waits until the tree can be read. `false` means that the server failed, and has said why.
    pub fn wait_until_ready(&mut self) -> Result<bool> {
        if self.ready.read_exact(&mut [0]).is_ok() {
            return Ok(true);
        }
        match waitpid(self.pid, None) {
            Ok(WaitStatus::Signaled(_, signal, _)) => {
                Err(Error::refused(format!("the server died of {signal}")))
            }
            _ => Ok(false),
        }
    }

    /// Tells the server to unmount, and waits for it to end. Any process that has this value may call
    /// it.
    pub fn stop(mut self) {
        // The server is resumed first, since a paused server would never end.
        if self.parent_pipe.write_all(&[0]).is_ok() {
            _ = nix::sys::signal::kill(self.pid, nix::sys::signal::Signal::SIGCONT);
        }
        _ = self.ready.read_to_end(&mut Vec::new());
        // The wait fails harmlessly if the server is the child of another process, or has been
        // reaped already.
        _ = waitpid(self.pid, None);
    }

    pub fn reap_if_ended(self) {
        _ = waitpid(self.pid, Some(nix::sys::wait::WaitPidFlag::WNOHANG));
    }
}

impl Caller {
    /// Detaches from the caller's terminal, streams and working folder, and tells the caller that
    /// the mount is ready.
    pub(super) fn release(mut self) -> io::Result<()> {
        unistd::setsid()?;
        unistd::chdir("/")?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        unistd::dup2_stdin(&null)?;
        unistd::dup2_stdout(&null)?;
        if !self.keeps_stderr {
            unistd::dup2_stderr(&null)?;
        }
        for fd in self.inherited {
            _ = unistd::close(fd);
        }
        self.ready.write_all(&[0])?;
        // The pipe is left open, since its closing tells the caller that this process has ended.
        std::mem::forget(self.ready);
        Ok(())
    }
}
