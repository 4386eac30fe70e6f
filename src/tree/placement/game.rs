//! What placement knows of the game: its files, its folders, and where it keeps plug-ins.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::layer::{Archive, Layer};
use crate::litter::is_one_of;
use crate::path::{self, Case};
use crate::tree::EngineRules;

pub const CASE: Case = Case::Insensitive;

/// What a folder for plug-ins is called, from the surest sign to the weakest.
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
/// A `plugins` folder with one of these in it holds the program's own libraries.
const LIBRARY_FOLDERS: &str = "x86 x86_64 x64 platforms imageformats";
/// Names of files that describe a plug-in to its game, in any game.
const MANIFESTS: &str = "manifest.json mod.json mod.conf mod.txt mod.info mod.toml mod.xml modinfo.lua \
    modinfo.json modinfo.xml modinfo.ini modpack.conf modpack.txt info.json addon.json addoninfo.txt \
    plugin.txt plugin.json descriptor.mod init.lua about/about.xml";

/// The paths of the layers that are not mods. Letter case is ignored throughout.
#[derive(Default)]
pub struct GamePaths {
    files: HashSet<Vec<u8>>,
    /// Each folder's own spelling, by its key.
    folders: HashMap<Vec<u8>, Vec<u8>>,
    /// The folders by the key of their last name.
    folders_by_name: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    /// The archives whose entries may be known only by their hashes.
    hashed: Vec<Arc<Archive>>,
    plugin_folder: Option<Vec<u8>>,
    /// The names that, in this game's engine, are no folder for plug-ins.
    library_names: Vec<&'static [u8]>,
    /// The names of the files that most of the game's own plug-ins have at their top.
    markers: HashSet<Vec<u8>>,
}

pub fn key(path: &[u8]) -> Vec<u8> {
    CASE.key(path).into_owned()
}

pub fn last_name(path: &[u8]) -> &[u8] {
    path::split(path).1
}

pub fn is_plugin_folder_name(name: &[u8]) -> bool {
    PLUGIN_FOLDERS.iter().any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether this folder is, or lies in, one plug-in's own folder.
pub fn is_in_a_plugin(folder: &[u8]) -> bool {
    path::parts(path::split(folder).0).any(is_plugin_folder_name)
}

pub fn has_data_name(folder: &[u8]) -> bool {
    DATA_FOLDERS.iter().any(|known| last_name(folder).eq_ignore_ascii_case(known.as_bytes()))
}

/// Whether a game might keep all its data in this folder, so that mods are laid out as it is.
pub fn may_hold_all_data(folder: &[u8]) -> bool {
    !is_in_a_plugin(folder) && (!folder.contains(&b'/') || has_data_name(folder))
}

impl GamePaths {
    /// The game that these layers make. `all` are the stack's layers, since mods may lie inside it.
    pub fn of<'a>(
        layers: impl Iterator<Item = &'a Layer>,
        all: &[Layer],
        engines: &dyn EngineRules,
    ) -> Self {
        let mut game = Self::default();
        for layer in layers {
            let stored_mods = mod_folders_in(layer, all);
            let is_the_games = |path: &[u8]| {
                !stored_mods.iter().any(|folder| {
                    path::strip_folder(CASE, &path::join(path, b""), folder).is_some()
                })
            };
            layer.visit_paths(&mut |path| {
                if is_the_games(path) {
                    game.add_file(engines.asset_of(path).unwrap_or(path));
                    if let Some(source) = engines.source_of(path) {
                        game.files.insert(key(source));
                    }
                }
            });
            layer.visit_folders(&mut |path| {
                if is_the_games(path) {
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

    pub(super) fn find_plugins(&mut self) {
        let depth = |folder: &[u8]| path::parts(folder).count();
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
            if is_a_plugin(folder) && !crate::litter::is_paperwork(name) {
                *counts.entry(name).or_default() += 1;
            }
        }
        counts.retain(|_, count| *count >= 2 && 2 * *count > plugins);
        self.markers = counts.into_keys().map(Into::into).collect();
    }

    /// Whether a folder that is named as one for plug-ins holds the program's own libraries.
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

    pub fn has_hashed(&self, path: &[u8]) -> bool {
        let mut indexes = self.hashed.iter().filter_map(|archive| archive.hashed());
        indexes.any(|index| index.find_path(path).is_some())
    }

    pub(super) fn has_folder(&self, path: &[u8]) -> bool {
        self.folders.contains_key(&*CASE.key(path))
    }

    /// The game's own spelling of a folder, or else this one.
    pub(super) fn spelling(&self, folder: &[u8]) -> Vec<u8> {
        self.folders.get(&*CASE.key(folder)).map_or(folder, Vec::as_slice).into()
    }

    pub(super) fn folders_named(&self, name: &[u8]) -> &[Vec<u8>] {
        self.folders_by_name.get(&*CASE.key(name)).map_or(&[], Vec::as_slice)
    }

    /// The folders in which the entries that are known only by their hashes may lie.
    pub(super) fn hashed_folders(&self) -> impl Iterator<Item = Vec<u8>> {
        let index = self.hashed.first().and_then(|archive| archive.hashed());
        index.into_iter().flat_map(|index| index.top_folders()).map(|folder| folder.to_vec())
    }

    /// The folders that hold a file for which `is_wanted` holds, each with how many.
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

    /// The game's folders that directly hold a file or a folder with one of these names, each with how
    /// many of them. The names are keys, and the game's top is among the folders.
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

    /// The one folder at the game's top that is named as if it held all its data.
    pub(super) fn data_folder(&self) -> Option<Vec<u8>> {
        let mut found =
            DATA_FOLDERS.iter().filter_map(|name| self.folders.get(&key(name.as_bytes())));
        found.next().filter(|_| found.next().is_none()).cloned()
    }

    /// Whether a file at this path within a folder marks that folder as a plug-in.
    pub(super) fn is_marker(&self, path: &[u8]) -> bool {
        is_one_of(path, MANIFESTS) || self.markers.contains(&*CASE.key(path))
    }
}

/// The folders in a loose layer in which the user keeps mods, whether or not they are in use.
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
