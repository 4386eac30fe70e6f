//! Serves a game that reads only its archive: the whole tree goes into a virtual archive in its place.
//!
//! The game's folder stays as it is. Of the mods' files it gains only those that are read from disk.

use std::time::{SystemTime, UNIX_EPOCH};

use foldhash::HashSet;
use parking_lot::Mutex;

use super::virtual_archive::{self, LayerStates};
use crate::error::Result;
use crate::format::Payload;
use crate::junk::is_one_of;
use crate::layer::{Archive, DerivedFile, File, Health, Input, Layer, LayerId};
use crate::path::{self, Escaped, escaped};
use crate::tree::{Derived, Deriver, FileEdit, Node, Shown, Stack};

/// A file of the virtual archive, with the path by which the game asks for it.
pub type Entry = (Vec<u8>, File);

/// The part of a virtual archive that is particular to its format.
pub trait Layout: Send + Sync {
    /// Makes a version of the archive that has these entries.
    fn lay_out(&self, entries: Vec<Entry>) -> Result<Payload>;

    /// Whether the game reads a file of this path from its folder, though it is no library.
    fn is_read_from_disk(&self, path: &[u8]) -> bool;

    /// Whether the format has entries for folders. Each empty folder then gets one, whose path ends in `/`.
    fn has_folders(&self) -> bool {
        false
    }
}

/// Derives the virtual archive, and chooses what a mount shows beside it.
pub struct Repacked<L> {
    /// The archive's path in the game's folder.
    path: Vec<u8>,
    layout: L,
    /// The content of every entry that is a folder.
    empty_file: File,
    last: Mutex<Option<Version>>,
}

struct Version {
    made_from: LayerStates,
    /// The version id of each entry's file.
    version_ids: Vec<u64>,
    file: File,
    /// The mods' files that appear in the game's folder.
    beside: Vec<FileEdit>,
}

pub fn is_native_library(path: &[u8]) -> bool {
    let name = path::split(path).1;
    path::extension(name).is_some_and(|extension| is_one_of(extension, "so dll dylib"))
        || memchr::memmem::find(name, b".so.").is_some()
}

/// The path of the game's archive within the game's folder.
pub fn archive_name(stack: &Stack) -> Option<Vec<u8>> {
    let archive = stack.layer(stack.roles().game_archive?)?;
    Some(path::bytes(archive.path().file_name()?).into())
}

/// Lists the files that go into the archive.
fn entries(stack: &Stack, base: &Layer) -> Vec<Entry> {
    let mut entries = Vec::new();
    let mut renamed = Vec::new();
    stack.root().walk(b"", &mut |listed, node| {
        let Some(file) = node.file() else { return };
        if Some(file.layer()) != stack.roles().game_folder && !file.is_preview() {
            let list = if listed.starts_with(b"@renamed/") { &mut renamed } else { &mut entries };
            list.push((stack.path_as_in(base, listed, file), file.clone()));
        }
    });
    // An entry with an odd name gets that back, and a mod's new file gets its own spelling too, unless that only
    // repeats another entry.
    renamed.extend(own_spellings(stack, base));
    if !renamed.is_empty() {
        let mut taken: HashSet<_> = entries.iter().map(|(path, _)| path.clone()).collect();
        renamed.retain(|(path, _)| taken.insert(path.clone()));
        entries.extend(renamed);
    }
    entries
}

/// The mods' new files, under the paths as their mods spell them.
///
/// A mod's `Lib/extra.lua` lies in the game's `lib/`, where the game finds it if it lists that folder. But these
/// engines mind letter case, and the mod's own scripts ask for `Lib/extra.lua`.
fn own_spellings(stack: &Stack, base: &Layer) -> Vec<Entry> {
    let Some(game) = stack.archive_tree(base) else { return Vec::new() };
    let mut entries = Vec::new();
    for layer in stack.layers().iter().filter(|layer| !stack.roles().belongs_to_game(layer.id())) {
        layer.visit_paths(&mut |path| {
            if game.file_at(path).is_some() || stack.stub_for(game, path).is_some() {
                return;
            }
            for suffix in [&b""[..]].iter().chain(stack.engines().stub_suffixes()) {
                let path = [path, suffix].concat();
                if let Some((listed, Node::File(file))) = stack.find(&path)
                    && !file.is_preview()
                    && stack.path_as_in(base, &listed, &file) != path
                {
                    entries.push((path, file));
                }
            }
        });
    }
    entries
}

/// The paths of the empty folders in the game's archive and in the mods, each with a `/` at its end.
fn empty_folders(stack: &Stack) -> Vec<Vec<u8>> {
    let mut paths = Vec::new();
    stack.tree_of(|layer| Some(layer) != stack.roles().game_folder).walk(b"", &mut |path, node| {
        if node.folder().is_some_and(|folder| folder.len() == 0) {
            paths.push([path, b"/"].concat());
        }
    });
    paths
}

/// Tells of the mods that hold a whole archive, named `.extension`, which is not opened.
pub fn notes_on_archives(stack: &Stack, extension: &str) -> Vec<String> {
    let own_name = archive_name(stack).unwrap_or_default();
    let mut notes = Vec::new();
    for layer in stack.layers().iter().filter(|layer| !stack.roles().belongs_to_game(layer.id())) {
        let step = if layer.archive().is_some() { "unpack the download, and " } else { "" };
        layer.visit_paths(&mut |path| {
            let fate = if path.eq_ignore_ascii_case(&own_name) {
                "is not used, since the game gets its own with the mods in it"
            } else if path::has_extension(path, extension) {
                "counts only if the game itself opens it"
            } else {
                return;
            };
            notes.push(format!(
                "{}: {} {fate}; to lay its files over the game's, {step}name that file as a mod",
                escaped(layer.path()),
                Escaped(path)
            ));
        });
    }
    notes
}

impl<L: Layout> Repacked<L> {
    pub fn new(path: Vec<u8>, layout: L) -> Self {
        let origin = Input::new(LayerId::unused(), &path);
        let empty_file =
            DerivedFile::new(Payload::in_memory(Vec::new()), origin, Vec::new(), UNIX_EPOCH).into();
        Self { path, layout, empty_file, last: Mutex::default() }
    }

    /// The files of mods that are libraries or the like, or that belong among the game's loose files.
    fn files_beside(&self, stack: &Stack) -> Vec<FileEdit> {
        let roles = stack.roles();
        let loose = stack.tree_of(|layer| Some(layer) == roles.game_folder);
        let mut beside = Vec::new();
        stack.root().walk(b"", &mut |path, node| {
            let belongs_to_mod = |file: &&File| {
                !roles.belongs_to_game(file.layer()) && !roles.is_branch(file.layer())
            };
            let Some(file) = node.file().filter(belongs_to_mod) else { return };
            let top = path::components(path).next().unwrap_or_default();
            let is_in_a_folder = top.len() < path.len();
            let has_counterpart =
                loose.get(top).is_some_and(|node| node.folder().is_some() == is_in_a_folder);
            if has_counterpart || is_native_library(path) || self.layout.is_read_from_disk(path) {
                log::debug!("{}: appears beside the game", Escaped(path));
                beside.push((path.to_vec(), Some(file.clone())));
            }
        });
        beside
    }

    fn next_version(
        &self,
        stack: &Stack,
        base: &Layer,
        own: &Archive,
        last: Option<&Version>,
    ) -> Result<Version> {
        let mut entries = entries(stack, base);
        if self.layout.has_folders() {
            entries.extend(
                empty_folders(stack).into_iter().map(|path| (path, self.empty_file.clone())),
            );
        }
        if stack.context().options.skips_checks {
            for (_, file) in &entries {
                file.set_health(Health::Sound);
            }
        }
        let version_ids: Vec<_> = entries.iter().map(|(_, file)| file.version_id()).collect();
        let file = match last {
            Some(last) if last.version_ids == version_ids => last.file.clone(),
            _ => {
                log::debug!("the virtual {} has {} files", Escaped(&self.path), entries.len());
                let modified = if last.is_some() { SystemTime::now() } else { own.modified };
                let payload = self.layout.lay_out(entries)?;
                let mut file = virtual_archive::derived_file(stack, base.id(), payload, modified);
                if let Ok(metadata) = own.disk_files()[0].metadata() {
                    file.mode = crate::disk::mode(&metadata) & 0o777;
                }
                file.into()
            }
        };
        let beside = self.files_beside(stack);
        Ok(Version { made_from: LayerStates::of(stack), version_ids, file, beside })
    }
}

impl<L: Layout> Deriver for Repacked<L> {
    fn derive(&self, stack: &Stack) -> Derived {
        let base = stack.roles().game_archive.and_then(|id| stack.layer(id));
        let mut last = self.last.lock();
        if let Some(base @ Layer::Archive(layer)) = base
            && last.as_ref().is_none_or(|last| last.made_from != LayerStates::of(stack))
        {
            match self.next_version(stack, base, layer.archive(), last.as_ref()) {
                Ok(version) => *last = Some(version),
                Err(error) => stack.context().warn(error.at(base.path())),
            }
        }
        let Some(version) = &*last else { return Derived::by_edits(stack.root(), []) };
        let archive = (self.path.clone(), Some(version.file.clone()));
        let mut served = version.beside.clone();
        served.push(archive.clone());
        Derived { shown: Some(Shown::Only(served)), ..Derived::by_edits(stack.root(), [archive]) }
    }
}
