//! What the user chose about a stack, and opening the layers that it names.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;

use crate::disk::{Disk, VisitedPaths};
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{Context, Layer, LayerId, LooseLayer, NameSource, Spec, game};
use crate::pak::Pepper;
use crate::path::{self, Case};

/// What the user chose about a stack: its layers, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// From the bottom up.
    pub layers: Vec<Spec>,
    /// `None` ignores case if any layer's engine does.
    pub case: Option<Case>,
    pub subdir: Vec<u8>,
    pub exclude: Vec<String>,
    pub names: Vec<PathBuf>,
    pub pepper: Pepper,
    /// A pak that has the engine's own peppers opens too.
    pub pepper_is_optional: bool,
    pub volume: Option<String>,
    pub raw: bool,
    /// A folder that goes on top of the layers, and takes the writes.
    pub write: Option<PathBuf>,
    /// The tree is to stand in for the folder of the `Spec::Game`, under the running game.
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
}

impl Roles {
    pub fn is_the_games(&self, layer: LayerId) -> bool {
        [self.game_folder, self.game_archive].contains(&Some(layer))
    }
}

impl Options {
    pub fn context(&self, disk: Disk) -> Result<Context> {
        Ok(Context {
            disk,
            pepper: self.pepper,
            pepper_is_optional: self.pepper_is_optional,
            raw: self.raw,
            confine: self.confine,
            hashes_loose_files: self.is_long_lived,
            volume: self.volume.clone(),
            names: self.names.iter().map(|path| NameSource::new(path)).collect::<Result<_>>()?,
            ..Context::default()
        })
    }

    /// Opens the archives. The loose folders are yet to be loaded.
    pub(super) fn open_layers(&self, context: &Arc<Context>) -> Result<(Vec<Layer>, Roles)> {
        let (mut layers, mut roles) = (Vec::new(), Roles::default());
        for spec in &self.layers {
            let layer = match spec {
                Spec::Source(path) => Layer::open(context, path)?,
                Spec::Loose(path) | Spec::Game(path) => Layer::Loose(LooseLayer::new(path)),
            };
            let id = layer.id();
            layers.push(layer);
            if let Spec::Game(folder) = spec {
                let archive = self.open_game_archive(context, folder)?;
                (roles.game_folder, roles.game_archive) =
                    (Some(id), archive.as_ref().map(Layer::id));
                layers.extend(archive);
            }
        }
        if layers.is_empty() {
            return Err(Error::refused("no layer was given"));
        }
        if let Some(folder) = &self.write {
            let real = |path: &std::path::Path| {
                context.disk.resolve(path, &mut VisitedPaths::new()).ok().map(|it| it.0)
            };
            let is_it =
                |layer: &Layer| layer.loose().is_some() && real(layer.path()) == real(folder);
            if layers.iter().any(|layer| is_it(layer) && roles.game_folder == Some(layer.id())) {
                let hint = "`arcfs play` writes there if --write is left out";
                return Err(Error::refused("--write names the game's own folder")
                    .hint(hint)
                    .at(folder));
            }
            layers.retain(|layer| !is_it(layer));
        }
        let write_folder = self.write.as_deref().map(LooseLayer::new);
        roles.write_folder = write_folder.as_ref().map(LooseLayer::id);
        layers.extend(write_folder.map(Layer::Loose));
        Ok((layers, roles))
    }

    fn open_game_archive(
        &self,
        context: &Context,
        folder: &std::path::Path,
    ) -> Result<Option<Layer>> {
        match game::find_archive(context, folder) {
            Ok(None) if !self.plays => {
                let cause =
                    "no .cecal, Content.pak or res/ volume was found, so it is only loose files";
                context.warn(Error::refused(cause).at(folder));
                Ok(None)
            }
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
    let mut note =
        |path: &[u8]| has_twins |= !seen.insert(Case::Insensitive.key(path).into_owned());
    match layer {
        Layer::Loose(layer) => layer.root().visit(b"", &mut |path, _| note(path)),
        Layer::Archive(layer) => {
            let archive = layer.archive();
            let paths = (0..archive.len()).filter_map(|entry| archive.path(entry));
            paths.map(path::normalise).collect::<HashSet<_>>().iter().for_each(|path| note(path));
        }
    }
    has_twins
}
