//! What the asset browser lists: every file with its layer, and the versions that a file hides.
//!
//! An exported game is listed as its project. Each asset appears under its own path, and the stubs and
//! converted files in which it is stored are marked, so that the page can leave them out.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::dav::url_path;
use crate::engine;
use crate::image::rows::is_named_as_image;
use crate::junk::is_one_of;
use crate::layer::{File, LayerId};
use crate::path::{self, Escaped};
use crate::tree::{Deriver, Folder, ImportedAsset, Stack, Unused};

const SOUNDS: &str = "wav ogg oga mp3 flac opus";

/// How the browser shows a file.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Image,
    Sound,
    Other,
}

impl Kind {
    pub fn of(stack: &Stack, path: &[u8], file: &File) -> Self {
        let shown_as = engine::preview(stack, path, file).map_or(path, |preview| preview.suffix);
        let shown_as = &[b"file", shown_as].concat();
        if is_named_as_image(shown_as) {
            Self::Image
        } else if path::extension(shown_as).is_some_and(|extension| is_one_of(extension, SOUNDS)) {
            Self::Sound
        } else {
            Self::Other
        }
    }
}

#[derive(Serialize)]
struct Index<'a> {
    version: u64,
    layers: Vec<String>,
    files: &'a [Listed],
}

#[derive(Serialize)]
struct Listed {
    /// The file's path, with whatever could mislead a reader escaped.
    path: String,
    /// The path for an address, if that cannot be made from `path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    /// If the file only stores an asset, the path of that asset.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    size: u64,
    layer: usize,
    version_id: u64,
    kind: Kind,
    /// What the mods have done to the file.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
}

/// One layer's version of a file.
pub struct Version {
    /// Words that go before the layer's name.
    pub role: &'static str,
    pub layer: String,
    /// The path under which the layer has this version. For an asset it may be that of a converted file.
    pub path: Vec<u8>,
    pub file: File,
    /// Why the game cannot use this version.
    pub problem: Option<String>,
}

/// One state of the tree, with its index.
pub struct Catalogue {
    pub stack: Stack,
    /// It grows by one with each state.
    pub version: u64,
    /// The index, as JSON.
    pub index: Vec<u8>,
    /// The tree that the game makes without its mods.
    game: Arc<Folder>,
    /// The assets that are stored in a converted form, by their own paths.
    assets: BTreeMap<Vec<u8>, ImportedAsset>,
    /// The path of the asset that each stub or converted file belongs to.
    sources: HashMap<Vec<u8>, Vec<u8>>,
    /// The mods' files that the game cannot use.
    unused: Vec<Unused>,
    /// A tree that is served without previews converts nothing, so these find the unused files for it.
    converters: Vec<Arc<dyn Deriver>>,
    /// What is known of each file, by its version id and that of the game's version. The next catalogue takes
    /// this over, and so need not read the files again.
    facts: HashMap<(u64, Option<u64>), Facts>,
}

#[derive(Clone, Copy)]
struct Facts {
    kind: Kind,
    size: u64,
    equals_game_version: bool,
}

fn height(stack: &Stack, layer: LayerId) -> Option<usize> {
    stack.layers().iter().position(|other| other.id() == layer)
}

/// Whether a layer is the game, and no mod of it.
fn belongs_to_game(stack: &Stack, layer: LayerId) -> bool {
    height(stack, layer) <= height(stack, stack.base().id())
}

/// The assets that the tree or the game has a stub for.
fn imported_assets(stack: &Stack, game: &Folder) -> BTreeMap<Vec<u8>, ImportedAsset> {
    let file_at = |path: &[u8]| stack.root().file_at(path).or(game.file_at(path)).cloned();
    let mut assets = BTreeMap::new();
    for tree in [stack.root(), game] {
        tree.walk(b"", &mut |path, _| {
            let source =
                stack.engines().source_of_stub(path).filter(|source| !assets.contains_key(*source));
            let asset = source.and_then(|source| stack.engines().imported_asset(source, &file_at));
            // A stub that leads nowhere is listed as the file that it is.
            assets.extend(
                asset
                    .filter(|asset| asset.stored.len() > 1)
                    .map(|asset| (asset.source.clone(), asset)),
            );
        });
    }
    assets
}

impl Catalogue {
    pub fn new(stack: Stack, before: Option<&Self>) -> Self {
        let game = stack.tree_of(|layer| belongs_to_game(&stack, layer));
        let assets = imported_assets(&stack, &game);
        let mut sources = HashMap::default();
        for (source, asset) in &assets {
            sources.extend(asset.stored.iter().map(|(stored, _)| (stored.clone(), source.clone())));
        }
        let mut converters = before.map(|before| before.converters.clone()).unwrap_or_default();
        if converters.is_empty() && !assets.is_empty() && !stack.converts_mod_files() {
            converters = engine::converters(&stack, false);
        }
        let mut unused = stack.unused().to_vec();
        unused.extend(converters.iter().flat_map(|converter| converter.derive(&stack).unused));
        let version = before.map_or(0, |before| before.version + 1);
        let mut catalogue = Self {
            stack,
            version,
            index: Vec::new(),
            game,
            assets,
            sources,
            unused,
            converters,
            facts: HashMap::default(),
        };
        catalogue.make_index(before);
        catalogue
    }

    fn make_index(&mut self, before: Option<&Self>) {
        let mut files = Vec::new();
        for path in self.paths() {
            files.extend(self.describe(&path, before));
        }
        let layers =
            self.stack.layers().iter().map(|layer| path::escaped(layer.path()).to_string());
        let layers = layers.map(|name| name.trim_end_matches('/').into()).collect();
        let index = Index { version: self.version, layers, files: &files };
        self.index = serde_json::to_vec(&index).expect("it holds only text and numbers");
    }

    /// The paths of the assets, of the tree's files, and of the game's files that a mod removes.
    fn paths(&self) -> Vec<Vec<u8>> {
        let mut paths: Vec<_> = self.assets.keys().cloned().collect();
        let mut add = |path: &[u8], file: Option<&File>| {
            let is_for_an_asset = self
                .stack
                .engines()
                .asset_replaced_by(path)
                .is_some_and(|source| self.assets.contains_key(source));
            if file.is_some() && !is_for_an_asset {
                paths.push(path.into());
            }
        };
        self.stack.root().walk(b"", &mut |path, node| {
            add(path, node.file().filter(|_| self.assets.contains_key(path) || !node.is_absent()));
        });
        self.game.changes(self.stack.root(), b"", &mut |path| {
            add(
                path,
                self.game
                    .file_at(path)
                    .filter(|_| self.stack.engines().source_of_stub(path).is_none()),
            );
        });
        paths.sort();
        paths.dedup();
        paths
    }

    fn describe(&mut self, path: &[u8], before: Option<&Self>) -> Option<Listed> {
        let served = self.winner(self.stack.root(), path).filter(|_| !self.is_removed_asset(path));
        let original = self
            .winner(&self.game, path)
            .or_else(|| self.winner(&self.game, self.stack.engines().asset_replaced_by(path)?));
        let (stored_path, file) = served.as_ref().or(original.as_ref())?;
        let replaced = original.as_ref().filter(|_| !belongs_to_game(&self.stack, file.layer()));

        let key = (file.version_id(), replaced.map(|(_, replaced)| replaced.version_id()));
        let known = before.and_then(|before| before.facts.get(&key).copied());
        let facts = known.unwrap_or_else(|| self.examine(stored_path, file, replaced));
        self.facts.insert(key, facts);
        let change = match replaced {
            _ if served.is_none() => Some("removed"),
            _ if belongs_to_game(&self.stack, file.layer()) => {
                self.has_unused_version(path).then_some("unused")
            }
            Some(_) if facts.equals_game_version => Some("same"),
            Some(_) => Some("changed"),
            None => Some("added"),
        };
        let shown = Escaped(path).to_string();
        Some(Listed {
            url: (shown.as_bytes() != path).then(|| url_path(path)),
            path: shown,
            source: self.sources.get(path).map(|source| Escaped(source).to_string()),
            size: facts.size,
            layer: height(&self.stack, file.layer()).unwrap_or(0),
            version_id: file.version_id(),
            kind: facts.kind,
            change,
        })
    }

    /// Reads what the index needs of a file. It leaves no loose file open.
    fn examine(&self, path: &[u8], file: &File, replaced: Option<&(Vec<u8>, File)>) -> Facts {
        let is_same = |(replaced_path, replaced): &(Vec<u8>, File)| {
            let preview = engine::preview(&self.stack, replaced_path, replaced)
                .filter(|_| replaced_path != path);
            file.same_content(path, preview.as_ref().map_or(replaced, |preview| &preview.file))
                .unwrap_or(false)
        };
        let facts = Facts {
            kind: Kind::of(&self.stack, path, file),
            size: file.size().unwrap_or(file.rough_size()),
            equals_game_version: replaced.is_some_and(is_same),
        };
        for file in std::iter::once(file).chain(replaced.map(|(_, replaced)| replaced)) {
            if let Some(loose) = file.loose() {
                loose.close();
            }
        }
        facts
    }

    /// Whether a mod has deleted the source of an asset, whose converted files then stay in the tree.
    fn is_removed_asset(&self, path: &[u8]) -> bool {
        let (folder, name) = path::split(path);
        let above = self.stack.root().folder_at(folder);
        self.assets.contains_key(path)
            && above.is_none_or(|above| {
                above.whiteout_layer(name).is_some() && above.get(name).is_none()
            })
    }

    /// The paths under which a layer may have a version of the file or the asset at `path`.
    fn paths_of_versions<'a>(&'a self, path: &'a [u8]) -> Vec<&'a [u8]> {
        let Some(asset) = self.assets.get(path) else { return vec![path] };
        let converted = asset
            .stored
            .iter()
            .filter(|(stored, _)| self.stack.engines().source_of_stub(stored).is_none());
        let others = asset.preview.iter().chain(converted).map(|(other, _)| &other[..]);
        std::iter::once(path).chain(others).collect()
    }

    /// Whether a mod has a version of the asset at `path` that the game cannot use.
    fn has_unused_version(&self, path: &[u8]) -> bool {
        let is_version = |unused: &Unused| self.paths_of_versions(path).contains(&&unused.path[..]);
        self.unused.iter().any(is_version)
    }

    fn problem(&self, path: &[u8], file: &File) -> Option<&str> {
        let unused =
            self.unused.iter().find(|unused| unused.layer == file.layer() && unused.path == path);
        unused.map(|unused| &unused.cause[..])
    }

    /// The version in `tree` that the game would use, with the path under which it is stored.
    fn winner(&self, tree: &Folder, path: &[u8]) -> Option<(Vec<u8>, File)> {
        let is_asset = self.assets.contains_key(path);
        let found = self
            .paths_of_versions(path)
            .into_iter()
            .filter_map(|path| Some((path, tree.file_at(path)?)));
        let usable = found.filter(|(path, file)| {
            !is_asset || (!file.is_preview() && self.problem(path, file).is_none())
        });
        let (path, file) =
            usable.rev().max_by_key(|(_, file)| height(&self.stack, file.layer()))?;
        Some((path.into(), file.clone()))
    }

    /// The path that a mod's ordinary file must have to replace the file or the asset at `path`.
    pub fn mod_path(&self, path: &[u8]) -> Option<Vec<u8>> {
        let in_tree = match self.assets.get(self.sources.get(path).map_or(path, Vec::as_slice)) {
            Some(asset) => asset.preview.as_ref()?.0.clone(),
            None => {
                let file = self.stack.root().file_at(path);
                let preview = file.and_then(|file| engine::preview(&self.stack, path, file));
                [path, preview.map_or(b"", |preview| preview.suffix)].concat()
            }
        };
        Some(path::join(self.stack.subdir(), &in_tree))
    }

    /// The version of `path` that the game would use, if there is one, and then the others from the top down.
    pub fn versions(&self, path: &[u8]) -> Vec<Version> {
        let stack = &self.stack;
        let name = |id| {
            stack.layer(id).map(|layer| path::escaped(layer.path()).to_string()).unwrap_or_default()
        };
        let served = if self.assets.contains_key(path) {
            self.winner(stack.root(), path).filter(|_| !self.is_removed_asset(path))
        } else {
            stack.find_file(path).map(|file| (path.to_vec(), file))
        };
        let version = |role, layer, path: Vec<u8>, file: File| {
            let problem = self.problem(&path, &file).map(String::from);
            Version {
                role: if problem.is_some() { "Not used in" } else { role },
                layer,
                path,
                file,
                problem,
            }
        };
        let mut versions = Vec::new();
        if let Some((stored_path, file)) = served.clone() {
            versions.push(match stack.merged_file(path) {
                Some(merged) => version(
                    "Merged from",
                    Vec::from_iter(merged.layers.iter().map(|id| name(*id))).join(", "),
                    stored_path,
                    file,
                ),
                None => version("Served by", name(file.layer()), stored_path, file),
            });
        }
        let mut paths = self.paths_of_versions(path);
        paths.extend(stack.engines().asset_replaced_by(path));
        for layer in stack.layers().iter().rev() {
            let own = |path: &&[u8]| {
                Some((path.to_vec(), stack.file_in(layer, &path::join(stack.subdir(), path))?))
            };
            let Some((own_path, file)) = paths.iter().find_map(own) else { continue };
            let is_served = |(_, served): &(Vec<u8>, File)| {
                let is_made_from_it = matches!(served, File::Derived(_))
                    && served.layer() == file.layer()
                    && stack.merged_file(path).is_none();
                served.version_id() == file.version_id() || is_made_from_it
            };
            if !served.as_ref().is_some_and(is_served) {
                versions.push(version("Hidden in", name(layer.id()), own_path, file));
            }
        }
        versions
    }
}
