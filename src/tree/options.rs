//! What the user chose about a stack, and opening the layers that it names.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::LoadOrder;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{
    Context, Kind, Layer, LayerId, LooseLayer, NameSource, Redirect, Spec, Target, game,
};
use crate::pak::Pepper;
use crate::path::Case;

/// What the user chose about a stack: its layers, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From the bottom up.
    pub layers: Vec<Spec>,
    /// `None` ignores case if any layer's engine does, or if there are mods and that loses no file.
    pub case: Option<Case>,
    pub subdir: Vec<u8>,
    pub exclude: Vec<String>,
    pub names: Vec<PathBuf>,
    pub pepper: Pepper,
    /// A pak that has the engine's own peppers opens too.
    pub pepper_is_optional: bool,
    pub volume: Option<String>,
    /// The label of the encoding of zips' names that are not UTF-8.
    pub encoding: Option<String>,
    pub raw: bool,
    /// Polyphase's textures and sounds are shown as ordinary files, and replaced by those.
    pub previews: bool,
    /// A folder that goes on top of the layers, and takes the writes.
    pub write: Option<PathBuf>,
    /// The tree is to stand in for the game's folder, under the running game.
    pub plays: bool,
    /// The files will be read for a long time, through changes on disk.
    pub is_long_lived: bool,
    /// Links may not lead out of their layer.
    pub confine: bool,
    /// The real paths of loose files and folders to leave out.
    pub hidden: Vec<PathBuf>,
}

/// The layers that have a part of their own to play.
#[derive(Clone, Copy, Default)]
pub struct Roles {
    pub game_folder: Option<LayerId>,
    pub game_archive: Option<LayerId>,
    /// The folder of `--write`.
    pub write_folder: Option<LayerId>,
    /// The tree stands in for the game's folder.
    pub plays: bool,
}

impl Roles {
    /// The game's folder, if the tree stands in for it.
    pub fn played_folder(&self) -> Option<LayerId> {
        self.game_folder.filter(|_| self.plays)
    }

    /// The folder that takes new files, if the tree takes writes.
    pub fn written_folder(&self) -> Option<LayerId> {
        self.write_folder.or(self.played_folder())
    }

    /// Whether a mount shows this folder as it is on disk, and not from the snapshot.
    pub fn is_real(&self, layer: LayerId) -> bool {
        [self.write_folder, self.played_folder()].contains(&Some(layer))
    }

    pub fn is_the_games(&self, layer: LayerId) -> bool {
        [self.game_folder, self.game_archive].contains(&Some(layer))
    }
}

/// The layers that some options name. The loose folders are yet to be loaded.
#[derive(Default)]
pub(super) struct Opened {
    pub layers: Vec<Layer>,
    pub roles: Roles,
    pub lists: Vec<LoadOrder>,
    /// The mods whose place is yet to be found, and how.
    pub targets: HashMap<LayerId, Target>,
}

impl Options {
    pub fn context(&self, disk: Disk) -> Result<Context> {
        Ok(Context {
            disk,
            pepper: self.pepper,
            pepper_is_optional: self.pepper_is_optional,
            raw: self.raw,
            imports: self.previews || self.plays,
            confine: self.confine,
            hashes_loose_files: self.is_long_lived,
            volume: self.volume.clone(),
            encoding: self.encoding.clone(),
            names: self.names.iter().map(|path| NameSource::new(path)).collect::<Result<_>>()?,
            ..Context::default()
        })
    }

    pub(super) fn open_layers(&self, context: &Arc<Context>) -> Result<Opened> {
        let real = |path: &std::path::Path| {
            context.disk.resolve(path, &mut VisitedPaths::new()).ok().map(|it| it.0)
        };
        let (mut opened, mut in_lists, write) =
            (Opened::default(), 0, self.write.as_deref().and_then(real));
        let Opened { layers, roles, lists, targets } = &mut opened;
        roles.plays = self.plays;
        let played = self.layers.iter().find(|spec| self.plays && spec.kind == Kind::Game);
        let game = played.and_then(|spec| real(&spec.path));
        let redirect = game.zip(write.clone()).map(|(game, write)| Redirect { game, write });
        for spec in &self.layers {
            if spec.kind == Kind::List {
                let unread = LoadOrder::unread(
                    spec,
                    layers.len() - in_lists,
                    write.clone(),
                    redirect.clone(),
                );
                let reading = unread.read(context, &mut VisitedPaths::new())?;
                targets.extend(reading.targets());
                let (listed, new) = reading.into_parts();
                in_lists += new.len();
                layers.extend(new);
                lists.push(listed);
                continue;
            }
            let mut layer = Layer::open(context, spec)?;
            if !layers.is_empty() && layer.format().is_some_and(|format| format.is_general) {
                layer.make_mod();
            }
            let (id, own) =
                (layer.id(), write.as_ref().and(layer.loose()).and_then(|it| real(it.path())));
            if let Some((folder, own)) = self.write.as_ref().zip(own) {
                if spec.kind == Kind::Game && write.as_ref().is_some_and(|it| own.starts_with(it)) {
                    let error =
                        Error::refused("--write names the game's own folder, or one above it");
                    return Err(error
                        .hint("`arcfs play` writes to the game if --write is left out")
                        .at(folder));
                } else if Some(own) == write {
                    continue;
                }
            }
            if layer.is_mod() && spec.to.is_none() {
                targets.insert(id, spec.target.clone());
            }
            layers.push(layer);
            if spec.kind == Kind::Game {
                let archive = self.open_game_archive(context, &spec.path)?;
                (roles.game_folder, roles.game_archive) =
                    (Some(id), archive.as_ref().map(Layer::id));
                layers.extend(archive);
            }
        }
        let write_folder = self.write.as_deref().map(LooseLayer::new);
        roles.write_folder = write_folder.as_ref().map(LooseLayer::id);
        layers.extend(write_folder.map(Layer::Loose));
        for layer in layers.iter_mut() {
            if let Layer::Loose(folder) = layer
                && roles.is_real(folder.id())
            {
                folder.make_real();
            }
        }
        if layers.is_empty() {
            return Err(Error::refused("no layer was given"));
        }
        Ok(opened)
    }

    fn open_game_archive(
        &self,
        context: &Context,
        folder: &std::path::Path,
    ) -> Result<Option<Layer>> {
        match game::find_archive(context, folder) {
            // Another engine may call its own archive `Content.pak`.
            Err(error) if self.plays && error.kind() == ErrorKind::Unsupported => {
                context.warn(error.hint("it is left as it is"));
                Ok(None)
            }
            found => Ok(found?.map(Layer::Archive)),
        }
    }
}

/// Whether ignoring case would make two of the layer's files one.
pub(super) fn has_case_twins(layer: &Layer) -> bool {
    let (mut seen, mut has_twins) = (HashSet::default(), false);
    let mut spellings = HashSet::default();
    layer.visit_paths(&mut |path| {
        has_twins |= spellings.insert(path.to_vec())
            && !seen.insert(Case::Insensitive.key(path).into_owned());
    });
    has_twins
}
