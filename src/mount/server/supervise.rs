//! Starting a command, passing signals on to it, and learning how it ended.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::libc;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;
use rustix::process::{WaitOptions, waitpid};

use crate::error::Error;
use crate::linux::processes;

const PASSED_ON: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Takes the signals that would end this process, so that they can be passed on.
pub struct Supervisor(SignalFd);

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let signals = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        Ok(Self(SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?))
    }

    /// A failure comes with the status that a shell would give.
    pub fn start(&self, command: &mut Command) -> Result<Pid, (u8, Error)> {
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(SigSet::all().thread_unblock()?)) };
        command.spawn().map(|child| Pid::from_raw(child.id() as i32)).map_err(|error| {
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            (status, Error::from(error).at(command.get_program().as_ref()))
        })
    }

    /// Returns the child's status as a shell would give it.
    pub fn wait_for(&self, child: Pid) -> io::Result<u8> {
        loop {
            if let Some((_, status)) = reap(Some(child))? {
                return Ok(status);
            }
            if let Some(signal) = self.next_signal()? {
                _ = kill(child, signal);
            }
        }
    }

    /// Waits until no child is left, and returns the status of the `first`.
    pub fn wait_for_all(&self, first: Pid) -> io::Result<u8> {
        let mut result = 0;
        loop {
            match reap(None) {
                Ok(Some((pid, status))) => result = if pid == first { status } else { result },
                Ok(None) => {
                    let Some(signal) = self.next_signal()? else { continue };
                    let children: Vec<_> = processes::children().collect();
                    for pid in children {
                        _ = kill(Pid::from_raw(pid as i32), signal);
                    }
                }
                Err(error) if error.raw_os_error() == Some(Errno::ECHILD as i32) => {
                    return Ok(result);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Waits for a signal, and returns it if it is to be passed on.
    fn next_signal(&self) -> io::Result<Option<Signal>> {
        let Some(received) = self.0.read_signal()? else { return Ok(None) };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // A key at the terminal has reached the command already.
        let is_from_a_key = received.ssi_code == libc::SI_KERNEL && signal != Signal::SIGHUP;
        Ok((signal != Signal::SIGCHLD && !is_from_a_key).then_some(signal))
    }
}

/// A child that has ended: this one, or any. Unlike nix, rustix knows the real-time signals.
fn reap(child: Option<Pid>) -> io::Result<Option<(Pid, u8)>> {
    let ended = match child {
        Some(child) => {
            waitpid(rustix::process::Pid::from_raw(child.as_raw()), WaitOptions::NOHANG)?
        }
        None => rustix::process::wait(WaitOptions::NOHANG)?,
    };
    Ok(ended.map(|(pid, status)| {
        let status = status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0));
        (Pid::from_raw(pid.as_raw_nonzero().get()), status as u8)
    }))
}
