use std::path::{Path, PathBuf};

use super::serving::Serving;
use crate::cli::exit::TROUBLE;
use crate::cli::sources::Stacking;
use crate::error::{Result, ensure};
use crate::mount::server::daemon::{self, Caller, Side};

/// Show the merged tree as a folder that follows the disk
///
/// Returns once the tree can be read, and leaves the server in the background. A later layer wins.
/// The folder is read-only unless --write is given.
///
/// Run as mount.fuse.arcfs, it is the helper for `mount -t fuse.arcfs` and for an fstab line such as
///
/// /games/game.cecal /mnt/game fuse.arcfs nofail,overlay=/games/mod 0 0
#[derive(clap::Args)]
#[command(
    override_usage = "arcfs mount [OPTIONS] LAYER... MOUNTPOINT\n       arcfs mount [OPTIONS] --game FOLDER MOUNTPOINT"
)]
pub struct Args {
    /// Stay in the foreground; Ctrl-C unmounts
    #[arg(short, long)]
    foreground: bool,

    /// Check the arguments and do nothing, for `mount -f`
    #[arg(long, hide = true)]
    fake: bool,

    #[command(flatten)]
    mounting: Mounting,
}

/// What `mount` and `run` share.
#[derive(clap::Args)]
pub struct Mounting {
    /// Archives and folders, from the bottom up, then the mount point, which is made if missing
    #[arg(value_name = "LAYER... MOUNTPOINT", required = true)]
    operands: Vec<PathBuf>,

    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    stacking: Stacking,
}

impl Mounting {
    pub fn mount_point(&self) -> &Path {
        self.operands.last().expect("clap requires an operand")
    }

    /// Acts as the server, until the mount is gone.
    pub fn serve(&self, caller: Option<Caller>) -> Result<u8> {
        let (point, layers) = self.operands.split_last().expect("clap requires an operand");
        ensure!(
            !layers.is_empty() || self.stacking.has_game(),
            refused,
            "give a layer or --game FOLDER, and then a mount point; see --help"
        );
        self.serving.serve(self.serving.tree_options(self.stacking.layers(layers)?), point, caller)
    }
}

/// Leaves a server in the background, and returns once the tree can be read.
pub fn in_background(serve: impl FnOnce(Option<Caller>) -> Result<u8>) -> Result<u8> {
    match daemon::split(false)? {
        Side::Server(caller) => serve(Some(caller)),
        Side::Caller(mut server) => Ok(if server.wait_until_ready()? { 0 } else { TROUBLE }),
    }
}

impl Args {
    pub fn run(self) -> Result<u8> {
        if self.fake {
            return self.mounting.serving.mount_options().map(|_| 0);
        }
        if self.foreground {
            return self.mounting.serve(None);
        }
        in_background(|caller| self.mounting.serve(caller))
    }
}
