use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::serving::Serving;
use super::{dry_run, launcher, mistakes, mount};
use crate::cli::logging;
use crate::cli::print::{Style, count, name};
use crate::cli::sources::Modding;
use crate::disk::real_path;
use crate::error::{At, Error, Result, ensure};
use crate::layer::{Kind, Purpose, Spec};
use crate::linux::mounts::{self, Mounted};
use crate::linux::namespace::{self, Namespaces};
use crate::linux::sandbox;
use crate::mount::server::daemon::{self, Caller};
use crate::mount::server::launch::{self, Messages};
use crate::mount::server::point;
use crate::path::{self, WHITEOUT};
use crate::tree::Options;
use crate::vfs::report::Received;

/// The list of what a write layer received stops here. `status --json` has it whole.
const MOST_LISTED: usize = 100;

/// Let an unmodified game load mods, by mounting over its folder
///
/// The game sees its own files and its archive, with the mods above them in order. Its saves land
/// in GAME as always, unless --write is given.
///
/// With a command, the mount lasts until that and all its descendants have ended, and the exit status
/// is as for `run`. The command starts in GAME. With none, the mount stays until `arcfs unmount GAME`.
///
/// With no terminal, messages also go to ~/.local/state/arcfs/play.log, unless --log-file is given.
///
/// In Steam's launch options: /home/you/.local/bin/arcfs play . --mods /home/you/mods -- %command%
#[derive(clap::Args)]
#[command(mut_arg("subdir", |option| option.hide(true)))]
pub struct Args {
    /// The installed game's folder
    game: PathBuf,

    /// Folders, archives such as zip, 7z, RAR and tar, and single files, each placed by its paths. A later one wins
    #[arg(value_name = "MOD")]
    mods: Vec<PathBuf>,

    /// Mount for the command alone, in a namespace of its own; for a game that you do not own
    #[arg(long, requires = "command")]
    private: bool,

    /// Mount nothing, and show where each mod would go, what it would replace, and what clashes
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    style: Style,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    modding: Modding,

    /// The game or its launcher, and its arguments
    #[arg(last = true, help_heading = None)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(mut self) -> Result<u8> {
        let logged = self.serving.open_log(&self.layers(&self.game));
        if !self.dry_run && (launcher::is_any() || !self.command.is_empty()) {
            launcher::make_messages_findable();
        }
        logged?;
        if let Some(folder) = launcher::install_folder().filter(|_| self.game == Path::new(".")) {
            log::debug!("GAME is {}, where Steam has installed it", path::escaped(&folder));
            self.game = folder;
        }
        ensure!(self.dry_run || !self.style.is_json(), refused, "--json goes only with --dry-run");
        let real = real_path(&self.game)?;
        match mounts::at(&real)? {
            Some(mounted) => clear_if_abandoned(&mounted),
            None if real.metadata().at(&self.game)?.is_dir() => {}
            None => {
                return Err(Error::refused(
                    "not a folder; GAME is the folder that the game is installed in",
                )
                .at(&self.game));
            }
        }
        mistakes::ensure_no_command_in(&self.mods, &real, !self.command.is_empty())?;
        if self.dry_run {
            mounts::ensure_not_under_play(&self.game)?;
            return dry_run::show(self.options(&self.game)?, &self.serving.reading, &self.style);
        }
        if self.command.is_empty() {
            let status = mount::in_background(|caller| self.serve(&real, caller))?;
            // The server has left for the root.
            if status == 0 && std::env::current_dir().is_ok_and(|here| here.starts_with(&real)) {
                log::info!(
                    "your shell is still in the folder beneath the mods; `cd .` enters the mount"
                );
            }
            return Ok(status);
        }
        let command = self.command_in(&real)?;
        self.choose_namespace(&real)?;
        let not_started =
            |error| logging::error(mistakes::advise_on_program(error, &self.command[0], &real));
        let messages = Messages {
            not_started: &not_started,
            ended: launcher::record_end,
            received: list_received,
        };
        launch::play(&real, command, |caller| self.serve(&real, Some(caller)), &messages)
    }

    /// Enters a mount namespace of its own if that is asked for, or is needed and allowed.
    ///
    /// Steam stops a game by killing all its processes, ours among them. A private mount then goes by itself,
    /// where a shared one would be left dead. And in a sandbox, no other kind can be made.
    fn choose_namespace(&mut self, real: &Path) -> Result<()> {
        let options = self.serving.mount_options()?;
        let is_for_others = options.allow_other || options.allow_root;
        let is_needed = launcher::is_steam() || sandbox::current().is_some();
        if !self.private
            && (is_for_others
                || !is_needed
                || !daemon::succeeds_in_child(|| namespace::enter_private().is_ok()))
        {
            let advice = format!(
                "if arcfs is killed, `arcfs unmount {}` makes the game's folder readable again",
                path::escaped(real)
            );
            if launcher::is_any() {
                log::info!("note: {advice}");
            } else {
                logging::record(&format!("arcfs: note: {advice}"));
            }
            return Ok(());
        }
        let entered = namespace::enter_private().map_err(|error| {
            Error::refused(format!(
                "--private: this system forbids a namespace of your own ({error})"
            ))
            .hint(sandbox::advice().unwrap_or(
                "allow unprivileged user namespaces, or play from a folder that you own",
            ))
        })?;
        log::debug!("the mount is private, so only the command sees it");
        if entered == Namespaces::MountAndUser {
            self.serving.show_own_ids();
        }
        Ok(())
    }

    fn serve(&self, real: &Path, caller: Option<Caller>) -> Result<u8> {
        self.serving.serve(self.options(real)?, real, caller)
    }

    fn layers(&self, game: &Path) -> Vec<Spec> {
        let mut layers = vec![Spec::new(Kind::Game, game.into())];
        layers
            .extend(self.mods.iter().map(|path| self.modding.direct(Spec::parse(path)).into_mod()));
        layers.extend(self.modding.layers().map(Spec::into_mod));
        layers
    }

    fn options(&self, game: &Path) -> Result<Options> {
        let options = self.serving.tree_options(self.layers(game));
        ensure!(
            options.subdir.is_empty(),
            refused,
            "--subdir is not for play: the game needs its whole folder"
        );
        ensure!(
            !self.serving.mount_options()?.auto_unmount,
            refused,
            "-o auto_unmount is not for play: it could uncover a running game"
        );
        Ok(Options { purpose: Purpose::Play, ..options })
    }

    /// The command as it is to start once `game` is covered.
    fn command_in(&self, game: &Path) -> Result<Command> {
        let here = std::env::current_dir().ok();
        let mut program = PathBuf::from(&self.command[0]);
        if path::bytes(&program).contains(&b'/') {
            program = std::path::absolute(&program).at(&program)?;
        }
        let folder = here.as_deref().filter(|here| here.starts_with(game)).unwrap_or(game);
        let mut command = launcher::command(&program, &self.command[1..]);
        command.current_dir(folder).env("PWD", folder);
        Ok(command)
    }
}

/// Clears what a killed `play` has left, before any path is read and before a namespace is entered. If the mount
/// stays, the server will say why.
fn clear_if_abandoned(mounted: &Mounted) {
    let here = std::env::current_dir();
    // Steam ends all of a game, so whatever still uses the folder is no game.
    let insists = launcher::is_steam();
    // The question starts a thread, which would keep this process from entering a namespace.
    let is_cleared = daemon::succeeds_in_child(|| {
        matches!(point::clear_if_dead(mounted, point::IfGameRuns::Refuse { insists }), Ok(Some(_)))
    });
    if is_cleared && let Ok(here) = here {
        // The working folder may have been in that mount.
        _ = std::env::set_current_dir(here);
    }
}

pub fn list_received(Received { folder, paths: received }: &Received) {
    log::info!("{} received {}", name(folder), count(received.len(), "file", "files"));
    for path in received.iter().take(MOST_LISTED) {
        let is_whiteout = path::split(path.as_bytes()).1.starts_with(WHITEOUT);
        log::info!("  {}{}", name(path), if is_whiteout { " (a deletion)" } else { "" });
    }
    if received.len() > MOST_LISTED {
        log::info!("  and {} more", received.len() - MOST_LISTED);
    }
}
