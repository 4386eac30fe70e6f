//! Polyphase's textures and sounds as ordinary files, in both directions.
//!
//! `T_Rock.oct` gets a *preview* `T_Rock.oct.png`. If a layer has a file of that name, and the asset
//! is in that layer or beneath it, the file is *imported*: its pixels replace the asset's.

mod export;
mod import;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use rayon::prelude::*;

use super::asset::Asset;
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::{DerivedFile, File, Input, LayerId, Role};
use crate::pak::media::{self, Media};
use crate::path::{self, NAME_MAX};
use crate::tree::{Derived, Deriver, FileEdit, Folder, Node, Stack, Unused};

/// Imports the layers' images and sounds, and may add previews. Its mutex guards the last result.
pub struct Previews {
    adds_previews: bool,
    last: Mutex<Option<Arc<Converted>>>,
}

/// What one folder has come to. It is kept, so that a change redoes only what it touches.
struct Converted {
    input: Arc<Folder>,
    output: Arc<Folder>,
    subfolders: HashMap<Vec<u8>, Arc<Converted>>,
    /// By the version ids of an asset and of the file that it imports, if any.
    outcomes: HashMap<(u64, Option<u64>), Outcome>,
    /// The files that could not be imported, in this folder and in all below it.
    unused: Vec<Unused>,
}

/// The files that one asset gives rise to.
#[derive(Clone, Default)]
struct Outcome {
    imported: Option<File>,
    /// Why the top layer's image or sound could not be imported.
    failure: Option<String>,
    /// The preview, and the suffix that its name has after the asset's.
    preview: Option<(&'static [u8], File)>,
}

/// A file, with its name.
type Named<'a> = (&'a [u8], &'a File);

impl Previews {
    pub fn new(adds_previews: bool) -> Self {
        Self { adds_previews, last: Mutex::default() }
    }
}

impl Deriver for Previews {
    fn derive(&self, stack: &Stack) -> Derived {
        let heights = stack.layers().iter().map(|layer| layer.id()).zip(0..).collect();
        let pass = Pass { stack, heights, adds_previews: self.adds_previews };
        let mut last = self.last.lock();
        let converted = pass.folder(stack.root(), b"", last.as_ref());
        let Converted { output, unused, .. } = &**last.insert(converted);
        Derived { root: output.clone(), unused: unused.clone(), shown: None }
    }

    fn has_preview_for(&self, stack: &Stack, path: &[u8]) -> bool {
        self.adds_previews
            && media::asset_replaced_by(path).is_some_and(|asset| stack.find_file(asset).is_some())
    }
}

/// An asset as an ordinary file, and the suffix that its name would get.
pub fn preview(stack: &Stack, file: &File) -> Option<(&'static [u8], Payload)> {
    let (asset, head) = Asset::peek(stack, file).ok()?;
    let media = Media::parse(&head, asset.size())?;
    Some((media.content.suffix(), export::preview(&asset, media)?))
}

/// The edits that `pack` needs: each asset that has imported a file is replaced, and that file is
/// removed.
pub fn baked(stack: &Stack) -> Result<Vec<FileEdit>> {
    let mut stack = stack.clone();
    stack.derive_with(vec![Arc::new(Previews::new(false))], Vec::new())?;
    if let Some((Unused { cause, .. }, others)) = stack.unused().split_last() {
        for unused in others {
            log::error!("{}", unused.cause);
        }
        return Err(Error::refused(cause));
    }
    let mut edits = Vec::new();
    stack.root().walk(b"", &mut |path, node| match node {
        Node::File(file @ File::Derived(_)) => edits.push((path.into(), Some(file.clone()))),
        Node::File(_) if media::asset_replaced_by(path).is_some() => {
            edits.push((path.into(), None));
        }
        _ => {}
    });
    Ok(edits)
}

/// One walk through a tree.
struct Pass<'a> {
    stack: &'a Stack,
    heights: HashMap<LayerId, usize>,
    adds_previews: bool,
}

impl Pass<'_> {
    fn folder(
        &self,
        input: &Arc<Folder>,
        at: &[u8],
        old: Option<&Arc<Converted>>,
    ) -> Arc<Converted> {
        if let Some(old) = old.filter(|old| Arc::ptr_eq(&old.input, input)) {
            return old.clone();
        }
        let folders = input.children().filter_map(|(name, node)| Some((name, node.folder()?)));
        let descend = |(name, inner): (&[u8], &Arc<Folder>)| {
            let old = old.and_then(|old| old.subfolders.get(name));
            (name.to_vec(), self.folder(inner, &path::join(at, name), old))
        };
        let subfolders: Vec<_> = folders.map(descend).collect();
        let mut unused: Vec<_> =
            subfolders.iter().flat_map(|(_, inner)| inner.unused.clone()).collect();
        let changed =
            subfolders.iter().filter(|(_, inner)| !Arc::ptr_eq(&inner.input, &inner.output));
        let mut edits: Vec<_> = changed
            .map(|(name, inner)| (name.clone(), Some(Node::Folder(inner.output.clone()))))
            .collect();

        let mut note = |(name, file): Named, cause: &str| {
            let path = path::join(at, name);
            let layer = self.stack.layer_path(file);
            let cause = Error::refused(cause).at(layer).about(&path).to_string();
            unused.push(Unused { layer: file.layer(), path, cause });
        };
        let assets = self.pair(input, &mut note);
        let key = |(_, asset): Named, source: Option<Named>| {
            (asset.version_id(), source.map(|(_, image)| image.version_id()))
        };
        let convert = |&(asset, source): &(Named, Option<Named>)| {
            let known = old.and_then(|old| old.outcomes.get(&key(asset, source)).cloned());
            // After a failure, what lower layers have counts too, and the key does not cover that.
            let known = known.filter(|outcome| outcome.failure.is_none());
            (key(asset, source), known.unwrap_or_else(|| self.convert(at, asset, source)))
        };
        let outcomes: Vec<_> = assets.par_iter().map(convert).collect();
        let hidden = self
            .stack
            .whiteouts_in(if assets.is_empty() { &[] } else { input.layer_folders() }, false);
        for (&((name, _), source), (_, Outcome { imported, failure, preview })) in
            assets.iter().zip(&outcomes)
        {
            if let Some(file) = imported {
                edits.push((name.into(), Some(Node::File(file.clone()))));
            }
            if let Some((source, cause)) = source.zip(failure.as_ref()) {
                note(source, cause);
            }
            let Some((suffix, file)) = preview else { continue };
            let name = [name, suffix].concat();
            let rules = self.stack.rules();
            let is_taken = input.get(&name).is_some_and(|node| node.folder().is_some())
                || hidden.iter().any(|whiteout| rules.case.same(&whiteout.name, &name));
            if name.len() <= NAME_MAX && !is_taken && !rules.excludes(at, &name) {
                edits.push((name, Some(Node::File(file.clone()))));
            }
        }
        let output = input.with_children(edits);
        let input = input.clone();
        let subfolders = HashMap::from_iter(subfolders);
        let outcomes = HashMap::from_iter(outcomes);
        Arc::new(Converted { input, output, subfolders, outcomes, unused })
    }

    /// The assets of a folder that there is work for, each with the file that it is to import.
    fn pair<'a>(
        &self,
        folder: &'a Folder,
        note: &mut impl FnMut(Named, &str),
    ) -> Vec<(Named<'a>, Option<Named<'a>>)> {
        let files = || folder.children().filter_map(|(name, node)| Some((name, node.file()?)));
        let height = |file: &File| self.heights[&file.layer()];
        let mut sources = HashMap::<u64, Named>::default();
        for source @ (name, file) in files() {
            match media::asset_replaced_by(name).map(|asset| folder.get(asset).and_then(Node::file))
            {
                Some(None) => note(source, "there is no asset of that name beneath it"),
                Some(Some(asset)) if height(asset) <= height(file) => {
                    // Of an asset's .ogg and .wav in one layer, the .wav is the edit. It comes last.
                    let best = sources.entry(asset.version_id()).or_insert(source);
                    *best = std::cmp::max_by_key(*best, source, |(_, candidate)| height(candidate));
                }
                _ => {}
            }
        }
        let assets = files().filter(|(name, _)| path::has_extension(name, "oct"));
        let pairs = assets.map(|asset| (asset, sources.get(&asset.1.version_id()).copied()));
        pairs.filter(|(_, source)| self.adds_previews || source.is_some()).collect()
    }

    fn convert(&self, folder: &[u8], (asset_name, file): Named, source: Option<Named>) -> Outcome {
        let asset_path = path::join(folder, asset_name);
        let own = Input::new(file.layer(), &asset_path);
        let Some((name, source)) = source else {
            let preview = preview(self.stack, file).map(|(suffix, payload)| {
                let mut preview = DerivedFile::new(payload, own, Vec::new(), file.modified());
                preview.role = Role::Preview;
                (suffix, preview.into())
            });
            return Outcome { preview, ..Outcome::default() };
        };
        let suffix = &name[media::asset_replaced_by(name).map_or(0, <[u8]>::len)..];
        let asset = Asset::peek(self.stack, file).map(|(asset, _)| asset);
        let import = |source: &File, suffix: &[u8]| {
            let asset = asset.as_ref().map_err(|error| error.cause().to_owned())?;
            let payload =
                import::import(asset, source, suffix).map_err(|error| error.cause().to_owned())?;
            let main = Input::new(source.layer(), &[&asset_path, suffix].concat());
            let modified = source.modified().max(file.modified());
            Ok::<File, String>(DerivedFile::new(payload, main, vec![own.clone()], modified).into())
        };
        let cause = match import(source, suffix) {
            Ok(imported) => return Outcome { imported: Some(imported), ..Outcome::default() },
            Err(cause) => cause,
        };
        let hidden = self.hidden_sources(&asset_path, file, source);
        let imported = hidden.iter().find_map(|(suffix, lower)| import(lower, suffix).ok());
        let outcome =
            if imported.is_some() { "a lower layer's is used" } else { "the asset stays as it is" };
        Outcome { imported, failure: Some(format!("{cause}; {outcome}")), preview: None }
    }

    /// The images and sounds for an asset that lie between it and `top`, from the top down.
    fn hidden_sources(
        &self,
        asset_path: &[u8],
        asset: &File,
        top: &File,
    ) -> Vec<(&'static [u8], File)> {
        let between = self.heights[&asset.layer()]..self.heights[&top.layer()];
        let whole = path::join(self.stack.subdir(), asset_path);
        let mut found = Vec::new();
        for layer in self.stack.layers()[between].iter().rev() {
            for suffix in media::SUFFIXES {
                let file = self.stack.file_in(layer, &[&whole, suffix].concat());
                found.extend(file.map(|file| (suffix, file)));
            }
        }
        found
    }
}
