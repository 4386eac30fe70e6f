//! Describes the game for placement: which files and folders it has, and where it keeps plug-ins.
//!
//! Many mods are made on Windows, so placement ignores letter case. Every path is stored and looked
//! up by its *key*, which is the path with its case folded.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::junk::is_one_of;
use crate::layer::{Archive, Layer};
use crate::path::{self, Case};
use crate::tree::EngineRules;

pub const CASE: Case = Case::Insensitive;

/// The usual names of a folder for plug-ins. If a game has several of them, the earliest in this
/// list is taken.
const PLUGIN_FOLDERS: [&str; 5] = ["mods", "addons", "add-ons", "plugins", "custom"];
/// What games call the folder that holds all their data.
const DATA_FOLDERS: [&str; 10] = [
    "assets",
    "data",
    "data files",
    "gamedata",
    "content",
    "res",
    "resources",
    "media",
    "base",
    "streamingassets",
];
/// A `plugins` folder that has one of these subfolders holds the program's own libraries, and no
/// mods.
const LIBRARY_FOLDERS: &str = "x86 x86_64 x64 platforms imageformats";

/// The paths of all layers that are not mods.
#[derive(Default)]
pub struct GamePaths {
    files: HashSet<Vec<u8>>,
    /// For the key of each folder's path, this has the path as the game spells it.
    folders: HashMap<Vec<u8>, Vec<u8>>,
    /// For the key of each folder name, this has the paths of all folders of that name.
    folders_by_name: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// The archives that store hashes in place of paths. Their files cannot be listed, but can be
    /// asked for.
    hashed: Vec<Arc<Archive>>,
    plugin_folder: Option<Vec<u8>>,
    /// The names from `PLUGIN_FOLDERS` that this game's engine uses for the game's own code.
    library_names: Vec<&'static [u8]>,
    /// The names of the files that most of the game's own plug-ins have at their top. In a mod,
    /// such a file counts as a manifest.
    markers: HashSet<Vec<u8>>,
}

/// Folds a path's letter case, so that it can be compared with others.
pub fn key(path: &[u8]) -> Vec<u8> {
    CASE.key(path).into_owned()
}

pub fn last_name(path: &[u8]) -> &[u8] {
    path::split(path).1
}

/// Whether a folder of this name usually holds plug-ins. Some mod loaders vary the word, as in
/// `~mods` and `mods-unpacked`.
pub fn is_plugin_folder_name(name: &[u8]) -> bool {
    let is_variant = is_one_of(name, "~mods mods-unpacked");
    is_variant || PLUGIN_FOLDERS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether `folder` is one plug-in's own folder or lies in one, as `mods/farming` and
/// `mods/farming/textures` do.
pub fn is_in_a_plugin(folder: &[u8]) -> bool {
    path::components(path::split(folder).0).any(is_plugin_folder_name)
}

/// Whether the folder has a name such as `assets` or `data`.
pub fn has_data_name(folder: &[u8]) -> bool {
    DATA_FOLDERS.iter().any(|known| last_name(folder).eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether a game might keep all its data in this folder. Mods for such a game often leave that
/// folder out of their paths.
pub fn may_hold_all_data(folder: &[u8]) -> bool {
    !is_in_a_plugin(folder) && (!folder.contains(&b'/') || has_data_name(folder))
}

impl GamePaths {
    /// Collects the paths of `layers`, which make up the game. `all` has every layer of the stack.
    /// It is needed because users often keep their mods inside the game's folder, and those must
    /// not count as the game's files.
    pub fn of<'a>(
        layers: impl Iterator<Item = &'a Layer>,
        all: &[Layer],
        engines: &dyn EngineRules,
    ) -> Self {
        let mut game = Self::default();
        for layer in layers {
            let stored_mods = mod_folders_in(layer, all);
            let belongs_to_game = |path: &[u8]| {
                !stored_mods.iter().any(|folder| {
                    path::strip_folder(CASE, &path::join(path, b""), folder).is_some()
                })
            };
            layer.visit_paths(&mut |path| {
                if belongs_to_game(path) {
                    game.add_file(engines.asset_replaced_by(path).unwrap_or(path));
                    if let Some(source) = engines.source_of_stub(path) {
                        game.files.insert(key(source));
                    }
                }
            });
            layer.visit_folders(&mut |path| {
                if belongs_to_game(path) {
                    game.add_folder(path);
                }
            });
            if let Some(format) = layer.format() {
                for path in engines.optional_files(format) {
                    game.add_file(path);
                }
                let names = PLUGIN_FOLDERS.iter().map(|name| name.as_bytes());
                game.library_names
                    .extend(names.filter(|name| engines.is_library_folder(format, name)));
            }
            let archive = layer.archive().map(|layer| layer.archive());
            if let Some(archive) = archive
                && let Some(index) = archive.hashed()
            {
                game.hashed.push(archive.clone());
                for folder in index.top_folders() {
                    game.add_folder(folder);
                }
            }
        }
        game.find_plugins();
        game
    }

    pub(super) fn add_file(&mut self, path: &[u8]) {
        self.files.insert(key(path));
        self.add_folder(path::split(path).0);
    }

    pub(super) fn add_folder(&mut self, mut folder: &[u8]) {
        while !folder.is_empty() && !self.has_folder(folder) {
            self.folders.insert(key(folder), folder.into());
            self.folders_by_name.entry(key(last_name(folder))).or_default().push(folder.into());
            folder = path::split(folder).0;
        }
    }

    /// Finds the game's folder for plug-ins, and the names of the files that mark its plug-ins. Of
    /// several folders with one name, the shallowest is taken. If two are equally shallow, there is
    /// none.
    pub(super) fn find_plugins(&mut self) {
        let depth = |folder: &[u8]| path::components(folder).count();
        for name in PLUGIN_FOLDERS {
            let mut found = self.folders_named(name.as_bytes()).to_vec();
            found.retain(|folder| !self.holds_libraries(folder));
            found.sort_by_key(|folder| depth(folder));
            match &found[..] {
                [] => continue,
                [first, second, ..] if depth(first) == depth(second) => {}
                [first, ..] => self.plugin_folder = Some(first.clone()),
            }
            break;
        }

        let is_a_plugin = |folder: &[u8]| is_plugin_folder_name(last_name(path::split(folder).0));
        let plugins = self.folders.keys().filter(|folder| is_a_plugin(folder)).count();
        let mut counts = HashMap::<&[u8], usize>::default();
        for (folder, name) in self.files.iter().map(|file| path::split(file)) {
            if is_a_plugin(folder) && !crate::junk::is_documentation(name) {
                *counts.entry(name).or_default() += 1;
            }
        }
        counts.retain(|_, count| *count >= 2 && 2 * *count > plugins);
        self.markers = counts.into_keys().map(Into::into).collect();
    }

    /// Whether a folder with a name such as `plugins` holds the program's own libraries, as in
    /// Unity's and Qt's programs.
    pub(super) fn holds_libraries(&self, folder: &[u8]) -> bool {
        let (parent, name) = path::split(folder);
        let has_one = |inner: &str| self.has_folder(&path::join(folder, inner.as_bytes()));
        if self.library_names.iter().any(|known| name.eq_ignore_ascii_case(known)) {
            return true;
        }
        name.eq_ignore_ascii_case(b"plugins")
            && (key(parent).ends_with(b"_DATA")
                || is_one_of(last_name(parent), "engine lib lib64 qt qt5 qt6")
                || LIBRARY_FOLDERS.split(' ').any(has_one))
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.folders.is_empty()
    }

    pub fn has_file(&self, path: &[u8]) -> bool {
        self.files.contains(&*CASE.key(path)) || self.has_hashed(path)
    }

    /// Whether an archive that stores hashes has an entry for this path.
    pub fn has_hashed(&self, path: &[u8]) -> bool {
        let mut indexes = self.hashed.iter().filter_map(|archive| archive.hashed());
        indexes.any(|index| index.find_path(path).is_some())
    }

    pub(super) fn has_folder(&self, path: &[u8]) -> bool {
        self.folders.contains_key(&*CASE.key(path))
    }

    /// Returns a folder's path as the game spells it, or unchanged if the game has no such folder.
    pub(super) fn spelling(&self, folder: &[u8]) -> Vec<u8> {
        self.folders.get(&*CASE.key(folder)).map_or(folder, Vec::as_slice).into()
    }

    /// The paths of the game's folders that have this name, at any depth.
    pub(super) fn folders_named(&self, name: &[u8]) -> &[Vec<u8>] {
        self.folders_by_name.get(&*CASE.key(name)).map_or(&[], Vec::as_slice)
    }

    /// The top folders that an archive which stores hashes usually has. Its actual folders cannot be
    /// known.
    pub(super) fn hashed_folders(&self) -> impl Iterator<Item = Vec<u8>> {
        let index = self.hashed.first().and_then(|archive| archive.hashed());
        index.into_iter().flat_map(|index| index.top_folders()).map(|folder| folder.to_vec())
    }

    /// Counts, for each folder, the files directly in it whose names satisfy `is_wanted`. Folders
    /// with none are left out.
    pub(super) fn folders_with(
        &self,
        is_wanted: impl Fn(&[u8]) -> bool,
    ) -> HashMap<Vec<u8>, usize> {
        let mut counts = HashMap::default();
        for (folder, name) in self.files.iter().map(|file| path::split(file)) {
            if is_wanted(name) {
                *counts.entry(self.spelling(folder)).or_default() += 1;
            }
        }
        counts
    }

    /// Counts, for each of the game's folders, how many of `names` it has as direct children. The
    /// names must be keys. The game's top counts as a folder, with the empty path.
    pub(super) fn folders_sharing(&self, names: &HashSet<Vec<u8>>) -> HashMap<&[u8], usize> {
        let mut counts = HashMap::default();
        for path in self.files.iter().chain(self.folders.keys()) {
            let (folder, name) = path::split(path);
            if names.contains(name) {
                *counts.entry(folder).or_default() += 1;
            }
        }
        counts
    }

    pub(super) fn plugin_folder(&self) -> Option<&[u8]> {
        self.plugin_folder.as_deref()
    }

    /// If exactly one folder at the game's top has a name such as `assets` or `data`, returns that
    /// folder.
    pub(super) fn data_folder(&self) -> Option<Vec<u8>> {
        let mut found =
            DATA_FOLDERS.iter().filter_map(|name| self.folders.get(&key(name.as_bytes())));
        found.next().filter(|_| found.next().is_none()).cloned()
    }

    /// Whether most of the game's own plug-ins have a file of this name at their top.
    pub(super) fn is_usual_in_plugins(&self, path: &[u8]) -> bool {
        self.markers.contains(&*CASE.key(path))
    }
}

/// Finds the folders within the loose layer `layer` in which the user keeps mods. A folder counts
/// if another of the `layers` lies in it. The whole folder is then left out of the game, since it
/// may also hold mods that are switched off.
fn mod_folders_in(layer: &Layer, layers: &[Layer]) -> HashSet<Vec<u8>> {
    let mut folders = HashSet::default();
    let Some(own) = layer.loose().filter(|own| own.real().has_root()) else { return folders };
    for other in layers.iter().filter(|other| other.id() != layer.id()) {
        let real = match other {
            Layer::Loose(loose) => Some(loose.real()),
            Layer::Archive(archive) => {
                archive.stamps().real_paths().next().filter(|_| other.is_mod())
            }
        };
        if let Some(within) = real.and_then(|real| real.strip_prefix(own.real()).ok()) {
            let within = path::normalise(path::bytes(within));
            let holder = path::split(&within).0;
            folders.insert(if holder.is_empty() { within.clone() } else { holder.into() });
        }
    }
    folders.retain(|folder| !folder.is_empty());
    folders
}
