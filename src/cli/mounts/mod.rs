//! The commands that need FUSE.

mod dry_run;
pub mod fstab;
mod launcher;
mod mistakes;
mod mount;
mod play;
mod revert;
mod run;
mod serving;
mod status;
mod unmount;
mod which;

use std::ffi::OsString;

use crate::cli::logging;
use crate::error::Result;
use crate::linux::mounts;
use crate::mount::server::probe;
use crate::{disk, path};

/// Looks at the mounts that the arguments lead into, since not every path is opened through `disk`.
/// The way into a paused one is an error, where it would be a hang. One over a game is pointed out.
pub fn check_arguments(arguments: &[OsString], command: Option<&Command>) -> Result<()> {
    if command.is_some() {
        launcher::prepare_process(arguments);
    }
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

/// Follows up a command line that does not parse. One of `play` may come from a launcher, which shows nothing.
pub fn follow_up_usage_error(arguments: &[OsString], error: &clap::Error) {
    let mut words = arguments.iter().skip(1).filter(|word| !path::bytes(word).starts_with(b"-"));
    if words.next().is_none_or(|command| command != "play") {
        return;
    }
    let mut text = error.to_string().lines().next().unwrap_or_default().to_owned();
    if let Some(advice) = mistakes::advise_on_option(error, arguments) {
        eprintln!("\narcfs: {advice}");
        text = format!("{text}; {advice}");
    }
    if let Some(log_file) = mistakes::log_file_in(arguments) {
        // If that fails, the usual log is taken.
        _ = logging::also_to_file(&log_file);
    }
    launcher::make_messages_findable();
    logging::record_error(&text);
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
