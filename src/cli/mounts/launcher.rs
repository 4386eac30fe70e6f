//! What a launcher such as Steam leaves in the environment, and how to be heard with no terminal.

use std::env;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, IsTerminal};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal, signal};

use crate::cli::logging;
use crate::linux::processes;

const STEAM_VARIABLES: [&str; 3] = ["SteamAppId", "SteamGameId", "STEAM_COMPAT_INSTALL_PATH"];
const OTHER_LAUNCHERS_VARIABLES: [&str; 2] = ["LUTRIS_GAME_UUID", "HEROIC_APP_NAME"];
/// Holds `LD_PRELOAD` for the command, while arcfs itself runs without it.
const KEPT_PRELOAD: &str = "ARCFS_COMMAND_PRELOAD";
/// A longer log is put aside as `play.old.log`, and a new one is begun.
const LONGEST_LOG: u64 = 1 << 20;
/// A game that fails sooner than this is taken not to have started.
const START_TIME: Duration = Duration::from_secs(3);

fn has_any(variables: &[&str]) -> bool {
    variables.iter().any(|name| env::var_os(name).is_some_and(|value| !value.is_empty()))
}

pub fn is_steam() -> bool {
    has_any(&STEAM_VARIABLES)
}

pub fn is_any() -> bool {
    is_steam() || has_any(&OTHER_LAUNCHERS_VARIABLES)
}

/// The game's install folder, if Steam has started this process somewhere in it.
pub fn install_folder() -> Option<PathBuf> {
    let here = env::current_dir().ok().filter(|_| is_steam())?;
    let named =
        env::var_os("STEAM_COMPAT_INSTALL_PATH").and_then(|path| fs::canonicalize(path).ok());
    // Steam's oldest runtime does not name it.
    let in_library = || {
        let is_installed = |folder: &&Path| {
            folder.parent().is_some_and(|above| above.ends_with("steamapps/common"))
        };
        here.ancestors().find(is_installed).map(Into::into)
    };
    named.filter(|folder| here.starts_with(folder)).or_else(in_library)
}

/// Undoes what would keep this process from forking and from waiting for its children. It may start the
/// program anew, with the same `arguments`.
pub fn prepare_process(arguments: &[OsString]) {
    // SAFETY: the default action is no handler, so it runs no code of ours.
    _ = unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) };

    // A preloaded library, such as an overlay, may have started a thread, which would take our signals.
    if let Some(libraries) = env::var_os("LD_PRELOAD")
        && processes::has_other_threads()
        && let Ok(program) = env::current_exe()
    {
        let mut again = Command::new(program);
        again.args(&arguments[1..]).env_remove("LD_PRELOAD").env(KEPT_PRELOAD, libraries);
        let error = again.exec();
        log::debug!("arcfs cannot start anew without LD_PRELOAD: {error}");
    }
}

/// Makes a command with the environment that the launcher meant it to have.
pub fn command(program: &Path, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    if let Some(libraries) = env::var_os(KEPT_PRELOAD) {
        command.env("LD_PRELOAD", libraries).env_remove(KEPT_PRELOAD);
    }
    command
}

/// With no terminal, sends all messages to the usual log unless they have a file already, and has errors
/// shown on the desktop.
pub fn make_messages_findable() {
    if io::stderr().is_terminal() {
        return;
    }
    if logging::file().is_none()
        && let Err(error) = open_usual_log()
    {
        log::debug!("no log is kept: {error}");
    }
    if has_any(&["DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS"]) {
        logging::also_show_errors(show_notice);
    }
}

fn open_usual_log() -> io::Result<()> {
    let given =
        env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = given.or_else(|| Some(env::home_dir()?.join(".local/state")));
    let folder = state.ok_or(io::ErrorKind::NotFound)?.join("arcfs");
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let log = folder.join("play.log");
    if log.metadata().is_ok_and(|metadata| metadata.len() > LONGEST_LOG) {
        fs::rename(&log, folder.join("play.old.log"))?;
    }
    Ok(logging::also_to_file(&log)?)
}

/// Says in the log how the game has ended. A terminal needs no such line, since it has the game's own words.
pub fn record_end(status: u8, duration: Duration) {
    let text =
        format!("the game ended with the status {status}, after {:.1} s", duration.as_secs_f64());
    // A higher status stands for a signal.
    if (1..128).contains(&status) && duration < START_TIME {
        logging::record_error(&format!("{text}; start it in a terminal to see its own messages"));
    } else {
        logging::record(&format!("arcfs: {text}"));
    }
}

/// Shows an error through `notify-send`, if that is installed.
fn show_notice(error: &str) {
    let mut text = error.lines().next().unwrap_or_default().to_owned();
    if let Some(log) = logging::file() {
        text += &format!("\nSee {}", crate::path::escaped(log));
    }
    // The program reads backslashes as escapes, and the desktop reads the rest as markup.
    let text =
        text.replace('\\', r"\\").replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    let mut notice = Command::new("timeout");
    notice.args([
        "5",
        "notify-send",
        "--app-name=arcfs",
        "--",
        "arcfs could not start the game",
        &text,
    ]);
    // Steam's own libraries do not fit the system's programs.
    notice.env_remove("LD_PRELOAD").env_remove("LD_LIBRARY_PATH");
    _ = notice.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
}
