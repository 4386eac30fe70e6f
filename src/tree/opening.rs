//! Opens the layers that a stack's options name, and makes the decisions that hold for as long as the stack is open.
//!
//! The order matters. The rule for letter case depends on the archives' formats, scanning a loose folder needs
//! that rule, and placing a mod needs the scanned game.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::engine_rules::EngineRules;
use super::lists::{self, LoadOrder};
use super::options::Options;
use super::precedence::{LooseFirst, Rules};
use super::roles::Roles;
use super::{partial_game, placement};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, ErrorKind, Result};
use crate::glob::Globs;
use crate::layer::{Context, Exclusions, Kind, Layer, LayerId, LooseLayer, Redirect, Spec, Target};
use crate::path::{self, Case, escaped};

/// The layers of a new stack. They are loaded and placed, and have yet to be merged.
pub(super) struct Prepared {
    pub context: Arc<Context>,
    pub layers: Vec<Layer>,
    pub roles: Roles,
    pub lists: Vec<LoadOrder>,
    pub rules: Rules,
}

/// The layers that the options name, before any loose folder is scanned.
#[derive(Default)]
struct Opened {
    layers: Vec<Layer>,
    roles: Roles,
    lists: Vec<LoadOrder>,
    /// For each mod whose place is yet to be found, what the user has said about that place.
    targets: HashMap<LayerId, Target>,
}

/// Opens the layers, chooses the rule for letter case, scans the loose folders, and places the
/// mods.
pub(super) fn prepare(
    options: &Options,
    disk: Disk,
    engines: &dyn EngineRules,
) -> Result<Prepared> {
    let context = Arc::new(Context::new(disk, options.purpose, options.reading.clone())?);
    let Opened { mut layers, roles, lists, targets } = options.open_layers(&context, engines)?;
    let has_mods = options.plays() || !lists.is_empty() || layers.iter().any(Layer::is_mod);

    let any_format_ignores_case =
        layers.iter().filter_map(Layer::format).any(|format| format.case == Case::Insensitive);
    let usual_case =
        if any_format_ignores_case || has_mods { Case::Insensitive } else { Case::Sensitive };
    let case = options.case.unwrap_or(usual_case);
    let mut archives = layers.iter().filter_map(Layer::archive);
    let rules = Rules {
        case,
        keeps_file_and_folder: archives.any(|layer| layer.archive().hashed().is_some()),
        exclude: Arc::new(Globs::new(&options.exclude, case)?),
        hidden: HashSet::default(),
        with_whiteouts: HashSet::default(),
        loose_first: loose_first(&layers, roles, engines),
    };
    log::debug!("the tree's rule for letter case is {case:?}");
    context.exclusions.get_or_init(|| Exclusions {
        globs: rules.exclude.clone(),
        subdir: path::normalise(&options.subdir),
        case,
    });
    partial_game::prepare(&mut layers, roles);
    for layer in &mut layers {
        layer.load(&context).map_err(|error| lists::add_line(&lists, layer.id(), error))?;
    }
    // Mods are often made on Windows, so case is ignored for their sake. But that must not make one
    // file out of two of the game's own. If it would, everything is opened again with case
    // mattering. The game's folder under `play` and the write folder are exempt, since a mount
    // reads those from the disk, and keeps their names apart under either rule.
    let may_need_case = |layer: &&Layer| {
        !layer.is_mod()
            && !roles.is_branch(layer.id())
            && (!options.plays() || roles.belongs_to_game(layer.id()))
    };
    if has_mods
        && options.case.is_none()
        && !any_format_ignores_case
        && layers.iter().filter(may_need_case).any(has_case_twins)
    {
        log::debug!("letter case matters, since two of the game's files differ only by case");
        let options = Options { case: Some(Case::Sensitive), ..options.clone() };
        return prepare(&options, context.disk.clone(), engines);
    }
    let failures = placement::place(&context, engines, &mut layers, &targets, roles.write_folder);
    Error::all(
        failures.into_iter().map(|(id, error)| lists::add_line(&lists, id, error)).collect(),
    )?;
    Ok(Prepared { context, layers, roles, lists, rules })
}

impl Options {
    /// Opens each layer that the options name. A list of mods stands for its mods, and a game for
    /// its folder and its archive.
    fn open_layers(&self, context: &Arc<Context>, engines: &dyn EngineRules) -> Result<Opened> {
        let real = |path: &Path| real_path(context, path);
        let write = self.write.as_deref().and_then(real);
        let played = self.layers.iter().find(|spec| self.plays() && spec.kind == Kind::Game);
        let game = played.and_then(|spec| real(&spec.path));
        let redirect = game.zip(write.clone()).map(|(game, write)| Redirect { game, write });

        let mut opened = Opened::default();
        opened.roles.plays = self.plays();
        let mut listed_count = 0;
        for spec in &self.layers {
            if spec.kind == Kind::List {
                let floor = opened.layers.len() - listed_count;
                let unread = LoadOrder::unread(spec, floor, write.clone(), redirect.clone());
                let update = unread.read(context, &mut VisitedPaths::new())?;
                opened.targets.extend(update.targets());
                listed_count += update.new.len();
                opened.layers.extend(update.new);
                opened.lists.push(update.listed);
                continue;
            }
            let mut layer = Layer::open(context, spec)?;
            if !opened.layers.is_empty()
                && layer.format().is_some_and(|format| format.is_general_purpose)
            {
                layer.make_mod();
            }
            if let Some(write) = &write
                && self.is_write_folder(context, spec, &layer, write)?
            {
                continue;
            }
            let id = layer.id();
            let place = layer.place().clone();
            log::debug!("{}: opened as {}", escaped(layer.path()), layer.kind());
            if layer.is_mod() && spec.to.is_none() {
                opened.targets.insert(id, spec.target.clone());
            }
            opened.layers.push(layer);
            if spec.kind == Kind::Game {
                let mut archive = self.open_game_archive(context, engines, &spec.path)?;
                // A game's archive appears at the same place as its folder. Only the first game
                // that appears at the root gets the role of the game. Any other is just two more
                // layers.
                if let Some(archive) = &mut archive {
                    archive.set_place(context, place)?;
                }
                if spec.to.is_none() && opened.roles.game_folder.is_none() {
                    opened.roles.game_folder = Some(id);
                    opened.roles.game_archive = archive.as_ref().map(Layer::id);
                }
                opened.layers.extend(archive);
            }
        }
        if let Some(folder) = &self.write {
            let layer = LooseLayer::new(folder);
            opened.roles.write_folder = Some(layer.id());
            opened.layers.push(Layer::Loose(layer));
        }
        for layer in &mut opened.layers {
            if let Layer::Loose(folder) = layer
                && opened.roles.is_branch(folder.id())
            {
                folder.mark_as_branch();
            }
        }
        if opened.layers.is_empty() {
            return Err(Error::refused("no layer was given"));
        }
        Ok(opened)
    }

    /// Whether `layer` is the folder of `--write`, whose real path is `write`. Such a layer is
    /// skipped, since the write folder goes on top anyway. It is an error if the write folder is or
    /// contains the game's folder.
    fn is_write_folder(
        &self,
        context: &Context,
        spec: &Spec,
        layer: &Layer,
        write: &Path,
    ) -> Result<bool> {
        let Some(own) = layer.loose().and_then(|layer| real_path(context, layer.path())) else {
            return Ok(false);
        };
        if spec.kind == Kind::Game && own.starts_with(write) {
            let error = Error::refused("--write names the game's own folder, or one above it")
                .hint("`arcfs play` writes to the game if --write is left out");
            return Err(error.at(self.write.as_deref().unwrap_or(write)));
        }
        Ok(own == write)
    }

    fn open_game_archive(
        &self,
        context: &Context,
        engines: &dyn EngineRules,
        folder: &Path,
    ) -> Result<Option<Layer>> {
        match engines.find_archive(context, folder) {
            // A game of an unknown engine may have a file that is only named like a known archive.
            Err(error) if self.plays() && error.kind() == ErrorKind::Unsupported => {
                context.warn(error.hint("it is left as it is"));
                Ok(None)
            }
            found => Ok(found?.map(Layer::Archive)),
        }
    }
}

fn real_path(context: &Context, path: &Path) -> Option<PathBuf> {
    let (real, _) = context.disk.resolve(path, &mut VisitedPaths::new()).ok()?;
    Some(real)
}

/// Whether the layer has two paths that differ only in letter case.
fn has_case_twins(layer: &Layer) -> bool {
    let mut spellings = HashSet::default();
    let mut keys = HashSet::default();
    layer.visit_paths(&mut |path| {
        spellings.insert(path.to_vec());
        keys.insert(Case::Insensitive.key(path).into_owned());
    });
    keys.len() < spellings.len()
}

/// Some engines read one file from the game's folder even if their archive has it. If the game's
/// engine does, this returns the rule that makes the tree do the same.
fn loose_first(layers: &[Layer], roles: Roles, engines: &dyn EngineRules) -> Option<LooseFirst> {
    let folder = roles.game_folder?;
    let archive = layers.iter().find(|layer| Some(layer.id()) == roles.game_archive)?;
    Some(LooseFirst {
        name: engines.loose_first(archive.format()?)?,
        folder,
        above: archive.id(),
        // Under `play`, only the game's folder and the write folder may supply this name.
        hidden_in_all_but: if roles.plays { roles.written_folder() } else { None },
    })
}
