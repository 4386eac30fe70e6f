//! What the user chose about a stack, and opening the layers that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::LoadOrder;
use super::combine::CopyOrigins;
use super::roles::Roles;
use crate::disk::VisitedPaths;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Format;
use crate::layer::{
    ArchiveLayer, Context, Kind, Layer, LayerId, LooseLayer, Purpose, ReadOptions, Redirect, Spec,
    Target,
};
use crate::path::{Case, escaped};

/// What the user chose about a stack: its layers, and how to read them.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub purpose: Purpose,
    /// The layers, from the bottom up.
    pub layers: Vec<Spec>,
    /// With `None`, case is ignored if any layer's engine ignores it, or if there are mods and
    /// ignoring it loses no file.
    pub case: Option<Case>,
    pub subdir: Vec<u8>,
    pub exclude: Vec<String>,
    pub reading: ReadOptions,
    /// If set, an engine's own assets are also shown as ordinary files, and replaced by those.
    pub previews: bool,
    /// If set, a text file that several layers change is served with all their changes.
    pub merges: bool,
    /// If set, the copies in write folders are checked against what lies beneath them.
    pub copy_origins: Option<CopyOrigins>,
    /// A folder that goes on top of the layers, and takes the writes.
    pub write: Option<PathBuf>,
    /// The real paths of loose files and folders to leave out.
    pub hidden: Vec<PathBuf>,
}

/// What a stack must ask about engines. The module `engine` answers for all of them.
pub trait EngineRules: Sync {
    /// Opens the archive that the game in `folder` would load, if it has one.
    fn find_archive(&self, context: &Context, folder: &Path) -> Result<Option<ArchiveLayer>>;

    /// The name of a file that a game with such an archive reads loose, even if the archive has it.
    fn loose_first(&self, format: &Format) -> Option<&'static [u8]>;

    /// The path of the asset that a file stands for, if that is another than the file's own.
    fn asset_of<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]>;

    /// What is added to a source's name to give that of its stub. `tree::sources` explains these.
    fn stub_suffixes(&self) -> &[&'static [u8]];

    /// Whether a folder of this name, in an archive of this format, is no place for plug-ins.
    fn is_library_folder(&self, format: &Format, name: &[u8]) -> bool;

    /// The files that a game with such an archive reads if they are there, though it comes without them.
    fn optional_files(&self, format: &Format) -> Vec<&'static [u8]>;

    /// The path of the source that a file stands for, if it is named like a stub.
    fn source_of<'a>(&self, path: &'a [u8]) -> Option<&'a [u8]> {
        let source = self.stub_suffixes().iter().find_map(|suffix| path.strip_suffix(*suffix))?;
        Some(source).filter(|source| !crate::path::split(source).1.is_empty())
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
    pub fn plays(&self) -> bool {
        self.purpose == Purpose::Play
    }

    /// Whether ordinary files, such as images, replace the assets that they stand for.
    pub fn imports(&self) -> bool {
        self.previews || self.plays()
    }

    pub(super) fn open_layers(
        &self,
        context: &Arc<Context>,
        engines: &dyn EngineRules,
    ) -> Result<Opened> {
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
            if !opened.layers.is_empty() && layer.format().is_some_and(|format| format.is_general) {
                layer.make_mod();
            }
            if let Some(write) = &write
                && self.is_write_folder(context, spec, &layer, write)?
            {
                continue;
            }
            let id = layer.id();
            log::debug!("{}: opened as {}", escaped(layer.path()), layer.kind());
            if layer.is_mod() && spec.to.is_none() {
                opened.targets.insert(id, spec.target.clone());
            }
            opened.layers.push(layer);
            if spec.kind == Kind::Game {
                let archive = self.open_game_archive(context, engines, &spec.path)?;
                opened.roles.game_folder = Some(id);
                opened.roles.game_archive = archive.as_ref().map(Layer::id);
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
                && opened.roles.is_real(folder.id())
            {
                folder.make_real();
            }
        }
        if opened.layers.is_empty() {
            return Err(Error::refused("no layer was given"));
        }
        Ok(opened)
    }

    /// Whether `layer` is the folder of `--write` again, whose real path is `write`. That is refused
    /// for a game's folder.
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

/// Whether ignoring case would make two of the layer's files one.
pub(super) fn has_case_twins(layer: &Layer) -> bool {
    let mut spellings = HashSet::default();
    let mut keys = HashSet::default();
    layer.visit_paths(&mut |path| {
        spellings.insert(path.to_vec());
        keys.insert(Case::Insensitive.key(path).into_owned());
    });
    keys.len() < spellings.len()
}
