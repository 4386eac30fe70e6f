//! Describes a mod for placement, by its paths alone.
//!
//! A download often has its files inside a *wrapper* folder, such as `RedShips-1.2/`, which is no
//! part of their paths in the game. Nothing marks a folder as a wrapper. So a `View` shows the mod
//! from its top or from inside one such folder, and `Overlap` counts how well that view matches the
//! game.

use std::collections::BTreeMap;
use std::path::Path;

use super::game::{CASE, GamePaths, is_plugin_folder_name, key, last_name};
use super::manifest::is_manifest;
use crate::junk::{is_documentation, is_metadata, is_one_of};
use crate::layer::{Layer, formats};
use crate::path;
use crate::tree::EngineRules;

/// How many wrappers, one inside the other, are looked into.
const MOST_WRAPPERS: usize = 4;
/// The extensions of files that are meant for people. Such a file may lie beside a wrapper folder.
const DOCUMENTS: &str = "txt md pdf rtf htm html url nfo doc docx jpg jpeg";
/// A file with one of these names is as likely to have been saved by the game as shipped with it.
/// So it is no evidence if a mod has one too.
const SAVED_NAMES: &str = "config settings options prefs preferences save profile user log";

/// One mod, as placement sees it.
pub struct Download {
    /// The name of the mod's file or folder, without an archive's extension.
    pub name: Vec<u8>,
    /// The paths of the mod's files. An image or a sound is listed under the path of the asset that
    /// it replaces, and a whiteout under the path that it hides.
    pub paths: Vec<Vec<u8>>,
    /// Whether the mod is one plain file, and no folder or archive.
    pub is_single: bool,
}

/// The files below one folder of a mod, with their paths counted from that folder.
#[derive(Clone)]
pub struct View<'a> {
    /// The path of that folder in the mod. It is empty for the mod's top.
    pub from: Vec<u8>,
    /// The paths of the files. Readmes, licences and the like are left out.
    pub files: Vec<&'a [u8]>,
}

/// Lists the paths of a layer's files, other than readmes, licences and the like.
pub fn assets_of(layer: &Layer, engines: &dyn EngineRules) -> Vec<Vec<u8>> {
    let mut paths = Download::of(layer, engines).paths;
    paths.retain(|path| !is_documentation(path));
    paths
}

/// Splits a path after its first component. Returns `None` if it has only one.
pub fn split_top(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = memchr::memchr(b'/', path)?;
    Some((&path[..at], &path[at + 1..]))
}

fn without_extension(name: &[u8]) -> &[u8] {
    let stem = path::extension(name).map(|extension| &name[..name.len() - extension.len() - 1]);
    stem.filter(|stem| !stem.is_empty()).unwrap_or(name)
}

impl Download {
    /// Lists a mod's paths. A file such as `logo.svg.png` counts as the asset that it replaces, and
    /// the download's name loses its extensions, such as `.tar.gz`.
    pub fn of(layer: &Layer, engines: &dyn EngineRules) -> Self {
        let mut paths = Vec::new();
        layer.visit_paths(&mut |path| {
            paths.push(engines.asset_replaced_by(path).unwrap_or(path).to_vec());
        });
        let absolute = std::path::absolute(layer.path()).unwrap_or_default();
        let mut name = path::bytes(absolute.file_name().unwrap_or_default());
        // For a path that goes on into an archive, as `mod.zip/Red.Car` does, the name is that of a
        // folder and has no extension to lose.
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

    /// Whether the mod holds nothing but further archives, which the user must unpack.
    pub fn holds_only_downloads(&self) -> bool {
        let is_download = |path: &&[u8]| {
            let is_installer =
                path::extension(path).is_some_and(|end| is_one_of(end, "fomod omod"));
            is_installer || formats::is_opened_by_name(Path::new(&path::to_os(path)))
        };
        !self.is_single && self.top().files.iter().all(is_download)
    }

    /// The view from inside one folder of the mod.
    pub fn view_of(&self, folder: &[u8]) -> View<'_> {
        if folder.is_empty() { self.top() } else { self.top().enter(folder) }
    }

    pub fn top(&self) -> View<'_> {
        let files = self.paths.iter().map(Vec::as_slice).filter(|path| !is_documentation(path));
        View { from: Vec::new(), files: files.collect() }
    }

    /// Returns the view from the mod's top, and then the view from inside each possible wrapper,
    /// from the outermost to the innermost. A folder may be a wrapper if all assets lie in it.
    pub fn views(&self, game: &GamePaths) -> Vec<View<'_>> {
        let mut views = vec![self.top()];
        while let Some(view) = views.last().filter(|_| views.len() <= MOST_WRAPPERS)
            && let Some(folder) = view.lone_folder(game)
            && !is_plugin_folder_name(folder)
        {
            let inner = view.enter(folder);
            // If the game has a folder of this name, the name is part of the files' paths, and no
            // wrapper. A manifest inside outweighs that, since it marks a plug-in's own folder.
            let belongs_to_game = game.has_folder(folder) && !inner.has_manifest(game);
            if belongs_to_game || inner.files.is_empty() {
                break;
            }
            views.push(inner);
        }
        views
    }
}

impl<'a> View<'a> {
    /// The view from inside one of this view's folders.
    pub fn enter(&self, folder: &[u8]) -> Self {
        let inside = self.files.iter().filter_map(|path| path::strip_folder(CASE, path, folder));
        Self {
            from: path::join(&self.from, folder),
            files: inside.filter(|path| !is_documentation(path)).collect(),
        }
    }

    /// The view's files that are evidence for its place. A store's metadata, and documents at the
    /// top that the game lacks, are none.
    pub fn assets(&self, game: &GamePaths) -> impl Iterator<Item = &'a [u8]> {
        self.files.iter().copied().filter(|path| {
            let is_document = !path.contains(&b'/')
                && path::extension(path).is_some_and(|extension| is_one_of(extension, DOCUMENTS))
                && !game.has_file(path);
            !is_metadata(path) && !is_document
        })
    }

    /// The names of the folders at the view's top, sorted.
    pub fn folders(&self) -> Vec<&'a [u8]> {
        let tops = self.files.iter().filter_map(|path| split_top(path));
        let by_key: BTreeMap<_, _> = tops.map(|(folder, _)| (key(folder), folder)).collect();
        by_key.into_values().collect()
    }

    /// Returns the view from inside each folder at this view's top. Unlike calling `enter` for
    /// each, this goes through the files only once.
    pub fn subviews(&self) -> Vec<(&'a [u8], Self)> {
        let mut by_key = BTreeMap::<_, (&[u8], Vec<_>)>::new();
        for (folder, rest) in self.files.iter().filter_map(|path| split_top(path)) {
            let (spelling, files) = by_key.entry(key(folder)).or_default();
            *spelling = folder;
            if !is_documentation(rest) {
                files.push(rest);
            }
        }
        let view = |(folder, files)| (folder, Self { from: path::join(&self.from, folder), files });
        by_key.into_values().map(view).collect()
    }

    /// Whether an asset lies directly at the view's top, in no folder.
    pub fn has_loose_assets(&self, game: &GamePaths) -> bool {
        self.assets(game).any(|path| !path.contains(&b'/'))
    }

    /// If all the view's assets lie in one folder, returns that folder's name.
    pub fn lone_folder(&self, game: &GamePaths) -> Option<&'a [u8]> {
        match self.folders()[..] {
            [only] if !self.has_loose_assets(game) => Some(only),
            _ => None,
        }
    }

    /// Whether the view has a manifest, which marks it as a plug-in's own folder. A file that the
    /// game's existing plug-ins usually have always counts. Any other file counts if it is named
    /// like a manifest, with two exceptions: one that the game has too, which is just one of the
    /// game's files, and the `manifest.json` that a store puts beside an `icon.png` in every
    /// download.
    pub fn has_manifest(&self, game: &GamePaths) -> bool {
        let is_own = |path: &[u8]| {
            let folders = [Some(Vec::new()), Some(self.from.clone()), game.data_folder()];
            !folders.iter().flatten().any(|folder| game.has_file(&path::join(folder, path)))
        };
        let is_from_store = |path: &[u8]| {
            is_metadata(path) && (!CASE.same(path, b"manifest.json") || self.has_file(b"icon.png"))
        };
        self.files.iter().any(|path| {
            game.is_usual_in_plugins(path)
                || (is_manifest(path) && !is_from_store(path) && is_own(path))
        })
    }

    /// Whether the folder has a manifest, or what a store or a mod manager writes in place of one.
    pub fn describes_itself(&self, game: &GamePaths) -> bool {
        self.has_manifest(game)
            || self
                .files
                .iter()
                .any(|path| is_manifest(path) && is_metadata(path) && !game.has_file(path))
    }

    fn has_file(&self, wanted: &[u8]) -> bool {
        self.files.iter().any(|path| CASE.same(path, wanted))
    }

    /// Whether most of the view's assets have a folder such as `plugins` in their paths. The author
    /// of such a mod has spelled out where it belongs.
    pub fn goes_through_plugin_folder(&self, game: &GamePaths) -> bool {
        let goes_through =
            |path: &&[u8]| path::components(path::split(path).0).any(is_plugin_folder_name);
        2 * self.assets(game).filter(goes_through).count() > self.assets(game).count()
    }

    /// Counts how the view's files would meet the game's, if they were put into the game's folder
    /// `to`.
    pub fn overlap(&self, game: &GamePaths, to: &[u8]) -> Overlap {
        let mut overlap = Overlap::default();
        // If the mod has nothing but text files or pictures, those must be its assets.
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

/// The counts of how a view's files meet those of one folder of the game.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Overlap {
    pub files: usize,
    /// How many of the files lie in a folder that the game has at that place too.
    pub in_folders: usize,
    pub replaced_in_folders: usize,
    pub replaced_at_top: usize,
}

impl Overlap {
    pub fn replaced(&self) -> usize {
        self.replaced_in_folders + self.replaced_at_top
    }

    /// Whether at least half of the files replace files of the game. A single match at the top,
    /// among other files, may be chance, and is not enough.
    pub fn mostly_replaces(&self) -> bool {
        let is_no_chance = self.replaced_in_folders != 0 || self.replaced() > 1 || self.files == 1;
        self.replaced() != 0 && 2 * self.replaced() >= self.files && is_no_chance
    }

    pub fn replaces_over_half(&self) -> bool {
        2 * self.replaced() > self.files
    }

    /// Whether every file lies in one of the game's folders or replaces a file at the top.
    pub fn all_fit(&self) -> bool {
        self.in_folders != 0 && self.in_folders + self.replaced_at_top == self.files
    }

    /// Whether at least half of the files lie in one of the game's folders or replace a file at the
    /// top.
    pub fn mostly_fit(&self) -> bool {
        self.in_folders != 0 && 2 * (self.in_folders + self.replaced_at_top) >= self.files
    }
}

/// Whether the name of the folder `outer` starts with that of `inner`, as `Mod-1.2` starts with
/// `Mod`.
pub fn is_named_after(outer: &[u8], inner: &[u8]) -> bool {
    key(last_name(outer)).starts_with(&key(last_name(inner)))
}

/// Whether a name ends in a version number or a git branch, as in `Mod-1.2` or `Mod-main`. A
/// download's wrapper often does, and a game's folder does not.
pub fn is_versioned(name: &[u8]) -> bool {
    let last_word = name.rsplit(|byte| b"-_ ".contains(byte)).next().unwrap_or_default();
    let number = match last_word {
        [b'v' | b'V', number @ ..] => number,
        word => word,
    };
    last_word != name
        && (number.first().is_some_and(u8::is_ascii_digit) || is_one_of(last_word, "master main"))
}
