//! What an engine must tell arcfs, so that its games can be opened and played.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::Result;
use crate::format::{Format, Payload};
use crate::layer::{File, GameFolder};
use crate::path::{self, Case};
use crate::tree::{Derived, Deriver, Stack};

/// An asset as an ordinary file: the suffix for its name, such as `.png`, and its content.
pub type Preview = (&'static [u8], Payload);

/// One game engine: where its games keep their data, and what they must be shown to load a mod.
pub trait Engine: Sync {
    /// The archives that it would try in a game's folder, from the first to the last. Archives among
    /// which arcfs cannot tell the order share a rank.
    fn ranked_archives(&self, folder: &GameFolder) -> Vec<Vec<PathBuf>>;

    /// Whether only this engine's archives have this file name.
    fn is_named_as_archive(&self, name: &[u8]) -> bool;

    /// Whether a folder that has no archive may hold a game of this engine, which then needs all of the
    /// folder to be scanned. A mark at the folder's top need not count, since the top is always scanned.
    fn may_be_unpacked_in(&self, _folder: &GameFolder) -> bool {
        false
    }

    /// Describes the stack's game, if it is one of this engine.
    fn recognise(&self, stack: &Stack) -> Result<Option<Game>>;

    /// The name of a file that a game with such an archive reads loose, even if the archive has it.
    fn loose_first(&self, _format: &Format) -> Option<&'static [u8]> {
        None
    }

    /// The path of the asset that a file stands for, if that is another than the file's own.
    fn asset_of<'a>(&self, _path: &'a [u8]) -> Option<&'a [u8]> {
        None
    }

    /// What an export adds to a source's name, for the stub that it leaves in the source's place.
    fn stub_suffixes(&self) -> &'static [&'static [u8]] {
        &[]
    }

    /// The path of each converted file in the stack, with the path of its source.
    fn source_names(&self, _stack: &Stack) -> Vec<(Vec<u8>, Vec<u8>)> {
        Vec::new()
    }

    /// Whether a folder of this name, in an archive of this format, is no place for plug-ins.
    fn is_library_folder(&self, _format: &Format, _name: &[u8]) -> bool {
        false
    }

    /// The files that a game with such an archive reads if they are there, though it comes without them.
    fn optional_files(&self, _format: &Format) -> &'static [&'static [u8]] {
        &[]
    }

    /// Shows a file as an ordinary image or sound, if it is such an asset of this engine's.
    fn preview(&self, _stack: &Stack, _path: &[u8], _file: &File) -> Option<Preview> {
        None
    }

    /// The deriver that turns ordinary files into this engine's assets, and that can add previews.
    fn converter(&self, _stack: &Stack, _adds_previews: bool) -> Option<Arc<dyn Deriver>> {
        None
    }

    /// Refuses a stack that contradicts an option of this engine's.
    fn check_options(&self, _stack: &Stack) -> Result<()> {
        Ok(())
    }
}

/// An installed game that is being played: what it must be shown, and what it must not.
pub struct Game {
    /// A description for the player, such as "a cecal game".
    pub name: &'static str,
    /// The paths at which the game would try to open an archive. Whatever lies there is hidden.
    pub archives: Vec<Vec<u8>>,
    /// Whether the game may ask for a path with `\` in place of `/`.
    pub takes_backslashes: bool,
    /// The extensions of the saves that the engine's packer may have swept into the archive.
    pub swept_extensions: &'static [&'static str],
    /// These make the files that the game needs in place of its archive.
    pub derivers: Vec<Arc<dyn Deriver>>,
    /// Tells whether the game can load a file that a mod adds at this path.
    pub can_load: fn(&Stack, &[u8], &File) -> bool,
    /// Tells what the player should know before the game starts.
    pub notes: fn(&Stack) -> Vec<String>,
}

impl Game {
    /// A game that needs nothing special. Engines start from this.
    pub fn plain(name: &'static str) -> Self {
        Self {
            name,
            archives: Vec::new(),
            takes_backslashes: false,
            swept_extensions: &[],
            derivers: Vec::new(),
            can_load: |_, _, _| true,
            notes: |_| Vec::new(),
        }
    }

    /// Whether the game would try a file at this path of the tree as its archive.
    pub fn would_try(&self, path: &[u8]) -> bool {
        self.archives.iter().any(|archive| Case::Insensitive.same(archive, path))
    }

    /// Whether the archive's file at this path may be a developer's save.
    pub fn may_have_swept(&self, path: &[u8]) -> bool {
        self.swept_extensions.iter().any(|extension| path::has_extension(path, extension))
    }

    /// The deriver that shows the game an altered version of its own file at this path, if any.
    pub fn alteration_of(&self, path: &[u8]) -> Option<&Arc<dyn Deriver>> {
        self.derivers.iter().find(|deriver| deriver.alters(path))
    }

    /// The files of the tree that the game would try as its archive.
    pub(super) fn archives_in(&self, stack: &Stack) -> Vec<(Vec<u8>, File)> {
        let mut folders: Vec<_> = self.archives.iter().map(|path| path::split(path).0).collect();
        folders.dedup();
        let mut found = Vec::new();
        for (listed, node) in folders.into_iter().filter_map(|folder| stack.find(folder)) {
            for (name, child) in node.folder().into_iter().flat_map(|folder| folder.children()) {
                let path = path::join(&listed, name);
                if let Some(file) = child.file()
                    && self.would_try(&path)
                {
                    found.push((path, file.clone()));
                }
            }
        }
        found
    }
}

/// Hides every archive that the game would try, whichever layer brings it.
impl Deriver for Game {
    fn derive(&self, stack: &Stack) -> Derived {
        let removals = self.archives_in(stack).into_iter().map(|(path, _)| (path, None));
        Derived::by_edits(stack.root(), removals)
    }
}
