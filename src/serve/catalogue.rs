//! What the asset browser lists: every file with its layer, and the versions that a file hides.

use std::sync::Arc;

use foldhash::HashMap;
use serde::Serialize;

use super::dav::url_path;
use crate::engine::{self, SourceNames};
use crate::image::rows::is_named_as_image;
use crate::layer::{File, LayerId};
use crate::litter::is_one_of;
use crate::path::{self, Escaped};
use crate::tree::{Folder, Stack};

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
        match engine::preview(stack, path, file) {
            Some((b".png", _)) => Self::Image,
            Some(_) => Self::Sound,
            None if is_named_as_image(path) => Self::Image,
            None if path::extension(path).is_some_and(|extension| is_one_of(extension, SOUNDS)) => {
                Self::Sound
            }
            None => Self::Other,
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
    /// Its path, with whatever could mislead a reader escaped.
    path: String,
    /// Its path for an address, if that cannot be made from `path`.
    #[serde(skip_serializing_if = "Option::is_none")]
    url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    size: u64,
    layer: usize,
    serial: u64,
    kind: Kind,
    /// What the mods have done to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<&'static str>,
}

/// One layer's version of a file.
pub struct Version {
    /// Words that go before the layer's name.
    pub role: &'static str,
    pub layer: String,
    /// Its own path. That differs from the served file's if that is a source which replaces this.
    pub path: Vec<u8>,
    pub file: File,
}

/// One state of the tree, with its index.
pub struct Catalogue {
    pub stack: Stack,
    /// It grows by one with each state.
    pub version: u64,
    /// The index, as JSON.
    pub index: Vec<u8>,
    /// By serial, so that the next catalogue need not look into each asset again.
    kinds: HashMap<u64, (Kind, u64)>,
    /// For each source, the paths of the files that an engine has converted it to.
    converted: HashMap<Vec<u8>, Vec<Vec<u8>>>,
}

/// Whether a layer is the game, and no mod of it.
fn is_the_games(stack: &Stack, layer: LayerId) -> bool {
    let position = |id| stack.layers().iter().position(|layer| layer.id() == id);
    position(layer) <= position(stack.base().id())
}

impl Catalogue {
    pub fn new(stack: Stack, before: Option<&Self>) -> Self {
        let names = SourceNames::of(&stack);
        let game = stack.tree_of(|layer| is_the_games(&stack, layer));
        let positions: HashMap<_, _> =
            stack.layers().iter().map(|layer| layer.id()).zip(0..).collect();
        let mut files = stack.root().files(b"");
        game.changes(stack.root(), b"", &mut |path| {
            let is_stub = stack.engines().source_of(path).is_some();
            if let (Some(removed), None, false) =
                (game.file_at(path), stack.root().file_at(path), is_stub)
            {
                files.push((path.into(), removed.clone()));
            }
        });
        let mut kinds = HashMap::default();
        let mut listed = Vec::new();
        for (path, file) in files {
            let known = before.and_then(|before| before.kinds.get(&file.serial()).copied());
            let (kind, size) = known.unwrap_or_else(|| examine(&stack, &path, &file));
            kinds.insert(file.serial(), (kind, size));
            let shown = Escaped(&path).to_string();
            listed.push(Listed {
                url: (shown.as_bytes() != path).then(|| url_path(&path)),
                path: shown,
                source: names.get(&path).map(|source| Escaped(source.as_bytes()).to_string()),
                size,
                layer: positions.get(&file.layer()).copied().unwrap_or(0),
                serial: file.serial(),
                kind,
                change: change(&stack, &game, &path, &file),
            });
        }
        let version = before.map_or(0, |before| before.version + 1);
        let layers = stack.layers().iter().map(|layer| path::escaped(layer.path()).to_string());
        let layers = layers.map(|name| name.trim_end_matches('/').into()).collect();
        let index = serde_json::to_vec(&Index { version, layers, files: &listed })
            .expect("it holds only text and numbers");
        Self { stack, version, index, kinds, converted: names.by_source() }
    }

    /// The file that is served at `path`, if any, and then those that it hides, from the top down.
    pub fn versions(&self, path: &[u8]) -> Vec<Version> {
        let stack = &self.stack;
        let name = |id| {
            stack.layer(id).map(|layer| path::escaped(layer.path()).to_string()).unwrap_or_default()
        };
        let served = stack.find_file(path);
        let mut versions = Vec::new();
        if let Some(file) = served.clone() {
            let (role, layer) = match stack.merged_file(path) {
                Some(merged) => (
                    "Merged from",
                    Vec::from_iter(merged.layers.iter().map(|id| name(*id))).join(", "),
                ),
                None => ("Served by", name(file.layer())),
            };
            versions.push(Version { role, layer, path: path.into(), file });
        }
        let asset = stack.engines().asset_of(path);
        let converted =
            self.converted.get(asset.unwrap_or(path)).into_iter().flatten().map(Vec::as_slice);
        let paths: Vec<_> = [path].into_iter().chain(asset).chain(converted).collect();
        for layer in stack.layers().iter().rev() {
            let own = |path: &&[u8]| {
                Some((path.to_vec(), stack.file_in(layer, &path::join(stack.subdir(), path))?))
            };
            let Some((path, file)) = paths.iter().find_map(own) else { continue };
            let is_served = |served: &File| {
                served.serial() == file.serial()
                    || (served.is_preview() && served.layer() == file.layer())
            };
            if !served.as_ref().is_some_and(is_served) {
                versions.push(Version { role: "Hidden in", layer: name(layer.id()), path, file });
            }
        }
        versions
    }
}

/// A file's kind and size. It leaves no loose file open.
fn examine(stack: &Stack, path: &[u8], file: &File) -> (Kind, u64) {
    let found = (Kind::of(stack, path, file), file.size().unwrap_or(file.rough_size()));
    if let Some(loose) = file.loose() {
        loose.close();
    }
    found
}

fn change(stack: &Stack, game: &Arc<Folder>, path: &[u8], file: &File) -> Option<&'static str> {
    if is_the_games(stack, file.layer()) {
        return stack.root().file_at(path).is_none().then_some("removed");
    }
    let asset = stack.engines().asset_of(path).unwrap_or(path);
    let replaces = game.file_at(path).or(game.file_at(asset)).is_some()
        || stack.stub_for(game, path).is_some();
    Some(if replaces { "changed" } else { "added" })
}
