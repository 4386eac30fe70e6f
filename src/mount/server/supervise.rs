//! Starting a command, passing signals on to it, and learning how it ended.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, getpgid};
use rustix::process::{WaitId, WaitIdOptions, WaitOptions, waitid, waitpid};

use super::witness::{SAME_OCCASION, Witness};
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

/// Catches the signals that would end this process, so that they can be passed on to the command.
pub struct Supervisor {
    signals: SignalFd,
    /// `play` forwards its signals to the keeper through this pipe, as one byte each. Real signals
    /// would merge with those sent directly to the keeper at the same moment, and the keeper could
    /// not tell the two apart.
    from_front: PipeReader,
    to_keeper: PipeWriter,
}

/// A signal that is to be passed on.
struct CaughtSignal {
    signal: Signal,
    /// Whether the signal was sent to this very process, and not forwarded by `play`.
    is_direct: bool,
}

impl Supervisor {
    pub fn new() -> io::Result<Self> {
        let signals = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        let signals = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;
        let (from_front, to_keeper) = io::pipe()?;
        Ok(Self { signals, from_front, to_keeper })
    }

    /// Starts the command. An error comes with the exit status that a shell would give.
    pub fn start(&self, command: &mut Command) -> Result<Pid, (u8, Error)> {
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(|| Ok(SigSet::all().thread_unblock()?)) };
        command.spawn().map(|child| Pid::from_raw(child.id() as i32)).map_err(|error| {
            let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            (status, Error::from(error).at(command.get_program().as_ref()))
        })
    }

    /// Waits for the keeper, and returns its status as a shell would give it. The keeper decides which
    /// signals the game is to get.
    pub fn wait_for_keeper(&self, keeper: Pid) -> io::Result<u8> {
        loop {
            if let Some((_, status)) = reap(Some(keeper))? {
                return Ok(status);
            }
            if let Some(signal) = self.read_signal()? {
                (&self.to_keeper).write_all(&[signal as u8])?;
            }
        }
    }

    /// Waits for the command `first`, and as a keeper for all other children too. Returns the command's status
    /// as a shell would give it.
    pub fn wait_for(&self, first: Pid, role: Role, mut witness: Witness) -> io::Result<u8> {
        let mut result = 0;
        let mut occasion: Option<Occasion> = None;
        loop {
            let ended = match role {
                Role::Keeper => reap(None)?,
                // The server is a child too, and is not to be waited for here.
                Role::Parent => match (reap(Some(first))?, witness.pid()) {
                    (None, Some(shell)) => reap(Some(shell))?,
                    (ended, _) => ended,
                },
            };
            if let Some((pid, status)) = ended {
                if witness.pid() == Some(pid) {
                    witness.note_end(status);
                    continue;
                }
                if pid == first {
                    result = status;
                }
                witness.stop();
                if role == Role::Parent || !has_children() {
                    return Ok(result);
                }
                witness.start();
            } else if let Some(over) = occasion.take_if(|known| known.time_left().is_zero()) {
                over.pass_on(first, role, &witness);
            } else if let Some(received) =
                self.next_signal(occasion.as_ref().map(Occasion::time_left))?
            {
                let occasion = occasion.get_or_insert_with(Occasion::new);
                occasion.signals.add(received.signal);
                occasion.reached_keeper |= role == Role::Keeper && received.is_direct;
            }
        }
    }

    /// Waits up to `limit` for a signal, whether sent directly or forwarded.
    fn next_signal(&self, limit: Option<Duration>) -> io::Result<Option<CaughtSignal>> {
        let timeout = limit.map(|limit| limit.as_millis() as u16 + 1);
        let sources = [self.signals.as_fd(), self.from_front.as_fd()];
        let mut polled = sources.map(|source| PollFd::new(source, PollFlags::POLLIN));
        _ = poll(&mut polled, timeout);
        let [has_direct, has_handed_on] = polled.map(|source| source.any() == Some(true));
        if has_direct {
            return Ok(self.read_signal()?.map(|signal| CaughtSignal { signal, is_direct: true }));
        }
        if !has_handed_on {
            return Ok(None);
        }
        let mut number = [0];
        (&self.from_front).read_exact(&mut number)?;
        Ok(Some(CaughtSignal { signal: Signal::try_from(i32::from(number[0]))?, is_direct: false }))
    }

    /// Waits for a signal to this process, and returns it if it is to be passed on.
    fn read_signal(&self) -> io::Result<Option<Signal>> {
        let Some(received) = self.signals.read_signal()? else { return Ok(None) };
        let signal = Signal::try_from(received.ssi_signo as i32)?;
        // A signal from a key such as Ctrl-C goes to the whole foreground group, so the command has
        // had it already.
        let is_from_a_key = received.ssi_code == libc::SI_KERNEL && signal != Signal::SIGHUP;
        Ok((signal != Signal::SIGCHLD && !is_from_a_key).then_some(signal))
    }
}

/// The relation of this process to the command.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// This process is the command's parent, and is in the same process group.
    Parent,
    /// This process also adopts the command's orphans. It has a process group of its own, and
    /// `play` forwards signals to it.
    Keeper,
}

/// The signals that have arrived at about the same time, and so probably come from one sender.
struct Occasion {
    start: Instant,
    signals: SigSet,
    /// Whether one of the signals was sent directly to the keeper. A signal to the command's
    /// process group does not reach the keeper.
    reached_keeper: bool,
}

impl Occasion {
    fn new() -> Self {
        Self { start: Instant::now(), signals: SigSet::empty(), reached_keeper: false }
    }

    fn time_left(&self) -> Duration {
        SAME_OCCASION.saturating_sub(self.start.elapsed())
    }

    /// Sends each signal once to each child that has not had it.
    fn pass_on(self, first: Pid, role: Role, witness: &Witness) {
        let children = match role {
            Role::Parent => vec![first],
            Role::Keeper => processes::children().map(|pid| Pid::from_raw(pid as i32)).collect(),
        };
        for child in children.into_iter().filter(|child| witness.pid() != Some(*child)) {
            let is_beside_witness =
                self.reached_keeper || getpgid(Some(child)) == Ok(witness.group);
            // A sender may follow one signal with another at once, as systemd does. The witness
            // dies of the first, and so cannot have seen the second.
            let was_witnessed =
                self.signals.iter().any(|signal| witness.has_seen(signal, self.start));
            if was_witnessed && is_beside_witness {
                log::debug!("process {child} has had the signal from its sender");
                continue;
            }
            for signal in &self.signals {
                _ = kill(child, signal);
            }
        }
    }
}

/// Whether this process has a child, running or ended.
fn has_children() -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    waitid(WaitId::All, options).is_ok()
}

/// Reaps `child` if it has ended, or any child if none is given. This uses rustix, because nix
/// fails on a child that was killed by a real-time signal.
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
