//! What the engine's packager takes, and what its loader relies on. Case always matters here.

use crate::path;

pub const FILE_NAME: &str = "Content.pak";
/// The engine seeks with a C `long`, which on Windows and 32-bit consoles ends here.
pub const PORTABLE_SIZE: u64 = 1 << 31;
pub const TOO_LARGE: &str =
    "at 2 GiB or more, the engine cannot open it on Windows or 32-bit consoles";

pub fn enters(folder: &[u8]) -> bool {
    path::parts(folder).all(|part| !part.starts_with(b"."))
}

/// Whether a Static build scrambles this file.
pub fn wraps(path: &[u8]) -> bool {
    let (folder, name) = path::split(path);
    let chosen = matches!(path::extension(name), Some(b"oct" | b"lua"));
    (chosen || name == b"AssetRegistry.txt") && enters(folder)
}

pub fn packs(path: &[u8]) -> bool {
    let chosen = matches!(path::extension(path), Some(b"vert" | b"frag" | b"comp" | b"octp"));
    (wraps(path) || (chosen && enters(path::split(path).0)))
        && !path::parts(path).any(crate::litter::is_apple_double)
}
