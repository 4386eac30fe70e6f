//! The witness, a process that shows whether a signal to arcfs has reached the game as well.
//!
//! A launcher may signal a whole process group, or each process in turn. If arcfs passed such a
//! signal on, the game would get a second SIGTERM, which some games take as an order to quit
//! without saving. Nothing in a signal says who else got it. So an idle shell runs in the game's
//! process group, and dies if that group is signalled.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;

/// Signals that arrive within this time of each other are taken to come from one sender.
pub const SAME_OCCASION: Duration = Duration::from_millis(100);

/// The idle shell. Where none can be started, no signal counts as witnessed.
pub struct Witness {
    pub group: Pid,
    shell: Option<Child>,
    /// When the last shell died, and the number of the signal.
    last_death: Option<(Instant, i32)>,
}

impl Witness {
    pub fn in_group(group: Pid) -> Self {
        let mut witness = Self { group, shell: None, last_death: None };
        witness.start();
        witness
    }

    pub fn start(&mut self) {
        // The shell's command line does not name arcfs, so that `pkill -f arcfs` does not signal
        // it.
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "trap 'exit 131' QUIT; read _"]).env_clear().current_dir("/");
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { shell.pre_exec(|| Ok(SigSet::all().thread_unblock()?)) };
        self.shell = shell.process_group(self.group.as_raw()).spawn().ok();
    }

    /// Ends the shell and reaps it.
    pub fn stop(&mut self) {
        if let Some(mut shell) = self.shell.take() {
            if let Ok(Some(status)) = shell.try_wait() {
                self.last_death =
                    Some((Instant::now(), status.signal().unwrap_or(Signal::SIGQUIT as i32)));
            }
            _ = shell.kill();
            _ = shell.wait();
        }
    }

    pub fn pid(&self) -> Option<Pid> {
        self.shell.as_ref().map(|shell| Pid::from_raw(shell.id() as i32))
    }

    /// Notes that the shell has ended and been reaped. If a signal ended it, a new shell is
    /// started.
    pub fn note_end(&mut self, status: u8) {
        self.shell = None;
        if status > 128 {
            self.last_death = Some((Instant::now(), i32::from(status) - 128));
            self.start();
        }
    }

    /// Whether the shell died of this signal at about the time `start`.
    pub fn has_seen(&self, signal: Signal, start: Instant) -> bool {
        self.last_death
            .is_some_and(|(time, number)| number == signal as i32 && time + SAME_OCCASION >= start)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        self.stop();
    }
}
