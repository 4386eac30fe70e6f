//! The commands that need FUSE.

pub mod fstab;
mod mount;
mod run;
mod status;
mod unmount;
mod which;

use std::ffi::OsString;

use crate::error::Result;
use crate::mount::server::probe;
use crate::{disk, path};

/// Makes the way into a paused mount an error, where it would be a hang. Unless the command is
/// `about_mounts`, no argument may lead into one, since not every path is opened through `disk`.
pub fn avoid_paused_mounts(arguments: &[OsString], about_mounts: bool) -> Result<()> {
    disk::IS_PAUSED_MOUNT.get_or_init(|| probe::is_paused_mount);
    let values = arguments.iter().skip(1).map(path::bytes).filter_map(|word| match word {
        [b'-', ..] => Some(&word[word.iter().position(|&byte| byte == b'=')? + 1..]),
        _ => Some(word),
    });
    let mut values = values.filter(|_| !about_mounts);
    values.try_for_each(|value| disk::ensure_responsive(path::to_os(value).as_ref()))
}

#[derive(clap::Subcommand)]
pub enum Command {
    Mount(mount::Args),
    #[command(visible_alias = "umount")]
    Unmount(unmount::Args),
    Run(run::Args),
    Status(status::Args),
    Which(which::Args),
}

impl Command {
    /// Whether an operand is a mount point, whose mount may be in any state.
    pub fn takes_any_mount(&self) -> bool {
        !matches!(self, Self::Which(_))
    }

    pub fn run(self) -> Result<u8> {
        match self {
            Self::Mount(args) => args.run(),
            Self::Unmount(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Which(args) => args.run(),
        }
    }
}
