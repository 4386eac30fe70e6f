use std::ffi::OsString;
use std::process::Command;

use super::mount::Mounting;
use crate::cli::exit::TROUBLE;
use crate::cli::logging;
use crate::disk::output::MadeFolders;
use crate::disk::real_path;
use crate::error::Result;
use crate::linux::mounts::{self, Mounted};
use crate::mount::server::daemon::{self, Server, Side};
use crate::mount::server::point;
use crate::mount::server::supervise::Supervisor;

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
        let mounted = mounts::at(&real)?;
        let status = self.supervise();
        if let Some(cleared) = stop(server, mounted.as_ref())? {
            point::remove_made(&cleared, missing);
        }
        status
    }

    fn supervise(&self) -> Result<u8> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        // If the mount covers the working folder, entering that anew leads into the mount.
        if let Some(folder) = std::env::current_dir().ok().filter(|folder| folder.is_dir()) {
            command.current_dir(folder);
        }
        let supervisor = Supervisor::new()?;
        match supervisor.start(&mut command) {
            Ok(child) => Ok(supervisor.wait_for(child)?),
            Err(failure) => Ok(not_started(failure)),
        }
    }
}

pub fn not_started((status, error): (u8, crate::error::Error)) -> u8 {
    logging::error(error);
    status
}

/// Ends the server. If that had died, its mount is cleared, and the result is where it was.
pub fn stop(server: Server, mounted: Option<&Mounted>) -> Result<Option<std::path::PathBuf>> {
    server.stop();
    let cleared = mounted.map(point::clear_if_dead).transpose()?.flatten();
    Ok(cleared
        .inspect(|_| log::warn!("the server died while the command ran; its mount is now cleared")))
}
