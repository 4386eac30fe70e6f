//! Makes an exported game load a mod's ordinary files, and shows the game's assets as ordinary files.
//!
//! An export has few of a project's source files. It has a converted file for each, which we call the
//! *target*, and a stub that leads there. So a mod's `jump.wav` does nothing by itself. After each change to
//! the tree, one pass converts each such file, puts the result where the stub leads, and enters the mods'
//! new classes, `uid://` names and languages in the project's lists.

mod declarations;
mod pass;
mod sources;

use parking_lot::Mutex;

use self::declarations::Declarations;
use self::pass::{Cache, Outcome, Pass};
use super::stubs::{self, Version};
use super::{imported, notes};
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::layer::File;
use crate::path::{self, NAME_MAX};
use crate::tree::{Derived, Deriver, FileEdit, Stack, Unused};

/// Converts the layers' files, and may add previews.
pub struct Converter {
    version: Version,
    adds_previews: bool,
    /// What the last pass worked out. The lock is held for one pass.
    cache: Mutex<Cache>,
}

impl Converter {
    pub fn new(version: Version, adds_previews: bool) -> Self {
        Self { version, adds_previews, cache: Mutex::default() }
    }

    fn convert(&self, stack: &Stack) -> Outcome {
        let mut cache = self.cache.lock();
        let mut pass = Pass::new(stack, self.version, std::mem::take(&mut cache));
        let mut declarations = Declarations::default();
        stack.root().walk(b"", &mut |path, node| {
            let Some(file) = node.file() else { return };
            if is_stub_of_deleted(stack, path) {
                return pass.remove(path);
            }
            if self.adds_previews {
                add_preview(&mut pass, path, file);
            }
            if pass.belongs_to_mod(file) {
                sources::take(&mut pass, &mut declarations, path, file);
                declarations.collect(&mut pass, path, file);
            }
        });
        declarations.enter_in_project(&mut pass);
        let outcome;
        (outcome, *cache) = pass.finish();
        outcome
    }
}

impl Deriver for Converter {
    fn derive(&self, stack: &Stack) -> Derived {
        let Outcome { edits, mut unused, left_plain, .. } = self.convert(stack);
        unused.extend(left_plain);
        Derived { unused, ..Derived::by_edits(stack.root(), edits) }
    }

    fn has_preview_for(&self, stack: &Stack, path: &[u8]) -> bool {
        let asset = || imported::find(path, &|path| stack.root().file_at(path).cloned());
        self.adds_previews
            && asset().and_then(|asset| asset.preview).is_some_and(|(preview, _)| preview == path)
    }
}

/// Whether the file at `path` is the stub of a source that a mod deletes.
fn is_stub_of_deleted(stack: &Stack, path: &[u8]) -> bool {
    let Some((folder, name)) = stubs::source_of_stub(path).map(path::split) else { return false };
    let above = stack.root().folder_at(folder);
    above.is_some_and(|above| above.whiteout_layer(name).is_some() && above.get(name).is_none())
}

/// If the file at `path` is a stub, or a binary resource that needs none, shows its asset beside it.
fn add_preview(pass: &mut Pass, path: &[u8], file: &File) {
    let (source, targets) = match stubs::source_of_stub(path) {
        Some(source) => (source, pass.targets(file)),
        None if stubs::is_unconverted_resource(path) => (path, [path.to_vec()].into()),
        None => return,
    };
    let Some((kind, target_path, target)) =
        imported::shown_target(&targets, &|path| pass.file_at(path).cloned())
    else {
        return;
    };
    let preview_path = kind.preview_path(source);
    let (folder, name) = path::split(&preview_path);
    let above = pass.stack.root().folder_at(folder);
    let is_free = above
        .is_some_and(|above| above.get(name).is_none() && above.whiteout_layer(name).is_none());
    if is_free && name.len() <= NAME_MAX && !pass.stack.rules().excludes(folder, name) {
        _ = pass.put(&preview_path, &[&target], || Ok(Some(kind.preview(target_path, &target))));
    }
}

/// The edits that `pack` needs. A patch cannot take a `.remap` away, so it gets an empty one.
pub fn baked(stack: &Stack, version: Version, is_patch: bool) -> Result<Vec<FileEdit>> {
    stubs::check_versions(stack, version.major)?;
    if stack.has_subdir() {
        return Ok(Vec::new());
    }
    let Outcome { mut edits, unused, left_plain } = Converter::new(version, false).convert(stack);
    let refusal = |unused: &Unused| Error::refused(&unused.cause).hint("--exclude leaves it out");
    Error::all(unused.iter().map(refusal).collect())?;
    for note in left_plain.into_iter().map(|plain| plain.cause).chain(notes::on_plain_files(stack))
    {
        log::info!("note: {note}");
    }
    for (path, file) in &mut edits {
        if file.as_ref().is_some_and(File::is_preview) {
            *file = None;
        } else if is_patch
            && file.is_none()
            && let Some(source) =
                stubs::source_of_stub(path).and_then(|source| stack.root().file_at(source))
        {
            *file = Some(pass::derive(Payload::in_memory(Vec::new()), path, source, &[]).into());
        }
    }
    Ok(edits)
}
