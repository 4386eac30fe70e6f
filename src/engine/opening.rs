//! The one way to open a stack.

use std::sync::Arc;

use super::all::{AllEngines, ENGINES, converters};
use super::traits::Game;
use crate::disk::Disk;
use crate::error::Result;
use crate::layer::{GameFolder, Purpose};
use crate::tree::{Deriver, Options, Stack};

/// A stack with all the files that the engines derive from it.
pub struct Opened {
    pub stack: Stack,
    /// The game, if the stack was opened to play it.
    pub game: Option<Arc<Game>>,
}

/// Opens the layers, checks the options against them, and adds the derived files.
pub fn open(options: &Options, disk: Disk) -> Result<Opened> {
    let mut stack = Stack::open(options, disk, &AllEngines)?;
    if options.purpose != Purpose::Combine {
        for engine in ENGINES {
            engine.check_options(&stack)?;
        }
    }
    if stack.has_partial_game() && may_have_an_engine(&stack)? {
        stack.include_whole_game()?;
    }
    if options.converts_mod_files() {
        stack.derive_with(converters(&stack, options.previews), Vec::new())?;
    }
    let game = if options.plays() { Some(adapt_to_game(&mut stack)?) } else { None };
    Ok(Opened { stack, game })
}

/// Whether some engine may want to derive files from the game's own.
fn may_have_an_engine(stack: &Stack) -> Result<bool> {
    let top = GameFolder::read(&stack.context().disk, stack.base().path())?;
    for engine in ENGINES {
        if engine.may_be_unpacked_in(&top) || engine.recognise(stack)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Gives the tree the form in which the unmodified game will load it.
fn adapt_to_game(stack: &mut Stack) -> Result<Arc<Game>> {
    let game = Arc::new(recognise(stack)?);
    let mut hidden = Vec::new();
    for (_, file) in game.archives_in(stack) {
        if let Some(file) = file.loose() {
            log::debug!(
                "{}: hidden, since the game would open it",
                crate::path::escaped(&file.real)
            );
            hidden.push(file.real.clone());
        }
    }
    let mut derivers: Vec<Arc<dyn Deriver>> = vec![game.clone()];
    derivers.extend(game.derivers.iter().cloned());
    stack.derive_with(derivers, hidden)?;
    Ok(game)
}

fn recognise(stack: &Stack) -> Result<Game> {
    for engine in ENGINES {
        if let Some(game) = engine.recognise(stack)? {
            return Ok(game);
        }
    }
    Ok(Game::plain("a game of loose files"))
}
