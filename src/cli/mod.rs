//! The command line: arguments in, text or JSON out. Each command has a file of its own.

mod cat;
mod conflicts;
mod diff;
mod exit;
mod extract;
mod generate;
mod info;
mod interrupt;
mod logging;
mod ls;
#[cfg(mounts)]
mod mounts;
#[cfg(not(mounts))]
mod no_mounts;
mod pack;
mod print;
#[cfg(feature = "serve")]
mod serve;
mod sources;
mod verify;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use exit::TROUBLE;

use crate::error::Result;

/// Mounts game asset archives as folders, gets mods into games, and writes archives
///
/// arcfs reads .cecal archives, Polyphase's Content.pak and Static folders, NWBLot's cooked volumes,
/// Godot's packs, LÖVE's games, VPK, BSA and BA2, and zip, 7z, RAR and tar. A source is recognised by its content; loose:FOLDER reads any folder as plain files. Its
/// path may go on into an archive, and 'SOURCE -> FOLDER' shows it at that folder. A later layer wins.
///
/// Exit status: 0 fine, 1 the answer is no, 2 trouble.
#[derive(Parser)]
#[command(name = "arcfs", version, max_term_width = 100, args_override_self = true)]
struct Cli {
    #[command(subcommand)]
    command: Command,

    /// Say more; repeat for yet more. ARCFS_LOG takes an env_logger filter
    #[arg(short, long, global = true, action = clap::ArgAction::Count, display_order = 900)]
    verbose: u8,

    /// Print only results and errors: no warnings, notes or progress
    #[arg(short, long, global = true, display_order = 900)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(mounts)]
    #[command(flatten)]
    Mounts(mounts::Command),
    #[cfg(not(mounts))]
    #[command(hide = true, about = no_mounts::FOR_MOUNT, aliases = ["run", "unmount", "umount", "status", "which", "revert"])]
    Mount(no_mounts::Args),
    #[cfg(not(mounts))]
    #[command(hide = true, about = no_mounts::FOR_PLAY)]
    Play(no_mounts::Args),
    #[cfg(feature = "serve")]
    Serve(serve::Args),
    Ls(ls::Args),
    Cat(cat::Args),
    Extract(extract::Args),
    Info(info::Args),
    Verify(verify::Args),
    Diff(diff::Args),
    Conflicts(conflicts::Args),
    #[command(visible_alias = "cook")]
    Pack(pack::Args),
    #[command(hide = true)]
    Generate(generate::Args),
}

/// Runs the program with these arguments, the first being its own name.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    #[cfg(mounts)]
    let arguments = mounts::fstab::rewrite(arguments, &Cli::command());
    let cli = match Cli::try_parse_from(&arguments) {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            #[cfg(mounts)]
            if error.use_stderr() {
                mounts::follow_up_usage_error(&arguments, &error);
            }
            return (if error.use_stderr() { TROUBLE } else { 0 }).into();
        }
    };
    logging::start(cli.verbose, cli.quiet);
    #[cfg(mounts)]
    let ready = mounts::check_arguments(
        &arguments,
        if let Command::Mounts(mount_command) = &cli.command { Some(mount_command) } else { None },
    );
    #[cfg(not(mounts))]
    let ready = Ok(());
    let status = ready.and_then(|()| dispatch(cli.command)).unwrap_or_else(|error| {
        logging::error(error);
        TROUBLE
    });
    status.into()
}

/// Returns the exit status.
fn dispatch(command: Command) -> Result<u8> {
    match command {
        #[cfg(mounts)]
        Command::Mounts(command) => command.run(),
        #[cfg(not(mounts))]
        Command::Mount(_) => Err(no_mounts::refuse(no_mounts::FOR_MOUNT)),
        #[cfg(not(mounts))]
        Command::Play(_) => Err(no_mounts::refuse(no_mounts::FOR_PLAY)),
        #[cfg(feature = "serve")]
        Command::Serve(args) => args.run(),
        Command::Ls(args) => args.run(),
        Command::Cat(args) => args.run(),
        Command::Extract(args) => args.run(),
        Command::Info(args) => args.run(),
        Command::Verify(args) => args.run(),
        Command::Diff(args) => args.run(),
        Command::Conflicts(args) => args.run(),
        Command::Pack(args) => args.run(),
        Command::Generate(args) => args.run(Cli::command()),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_are_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
