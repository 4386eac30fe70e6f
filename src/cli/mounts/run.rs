use std::ffi::OsString;

use super::launcher;
use super::mount::Mounting;
use crate::cli::logging;
use crate::disk::real_path;
use crate::error::Result;
use crate::mount::server::launch;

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
        self.mounting.open_log()?;
        let command = launcher::command(self.command[0].as_ref(), &self.command[1..]);
        launch::run(&real, command, |caller| self.mounting.serve(Some(caller)), logging::error)
    }
}
