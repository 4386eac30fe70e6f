use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use super::serving::Serving;
use crate::cli::exit::TROUBLE;
use crate::cli::print::name;
use crate::cli::sources::Stacking;
use crate::disk::real_path;
use crate::error::{Result, ensure};
use crate::layer::{Kind, Spec};
use crate::linux::mounts;
use crate::mount::server::daemon::{self, Caller, Side};
use crate::mount::status;
use crate::path::escaped;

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

    pub fn open_log(&self) -> Result<()> {
        let layers = self.stacking.layers(&self.operands[..self.operands.len() - 1])?;
        self.serving.open_log(&layers)
    }

    /// Once this process is the caller, and the mount is there.
    fn say_what_is_where(&self) {
        let Ok(report) = status::ask_status(&real_path(self.mount_point()).unwrap_or_default())
        else {
            return;
        };
        let mut layers: Vec<_> =
            report.layers.iter().take(8).map(|layer| name(&layer.path).to_string()).collect();
        layers.extend(
            (report.layers.len() > layers.len())
                .then(|| format!("{} more", report.layers.len() - 8)),
        );
        log::info!("mounted {} at {}", layers.join(", "), escaped(self.mount_point()));
    }

    /// Acts as the server, until the mount is gone.
    pub fn serve(&self, caller: Option<Caller>) -> Result<u8> {
        let (point, layers) = self.operands.split_last().expect("clap requires an operand");
        ensure!(
            !layers.is_empty() || self.stacking.has_game(),
            refused,
            "give a layer or --game FOLDER, and then a mount point; see --help"
        );
        let layers = self.stacking.layers(layers)?;
        note_covered_files(&layers, point);
        self.serving.serve(self.serving.tree_options(layers), point, caller)
    }
}

/// `mount game.cecal mnt --overlay mods/*` makes the last mod the mount point.
fn note_covered_files(layers: &[Spec], point: &Path) {
    let Some(real) = real_path(point).ok().filter(|real| matches!(mounts::at(real), Ok(None)))
    else {
        return;
    };
    let is_related = |spec: &Spec| {
        real_path(&spec.path).is_ok_and(|layer| {
            layer.starts_with(&real) || (spec.kind != Kind::List && real.starts_with(layer))
        })
    };
    if !layers.iter().any(is_related)
        && real.read_dir().is_ok_and(|mut entries| entries.next().is_some())
    {
        let cause = "the mount point has files, which the mount covers; it is not a layer";
        log::info!("note: {}: {cause}", escaped(point));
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
        let caller_id = std::process::id();
        let status = in_background(|caller| self.mounting.serve(caller))?;
        if status == 0 && caller_id == std::process::id() && std::io::stderr().is_terminal() {
            self.mounting.say_what_is_where();
        }
        Ok(status)
    }
}
