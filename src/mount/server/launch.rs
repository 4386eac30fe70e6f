//! Runs a command while a mount exists, for `run` and `play`. Each function returns the exit status.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use nix::unistd::{ForkResult, getpgrp};

use super::daemon::{self, Caller, Server, Side};
use super::keeper::Keeper;
use super::point;
use super::probe::{self, probe};
use super::supervise::{Role, Supervisor};
use super::witness::Witness;
use crate::disk::output::MadeFolders;
use crate::error::{At, Error, Result};
use crate::linux::mounts::{self, Mounted};
use crate::mount::status;
use crate::vfs::report::Received;

/// The exit status if the server could not mount. It has said why by then.
const NOT_MOUNTED: u8 = 2;

/// How the user is told of what happens around the command.
pub struct Messages<'a> {
    /// The command could not be started.
    pub not_started: &'a dyn Fn(Error),
    /// The game has ended with this status, after it has run for this long.
    pub ended: fn(u8, Duration),
    /// Called just before unmounting, with the files that the folder of `--write` has received.
    pub received: fn(&Received),
}

/// Mounts at `point`, runs the command, and unmounts. `serve` is called in the server's process.
pub fn run(
    point: &Path,
    mut command: Command,
    serve: impl FnOnce(Caller) -> Result<u8>,
    not_started: fn(Error),
) -> Result<u8> {
    let missing = MadeFolders::count_missing(point);
    let mut server = match daemon::split(true)? {
        Side::Server(caller) => return serve(caller),
        Side::Caller(server) => server,
    };
    if !server.wait_until_ready()? {
        return Ok(NOT_MOUNTED);
    }
    let mounted = mounts::at(point)?;
    // If the mount covers the working folder, this process is still in the folder beneath. Entering
    // the same path again leads into the mount.
    if let Some(folder) = std::env::current_dir().ok().filter(|folder| folder.is_dir()) {
        command.current_dir(folder);
    }
    let status = Supervisor::new().and_then(|supervisor| {
        let witness = Witness::in_group(getpgrp());
        match supervisor.start(&mut command) {
            Ok(child) => supervisor.wait_for(child, Role::Parent, witness),
            Err((status, error)) => {
                not_started(error);
                Ok(status)
            }
        }
    });
    if let Some(cleared) = stop(server, mounted.as_ref())? {
        point::remove_made(&cleared, missing);
    }
    Ok(status?)
}

/// Covers the folder `game`, and runs the command under a keeper until all its descendants have ended.
pub fn play(
    game: &Path,
    command: Command,
    serve: impl FnOnce(Caller) -> Result<u8>,
    messages: &Messages,
) -> Result<u8> {
    let mut server = match daemon::split(true)? {
        Side::Server(mut caller) => {
            caller.keeps_stderr = true;
            return serve(caller);
        }
        Side::Caller(server) => server,
    };
    if !server.wait_until_ready()? {
        return Ok(NOT_MOUNTED);
    }
    let supervisor = Supervisor::new()?;
    match daemon::fork()? {
        ForkResult::Child => keep(game, command, &supervisor, server, messages),
        ForkResult::Parent { child } => {
            let status = supervisor.wait_for_keeper(child);
            server.reap_if_ended();
            Ok(status?)
        }
    }
}

/// Acts as the keeper: runs the game to its end, and then takes the mount away.
fn keep(
    game: &Path,
    mut command: Command,
    supervisor: &Supervisor,
    server: Server,
    messages: &Messages,
) -> Result<u8> {
    let keeper = Keeper::of(game).at(game)?;
    let mounted = mounts::at(game)?.ok_or_else(|| Error::refused("unmounted at once").at(game))?;
    let witness = Witness::in_group(keeper.group);
    let status = match supervisor.start(command.process_group(keeper.group.as_raw())) {
        Ok(child) => {
            let start = Instant::now();
            let status = supervisor.wait_for(child, Role::Keeper, witness)?;
            (messages.ended)(status, start.elapsed());
            status
        }
        Err((status, error)) => {
            (messages.not_started)(error);
            status
        }
    };
    log::debug!("the game and all its descendants have ended, with the status {status}");
    drop(keeper);
    if let Some(received) = received_by(&mounted) {
        (messages.received)(&received);
    }
    stop(server, Some(&mounted))?;
    Ok(status)
}

/// What the write folder of a game has received, if it has one and its server still answers.
pub fn received_by(mounted: &Mounted) -> Option<Received> {
    if !mounted.is_play || !matches!(probe(mounted), probe::Server::Live(_)) {
        return None;
    }
    status::ask_received(&mounted.point).ok()
}

/// Stops the server. If the server had died, this clears its dead mount, and returns the path of
/// that.
fn stop(server: Server, mounted: Option<&Mounted>) -> Result<Option<PathBuf>> {
    server.stop();
    let cleared = mounted
        .map(|mounted| point::clear_if_dead(mounted, point::IfGameRuns::Clear))
        .transpose()?
        .flatten();
    if cleared.is_some() {
        log::warn!("the server died while the command ran; its mount is now cleared");
    }
    Ok(cleared)
}
