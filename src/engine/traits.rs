//! What an engine must tell arcfs, so that its games can be opened and played.

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::format::{Fault, Format};
use crate::layer::{File, GameFolder, Layer, Place};
use crate::path::{self, Case};
use crate::tree::{Derived, Deriver, FileAt, ImportedAsset, Stack};

/// An engine's file in an ordinary format.
pub struct Preview {
    /// The extension of that format, such as `.png`.
    pub suffix: &'static [u8],
    /// Opening this file fails, with the reason, if the engine's file cannot be converted.
    pub file: File,
}

/// A file of an export, with its path.
pub type Stored<'a> = (&'a [u8], &'a File);

/// What has become of an asset whose stored files differ between two exports.
#[derive(Clone)]
pub enum Comparison {
    /// The asset means the same, so it was only exported again.
    Same,
    /// The old and the new asset as text.
    Texts([String; 2]),
    /// A sentence that says what differs.
    Differs(&'static str),
}

/// What the engines have found in checking a build.
#[derive(Default)]
pub struct Findings {
    /// What a check cannot show, and what is odd but harmless.
    pub notes: Vec<String>,
    /// The broken rules that concern an archive or one of its entries.
    pub faults: Vec<Fault>,
    /// Any other damage, and the errors in reading. Each has the path that it concerns, if there is one.
    pub failures: Vec<(Option<Vec<u8>>, Error)>,
}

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
    fn asset_replaced_by<'a>(&self, _path: &'a [u8]) -> Option<&'a [u8]> {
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

    /// The asset that a source file or a preview at `path` stands for, if the game has it in a converted form.
    fn imported_asset(&self, _path: &[u8], _file_at: FileAt) -> Option<ImportedAsset> {
        None
    }

    /// Where a mod with these paths goes, if the game has a well-known mod loader and the mod is made for that.
    fn place_for_mod_loader(
        &self,
        _layer: &Layer,
        _paths: &[Vec<u8>],
        _game_has: &dyn Fn(&[u8]) -> bool,
    ) -> Option<Place> {
        None
    }

    /// Whether a folder of this name, in an archive of this format, is no place for plug-ins.
    fn is_library_folder(&self, _format: &Format, _name: &[u8]) -> bool {
        false
    }

    /// The files that a game with such an archive reads if they are there, though it comes without them.
    fn optional_files(&self, _format: &Format) -> &'static [&'static [u8]] {
        &[]
    }

    /// Shows a file in an ordinary format, if it is such an asset of this engine's.
    fn preview(&self, _stack: &Stack, _path: &[u8], _file: &File) -> Option<Preview> {
        None
    }

    /// Compares two versions of an asset by their meaning, if they are files of this engine's.
    fn compare_exports(&self, _sides: [Stored; 2]) -> Option<Comparison> {
        None
    }

    /// The deriver that turns ordinary files into this engine's assets, and that can add previews.
    fn converter(&self, _stack: &Stack, _adds_previews: bool) -> Option<Arc<dyn Deriver>> {
        None
    }

    /// For `verify`: checks what the engine's loader relies on in a stack of one layer, besides checksums.
    fn check_build(&self, _stack: &Stack, _findings: &mut Findings) {}

    /// If a mod's file seems meant to replace the asset called `asset_name`, says what it must be called.
    fn advice_on_name(&self, _name: &[u8], _asset_name: &[u8]) -> Option<&'static str> {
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
    /// The paths at which the game would try to open an archive. Whatever lies there is hidden,
    /// and the virtual archive appears at one of them.
    pub archives: Vec<Vec<u8>>,
    /// Whether the game may ask for a path with `\` in place of `/`.
    pub takes_backslashes: bool,
    /// The format of the game's archive, if the engine reads a loose file where that archive has no
    /// entry. A mod in this format goes into the virtual archive.
    pub falls_back_from: Option<&'static Format>,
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
            falls_back_from: None,
            derivers: Vec::new(),
            can_load: |_, _, _| true,
            notes: |_| Vec::new(),
        }
    }

    /// Whether the game would try a file at this path of the tree as its archive.
    pub fn would_try(&self, path: &[u8]) -> bool {
        self.archives.iter().any(|archive| Case::Insensitive.same(archive, path))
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
