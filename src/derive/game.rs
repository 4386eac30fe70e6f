//! What an unmodified game must see, and must not, to load the merged tree.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::polyphase::Polyphase;
use super::previews::Previews;
use super::registry::CompleteRegistry;
use super::volume::VirtualVolume;

use crate::error::Result;
use crate::layer::{File, Layer, game};
use crate::path::{self, Case};
use crate::tree::{Derived, Deriver, Options, Stack};
use crate::volume::{VolumeId, segments};
use crate::{archive, pak};

/// How many segments of the game's volume a mod or a write could plausibly bring.
const SEGMENTS: usize = 64;

/// An engine, with the paths at which it would try to open an archive.
pub enum Engine {
    /// These names, in the root.
    Cecal(Vec<Vec<u8>>),
    Polyphase(Polyphase),
    /// The segments of this volume, in this folder.
    NwbLot(Vec<u8>, VolumeId),
    /// It reads only loose files.
    Other,
}

impl Engine {
    /// Adds the derived files that a mount of this stack has. Returns the engine, if it is played.
    pub fn prepare(stack: &mut Stack, options: &Options) -> Result<Option<Arc<Self>>> {
        stack.check_volume_name()?;
        if stack.context().imports {
            Previews::add_to(stack, options.previews)?;
        }
        options.plays.then(|| Self::adapt(stack)).transpose()
    }

    /// Finds the engine, and gives the stack's tree the form that it needs.
    fn adapt(stack: &mut Stack) -> Result<Arc<Self>> {
        let engine = Arc::new(Self::find(stack)?);
        let mut derivers: Vec<Arc<dyn Deriver>> = vec![engine.clone()];
        match (&*engine, game_archive(stack).and_then(Layer::archive)) {
            (Self::NwbLot(folder, id), Some(layer)) => {
                let path = path::join(folder, id.file_name(0).as_bytes());
                derivers.push(Arc::new(VirtualVolume::new(path, stack, layer.archive())));
            }
            (Self::Polyphase(game), _) => {
                derivers.push(Arc::new(CompleteRegistry::default()));
                derivers.push(game.config.clone());
            }
            _ => {}
        }
        let hidden =
            engine.archives_in(stack).filter_map(|(_, file)| Some(file.loose()?.real.clone()));
        let hidden: Vec<PathBuf> = hidden.collect();
        stack.derive_with(derivers, hidden)?;
        Ok(engine)
    }

    fn find(stack: &Stack) -> Result<Self> {
        let folder = stack
            .roles()
            .game_folder
            .and_then(|id| stack.layer(id))
            .map_or(Path::new(""), Layer::path);
        let Some(layer) = game_archive(stack).and_then(Layer::archive) else {
            return Ok(Polyphase::without_pak(stack).map_or(Self::Other, Self::Polyphase));
        };
        let (disk, format) = (&stack.context().disk, layer.archive().format());

        Ok(match layer.volume_id().zip(layer.segment_folder().and_then(Path::file_name)) {
            Some((id, res)) => Self::NwbLot(path::bytes(res).into(), id),
            None if *format == archive::FORMAT => Self::Cecal(game::cecal_names(disk, folder)?),
            None if *format == pak::FORMAT => {
                Self::Polyphase(Polyphase::with_pak(stack, folder, layer.path()))
            }
            None => Self::Other,
        })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Cecal(_) => "a cecal game",
            Self::Polyphase(_) => "a Polyphase game",
            Self::NwbLot(..) => "an NWBLot game",
            Self::Other => "a game of loose files",
        }
    }

    /// Whether it takes `\` for `/` in the paths that it asks its archive for.
    pub fn takes_backslashes(&self) -> bool {
        matches!(self, Self::Cecal(_) | Self::Polyphase(_))
    }

    /// Whether it would try a file at this path of the tree as its archive.
    pub fn would_try(&self, path: &[u8]) -> bool {
        let ((folder, name), same) = (path::split(path), |a, b| Case::Insensitive.same(a, b));
        match self {
            Self::Cecal(names) => names.iter().any(|it| same(it, path)),
            Self::Polyphase(game) => game.would_try(path),
            Self::NwbLot(res, id) => {
                same(folder, res)
                    && segments::stem(name).is_some()
                    && (0..SEGMENTS)
                        .any(|number| name.eq_ignore_ascii_case(id.file_name(number).as_bytes()))
            }
            Self::Other => false,
        }
    }

    /// Whether its packer may have swept a save at this path into the archive.
    pub fn may_sweep_save(&self, path: &[u8]) -> bool {
        let is_data = path::has_extension(path, "json") || path::has_extension(path, "csv");
        matches!(self, Self::Cecal(_)) && is_data
    }

    /// Whether the game is shown the file at this path with an alteration.
    pub fn alters(&self, path: &[u8]) -> bool {
        matches!(self, Self::Polyphase(game) if game.config.alters(path))
    }

    /// What the game has written to an altered file, with the alteration undone.
    pub fn unaltered(&self, path: &[u8], content: &[u8]) -> Vec<u8> {
        match self {
            Self::Polyphase(game) => game.config.unaltered(path, content),
            _ => content.into(),
        }
    }

    /// What the player should know before the game starts.
    pub fn notes(&self, stack: &Stack) -> Vec<String> {
        match self {
            Self::Polyphase(game) => game.notes(stack),
            _ => Vec::new(),
        }
    }

    /// The files of the tree that it would try. None lies more than one folder down.
    fn archives_in<'a>(&'a self, stack: &'a Stack) -> impl Iterator<Item = (Vec<u8>, &'a File)> {
        let root = stack.root();
        let folders = root.children().filter_map(|(name, node)| Some((name, node.folder()?)));
        let inner = folders.flat_map(move |(folder, inner)| {
            let children: Vec<_> = match self {
                Self::NwbLot(res, _) if folder.eq_ignore_ascii_case(res) => {
                    inner.children().collect()
                }
                _ => inner.find(pak::rules::FILE_NAME.as_bytes()).into_iter().collect(),
            };
            children.into_iter().map(move |(name, node)| (path::join(folder, name), node))
        });
        let all = root.children().map(|(name, node)| (name.to_vec(), node)).chain(inner);
        all.filter(|(path, _)| self.would_try(path))
            .filter_map(|(path, node)| Some((path, node.file()?)))
    }
}

/// Hides any archive that the engine would try, whichever layer brings it.
impl Deriver for Engine {
    fn derive(&self, stack: &Stack) -> Derived {
        Derived::by_edits(stack.root(), self.archives_in(stack).map(|(path, _)| (path, None)))
    }
}

fn game_archive(stack: &Stack) -> Option<&Layer> {
    stack.layer(stack.roles().game_archive?)
}
