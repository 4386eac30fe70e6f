//! What the engine's packer takes, and what its loader relies on.

use std::borrow::Cow;

use foldhash::HashSet;

use crate::format::{Fault, Reader};
use crate::junk;
use crate::path::{self, Case};

const EXTENSIONS: [&str; 22] = [
    "png", "jpg", "jpeg", "bmp", "gif", "tga", "obj", "gltf", "glb", "iqm", "vox", "wav", "ogg",
    "mp3", "flac", "ttf", "vs", "fs", "glsl", "pgpscn", "csv", "json",
];
const SKIPPED_FOLDERS: [&str; 6] = ["bin", "obj", ".git", ".vs", ".idea", "node_modules"];

/// The player's settings. The game reads the loose file even when the archive has one.
pub const SETTINGS: &[u8] = b"settings.json";

fn skipped_folder(folder: &[u8]) -> Option<&'static str> {
    let is_in = |name: &&str| {
        path::components(folder).any(|part| part.eq_ignore_ascii_case(name.as_bytes()))
    };
    SKIPPED_FOLDERS.into_iter().find(is_in)
}

pub fn enters(folder: &[u8]) -> bool {
    skipped_folder(folder).is_none()
}

pub fn skips(path: &[u8]) -> Option<Cow<'static, str>> {
    if let Some(name) = skipped_folder(path::split(path).0) {
        Some(format!("in a folder named {name}").into())
    } else if !EXTENSIONS.iter().any(|wanted| path::has_extension(path, wanted)) {
        Some("not an extension that the engine packs".into())
    } else {
        path::components(path).any(junk::is_apple_double).then_some(junk::FORK_RULE.into())
    }
}

/// The entries that the engine could not find.
pub fn faults(cecal: &dyn Reader) -> Vec<Fault> {
    let mut seen = HashSet::default();
    let mut fault = |path| {
        if str::from_utf8(path).is_err() {
            Some("its path is not UTF-8")
        } else if path.is_empty() || path.starts_with(b"/") || path.contains(&b'\\') {
            Some(
                "its path is empty, starts with '/' or has a '\\', so the engine's lookup misses it",
            )
        } else if !seen.insert(Case::Insensitive.key(path)) {
            Some("an earlier entry has the same path, case aside")
        } else {
            None
        }
    };
    let fault = |entry| Some(Fault { entry: Some(entry), cause: fault(cecal.path(entry)?)? });
    (0..cecal.len()).filter_map(fault).collect()
}
