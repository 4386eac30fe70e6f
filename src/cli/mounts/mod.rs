//! The commands that need FUSE.

mod dry_run;
pub mod fstab;
mod mount;
mod play;
mod revert;
mod run;
mod serving;
mod status;
mod unmount;
mod which;

use std::ffi::OsString;

use crate::error::Result;
use crate::linux::mounts;
use crate::mount::server::probe;
use crate::{disk, path};

/// Looks at the mounts that the arguments lead into, since not every path is opened through `disk`.
/// The way into a paused one is an error, where it would be a hang. One over a game is pointed out.
pub fn check_arguments(arguments: &[OsString], command: Option<&Command>) -> Result<()> {
    disk::IS_PAUSED_MOUNT.get_or_init(|| probe::is_paused_mount);
    let words = arguments.iter().skip(1).map(path::bytes);
    let values = words.filter_map(|word| match word {
        [b'-', ..] => Some(&word[word.iter().position(|&byte| byte == b'=')? + 1..]),
        _ => Some(word),
    });
    // The first is the command's name.
    let values: Vec<_> = values.skip(1).map(path::to_os).collect();
    if matches!(command, None | Some(Command::Which(_) | Command::Revert(_))) {
        values.iter().try_for_each(|value| disk::ensure_responsive(value.as_ref()))?;
    }
    if matches!(command, None | Some(Command::Mount(_) | Command::Run(_)))
        && let Some(game) = values.iter().find_map(|value| mounts::game_holding(value.as_ref()))
    {
        let cause = "it is under `arcfs play`, so it shows the mods, and not its own archive";
        log::warn!("{}: {cause}", path::escaped(&game));
    }
    Ok(())
}

#[derive(clap::Subcommand)]
pub enum Command {
    Play(play::Args),
    Mount(mount::Args),
    #[command(visible_alias = "umount")]
    Unmount(unmount::Args),
    Run(run::Args),
    Status(status::Args),
    Which(which::Args),
    Revert(revert::Args),
}

impl Command {
    pub fn run(self) -> Result<u8> {
        match self {
            Self::Play(args) => args.run(),
            Self::Mount(args) => args.run(),
            Self::Unmount(args) => args.run(),
            Self::Run(args) => args.run(),
            Self::Status(args) => args.run(),
            Self::Which(args) => args.run(),
            Self::Revert(args) => args.run(),
        }
    }
}
