use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::mount::Mounting;
use crate::cli::exit::TROUBLE;
use crate::cli::logging;
use crate::disk::real_path;
use crate::error::{Error, Result};
use crate::mount::server::daemon::{self, Side};
use crate::mount::server::point;
use crate::output::MadeFolders;

const PASSED_ON: [Signal; 6] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Mount, run a command, and unmount however it ends
///
/// Signals are passed on to the command. Exits as the command did: with its status, 128 plus the
/// signal that ended it, or 126 or 127 if it could not be started.
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs run [OPTIONS] LAYER... MOUNTPOINT -- COMMAND...\n       arcfs run [OPTIONS] --game FOLDER MOUNTPOINT -- COMMAND..."
)]
pub struct Args {
    #[command(flatten)]
    mounting: Mounting,

    /// The command and its arguments
    #[arg(last = true, required = true, help_heading = None)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<u8> {
        let real = real_path(self.mounting.mount_point())?;
        let missing = MadeFolders::count_missing(&real);
        let mut server = match daemon::split(true)? {
            Side::Server(caller) => return self.mounting.serve(Some(caller)),
            Side::Caller(server) => server,
        };
        if !server.wait_until_ready()? {
            return Ok(TROUBLE);
        }
        let mounted = crate::mount::linux::mounts::at(&real)?;
        let status = self.supervise();
        server.stop();
        if let Some(cleared) = mounted.as_ref().map(point::clear_if_dead).transpose()?.flatten() {
            log::warn!("the server died while the command ran; its mount is now cleared");
            drop(MadeFolders::found_at(&cleared, missing));
        }
        Ok(status?)
    }

    fn supervise(&self) -> io::Result<u8> {
        let signals = SigSet::from_iter(PASSED_ON.into_iter().chain([Signal::SIGCHLD]));
        signals.thread_block()?;
        let incoming = SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC)?;

        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // If the mount covers the working folder, entering that anew leads into the mount.
        if let Some(folder) = std::env::current_dir().ok().filter(|folder| folder.is_dir()) {
            command.current_dir(folder);
        }
        // SAFETY: the closure makes one system call, which is safe between fork and exec.
        unsafe { command.pre_exec(move || Ok(signals.thread_unblock()?)) };
        let mut child = match command.spawn() {
            Ok(child) => child,
            Err(error) => {
                let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
                logging::error(Error::from(error).at(self.command[0].as_ref()));
                return Ok(status);
            }
        };

        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status.code().unwrap_or(128 + status.signal().unwrap_or(0)) as u8);
            }
            let Some(received) = incoming.read_signal()? else { continue };
            let signal = Signal::try_from(received.ssi_signo as i32)?;
            // A key at the terminal has reached the command already.
            let is_from_a_key =
                received.ssi_code == nix::libc::SI_KERNEL && signal != Signal::SIGHUP;
            if signal != Signal::SIGCHLD && !is_from_a_key {
                _ = kill(Pid::from_raw(child.id() as i32), signal);
            }
        }
    }
}
