//! Recognises the usual mistakes in a launch line, and says what to write.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use clap::error::{ContextKind, ErrorKind};

use crate::error::{Error, Result};
use crate::path::{self, escaped};

const DASHES: &str = "put `--` before the game's command, as in `arcfs play . my-mod -- ./game`";
/// The programs with which Steam's `%command%` starts. It has a `--` of its own further on.
const STEAM_WRAPPERS: [&str; 2] = ["reaper", "steam-launch-wrapper"];

fn is_program(path: &Path) -> bool {
    let is_executable = path
        .metadata()
        .is_ok_and(|found| found.is_file() && found.permissions().mode() & 0o111 != 0);
    let is_library = memchr::memmem::find(path::bytes(path), b".so").is_some();
    let is_for_windows =
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("exe"))
            && path.is_file();
    let starts_with = |magic: &[u8]| {
        let mut head = [0; 4];
        File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok()
            && head.starts_with(magic)
    };
    if is_for_windows {
        return starts_with(b"MZ");
    }
    // Every file on a Windows drive has the executable bit.
    is_executable && !is_library && (starts_with(b"\x7fELF") || starts_with(b"#!"))
}

/// Refuses a word among the `mods` that can only be meant as the start of the command.
pub fn ensure_no_command_in(mods: &[PathBuf], game: &Path, has_command: bool) -> Result<()> {
    let search_path: Vec<_> =
        std::env::var_os("PATH").iter().flat_map(std::env::split_paths).collect();
    for word in mods {
        let name = word.file_name().and_then(OsStr::to_str).unwrap_or_default();
        let is_the_command = if STEAM_WRAPPERS.contains(&name) {
            is_program(word)
        } else if has_command {
            false
        } else if let Ok(real) = word.canonicalize() {
            // A program from elsewhere may be a mod, which replaces the game's.
            let is_installed = word.parent().is_some_and(|folder| {
                folder.is_absolute() && search_path.iter().any(|known| known == folder)
            });
            (real.starts_with(game) || is_installed) && is_program(&real)
        } else {
            search_path
                .iter()
                .map(PathBuf::as_path)
                .chain([game])
                .any(|folder| is_program(&folder.join(word)))
        };
        if is_the_command {
            return Err(Error::refused("this is a program, and no mod").hint(DASHES).at(word));
        }
    }
    Ok(())
}

/// Adds advice to the `error` of a command that did not start, if `game` has a file of the name that was given.
pub fn advise_on_program(error: Error, given: &OsString, game: &Path) -> Error {
    let within = game.join(given);
    if error.io_kind() != Some(std::io::ErrorKind::NotFound) || !within.is_file() {
        return error;
    }
    let whole: PathBuf = within.components().collect();
    if path::bytes(given).contains(&b'/')
        && std::path::absolute(given).is_ok_and(|tried| tried.exists())
    {
        return error
            .hint("the file is there, so what is missing is its interpreter or its loader");
    }
    error.hint(format!("the game's folder has it, so write {}", escaped(&whole)))
}

/// Advice on an option that `play` does not have, if the `error` is about one.
pub fn advise_on_option(error: &clap::Error, arguments: &[OsString]) -> Option<String> {
    if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let has_dashes = arguments.iter().any(|word| word == "--");
    match error.get(ContextKind::SuggestedArg) {
        Some(similar) if has_dashes => Some(format!("did you mean {similar}?")),
        _ => Some(format!("if that is meant for the game, {DASHES}")),
    }
}

/// The value of `--log-file` in a command line that does not parse, unless that file may be a layer too.
pub fn log_file_in(arguments: &[OsString]) -> Option<PathBuf> {
    let mut words = arguments.iter().take_while(|word| *word != "--");
    let mut log_file = None;
    let mut others = Vec::new();
    while let Some(word) = words.next() {
        if word == "--log-file" {
            log_file = words.next().map(PathBuf::from);
        } else if let Some(value) = path::bytes(word).strip_prefix(b"--log-file=") {
            log_file = Some(PathBuf::from(&*path::to_os(value)));
        } else {
            others.extend(Path::new(word).canonicalize());
        }
    }
    log_file.filter(|file| !file.canonicalize().is_ok_and(|real| others.contains(&real)))
}
