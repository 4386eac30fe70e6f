//! Finds the files in which an export stores one of the project's assets.

use super::assets::Kind;
use super::stubs::{self, IMPORT, REMAP};
use crate::layer::File;
use crate::tree::{FileAt, ImportedAsset};

/// A stub's path and its file.
pub type Stub = (Vec<u8>, File);

/// Finds the asset that a source or a preview at `path` stands for. Returns the asset's own path, and its
/// stub. A binary resource that was in the project as such has no stub.
pub fn locate<'a>(path: &'a [u8], file_at: FileAt) -> Option<(&'a [u8], Option<Stub>)> {
    for asset in std::iter::once(path).chain(stubs::asset_behind(path)) {
        for suffix in [IMPORT, REMAP] {
            let stub_path = [asset, suffix].concat();
            if let Some(stub) = file_at(&stub_path) {
                return Some((asset, Some((stub_path, stub))));
            }
        }
        if stubs::is_unconverted_resource(asset) && file_at(asset).is_some() {
            return Some((asset, None));
        }
    }
    None
}

/// The target that a preview is made from. A texture has one for each kind of graphics card.
pub fn shown_target<'a>(targets: &'a [Vec<u8>], file_at: FileAt) -> Option<(Kind, &'a [u8], File)> {
    targets.iter().find_map(|target| Some((Kind::of(target)?, &target[..], file_at(target)?)))
}

pub fn find(path: &[u8], file_at: FileAt) -> Option<ImportedAsset> {
    let (source, stub) = locate(path, file_at)?;
    let targets =
        stub.as_ref().map_or_else(|| vec![source.to_vec()], |(_, stub)| stubs::targets(stub));
    let preview = shown_target(&targets, file_at).map(|(kind, target_path, target)| {
        (kind.preview_path(source), kind.preview(target_path, &target))
    });
    let existing =
        targets.into_iter().filter_map(|target| file_at(&target).map(|file| (target, file)));
    Some(ImportedAsset { source: source.into(), stored: existing.chain(stub).collect(), preview })
}
