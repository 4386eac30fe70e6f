//! A mod's paths, as seen from its top or from inside its wrapper folders.

use std::collections::BTreeMap;
use std::path::Path;

use super::game::{CASE, GamePaths, is_plugin_folder_name, key, last_name};
use crate::layer::{Layer, formats};
use crate::litter::{is_metadata, is_one_of, is_paperwork};
use crate::path;
use crate::tree::EngineRules;

/// How many wrappers, one inside the other, are looked through.
const MOST_WRAPPERS: usize = 4;
/// Files for people, which may lie beside a wrapper folder.
const DOCUMENTS: &str = "txt md pdf rtf htm html url nfo doc docx jpg jpeg";
/// Names that a game is as likely to have saved as to have shipped.
const SAVED_NAMES: &str = "config settings options prefs preferences save profile user log";

/// One mod, as placement sees it.
pub struct Download {
    /// The name of its file or folder, less any extension of an archive.
    pub name: Vec<u8>,
    /// An image or a sound counts as the asset that it replaces, and a whiteout as what it hides.
    pub paths: Vec<Vec<u8>>,
    /// It is one plain file.
    pub is_single: bool,
}

/// The files in one folder of a mod.
#[derive(Clone)]
pub struct View<'a> {
    /// The folder that is viewed. It is empty for the mod's top.
    pub from: Vec<u8>,
    /// The paths of the files within that folder, except for paperwork.
    pub files: Vec<&'a [u8]>,
}

/// The paths of a layer's files, less paperwork.
pub fn assets_of(layer: &Layer, engines: &dyn EngineRules) -> Vec<Vec<u8>> {
    let mut paths = Download::of(layer, engines).paths;
    paths.retain(|path| !is_paperwork(path));
    paths
}

/// The first part of a path, and the rest, if it lies in a folder.
pub fn split_top(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'/', path)?;
    Some((&path[..at], &path[at + 1..]))
}

fn without_extension(name: &[u8]) -> &[u8] {
    let stem = path::extension(name).map(|extension| &name[..name.len() - extension.len() - 1]);
    stem.filter(|stem| !stem.is_empty()).unwrap_or(name)
}

impl Download {
    pub fn of(layer: &Layer, engines: &dyn EngineRules) -> Self {
        let mut paths = Vec::new();
        layer.visit_paths(&mut |path| paths.push(engines.asset_of(path).unwrap_or(path).to_vec()));
        let absolute = std::path::absolute(layer.path()).unwrap_or_default();
        let mut name = path::bytes(absolute.file_name().unwrap_or_default());
        if layer.archive().is_some() && layer.place().from.is_empty() {
            name = without_extension(name);
            if formats::is_named_as_archive(Path::new(&path::to_os(name))) {
                name = without_extension(name);
            }
        }
        Self {
            name: name.into(),
            paths,
            is_single: layer.kind() == crate::format::single::FORMAT.name,
        }
    }

    /// Whether it is nothing but further archives, which the user must unpack.
    pub fn holds_only_downloads(&self) -> bool {
        let is_download = |path: &&[u8]| {
            path::extension(path).is_some_and(|end| is_one_of(end, "zip 7z rar pck love"))
        };
        !self.is_single && self.top().files.iter().all(is_download)
    }

    pub fn top(&self) -> View<'_> {
        let files = self.paths.iter().map(Vec::as_slice).filter(|path| !is_paperwork(path));
        View { from: Vec::new(), files: files.collect() }
    }

    /// The mod from its top, and then from inside each folder that may be a wrapper.
    pub fn views(&self, game: &GamePaths) -> Vec<View<'_>> {
        let mut views = vec![self.top()];
        while let Some(view) = views.last().filter(|_| views.len() <= MOST_WRAPPERS)
            && let Some(folder) = view.lone_folder(game)
            && !is_plugin_folder_name(folder)
        {
            let inner = view.enter(folder);
            // A folder that the game has too is part of the path, unless it is a plug-in's own.
            let is_the_games = game.has_folder(folder) && !inner.has_marker(game);
            if is_the_games || inner.files.is_empty() {
                break;
            }
            views.push(inner);
        }
        views
    }
}

impl<'a> View<'a> {
    pub fn enter(&self, folder: &[u8]) -> Self {
        let inside = self.files.iter().filter_map(|path| path::strip_folder(CASE, path, folder));
        Self {
            from: path::join(&self.from, folder),
            files: inside.filter(|path| !is_paperwork(path)).collect(),
        }
    }

    /// The files that say something about where it belongs: all but a store's metadata and documents.
    pub fn assets(&self, game: &GamePaths) -> impl Iterator<Item = &'a [u8]> {
        self.files.iter().copied().filter(|path| {
            let is_document = !path.contains(&b'/')
                && path::extension(path).is_some_and(|extension| is_one_of(extension, DOCUMENTS))
                && !game.has_file(path);
            !is_metadata(path) && !is_document
        })
    }

    /// Its folders, in order.
    pub fn folders(&self) -> Vec<&'a [u8]> {
        let tops = self.files.iter().filter_map(|path| split_top(path));
        let by_key: BTreeMap<_, _> = tops.map(|(folder, _)| (key(folder), folder)).collect();
        by_key.into_values().collect()
    }

    /// Enters each of its folders in turn. Unlike calling `enter` for each, this goes through the files once.
    pub fn subviews(&self) -> Vec<(&'a [u8], Self)> {
        let mut by_key = BTreeMap::<_, (&[u8], Vec<_>)>::new();
        for (folder, rest) in self.files.iter().filter_map(|path| split_top(path)) {
            let (spelling, files) = by_key.entry(key(folder)).or_default();
            *spelling = folder;
            if !is_paperwork(rest) {
                files.push(rest);
            }
        }
        let view = |(folder, files)| (folder, Self { from: path::join(&self.from, folder), files });
        by_key.into_values().map(view).collect()
    }

    pub fn has_loose_assets(&self, game: &GamePaths) -> bool {
        self.assets(game).any(|path| !path.contains(&b'/'))
    }

    /// The one folder that holds all its assets.
    pub fn lone_folder(&self, game: &GamePaths) -> Option<&'a [u8]> {
        match self.folders()[..] {
            [only] if !self.has_loose_assets(game) => Some(only),
            _ => None,
        }
    }

    /// Whether it has a file that marks a plug-in's own folder.
    pub fn has_marker(&self, game: &GamePaths) -> bool {
        self.files.iter().any(|path| game.is_marker(path))
    }

    /// Whether it is nothing but several plug-ins, side by side.
    pub fn holds_plugins(&self, game: &GamePaths) -> bool {
        let folders = self.subviews();
        folders.len() > 1
            && !self.has_marker(game)
            && !self.has_loose_assets(game)
            && folders.iter().all(|(_, inner)| inner.has_marker(game))
    }

    /// Whether most of its assets lie in a folder that is named as one for plug-ins. Such a mod has
    /// said where it belongs.
    pub fn goes_through_plugin_folder(&self, game: &GamePaths) -> bool {
        let goes_through =
            |path: &&[u8]| path::parts(path::split(path).0).any(is_plugin_folder_name);
        2 * self.assets(game).filter(goes_through).count() > self.assets(game).count()
    }

    /// How it would lie if it were put in the game's folder `to`.
    pub fn overlap(&self, game: &GamePaths, to: &[u8]) -> Overlap {
        let mut overlap = Overlap::default();
        // With nothing else to go by, a text file or a picture is an asset like any other.
        let mut files: Vec<_> = self.assets(game).collect();
        if files.is_empty() {
            files = self.files.clone();
            files.retain(|path| !is_metadata(path) || game.has_file(&path::join(to, path)));
        }
        for path in files {
            overlap.files += 1;
            let replaces = game.has_file(&path::join(to, path));
            match split_top(path) {
                Some((top, _)) => {
                    overlap.replaced_in_folders += usize::from(replaces);
                    overlap.in_folders +=
                        usize::from(replaces || game.has_folder(&path::join(to, top)));
                }
                None if replaces && is_one_of(without_extension(path), SAVED_NAMES) => {
                    overlap.files -= 1;
                }
                None => overlap.replaced_at_top += usize::from(replaces),
            }
        }
        overlap
    }
}

/// How the files of a mod meet those of one folder of the game.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Overlap {
    pub files: usize,
    /// These lie in a folder that the game has there too.
    pub in_folders: usize,
    pub replaced_in_folders: usize,
    pub replaced_at_top: usize,
}

impl Overlap {
    pub fn replaced(&self) -> usize {
        self.replaced_in_folders + self.replaced_at_top
    }

    /// Whether half its files replace the game's. One bare name among others may match by chance.
    pub fn mostly_replaces(&self) -> bool {
        let is_no_chance = self.replaced_in_folders != 0 || self.replaced() > 1 || self.files == 1;
        self.replaced() != 0 && 2 * self.replaced() >= self.files && is_no_chance
    }

    pub fn all_fit(&self) -> bool {
        self.in_folders != 0 && self.in_folders + self.replaced_at_top == self.files
    }

    pub fn mostly_fit(&self) -> bool {
        self.in_folders != 0 && 2 * (self.in_folders + self.replaced_at_top) >= self.files
    }
}

/// Whether one name is the other with something after it, as `Mod-1.2` is `Mod`.
pub fn is_named_after(outer: &[u8], inner: &[u8]) -> bool {
    key(last_name(outer)).starts_with(&key(last_name(inner)))
}
