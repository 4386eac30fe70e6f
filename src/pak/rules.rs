//! What the engine's packager takes, and what its loader relies on. Case always matters here.

use std::borrow::Cow;

use crate::{junk, path};

pub const FILE_NAME: &str = "Content.pak";
/// The engine seeks with a C `long`, which on Windows and 32-bit consoles ends here.
pub const PORTABLE_SIZE: u64 = 1 << 31;
pub const TOO_LARGE: &str =
    "at 2 GiB or more, the engine cannot open it on Windows or 32-bit consoles";

pub fn enters(folder: &[u8]) -> bool {
    path::components(folder).all(|part| !part.starts_with(b"."))
}

/// Whether a Static build scrambles this file.
pub fn wraps(path: &[u8]) -> bool {
    let (folder, name) = path::split(path);
    let chosen = matches!(path::extension(name), Some(b"oct" | b"lua"));
    (chosen || name == b"AssetRegistry.txt") && enters(folder)
}

pub fn skips(path: &[u8]) -> Option<Cow<'static, str>> {
    let is_plain = matches!(path::extension(path), Some(b"vert" | b"frag" | b"comp" | b"octp"));
    if !enters(path::split(path).0) {
        Some("in a folder whose name starts with a dot".into())
    } else if !is_plain && !wraps(path) {
        Some("not an extension that the engine packs".into())
    } else {
        path::components(path).any(junk::is_apple_double).then_some(junk::FORK_RULE.into())
    }
}
