//! What the engine's packager takes, and what its loader relies on. Case always matters here.

use foldhash::HashSet;

use super::Pak;
use super::layout::key_hash;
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
    wraps(path) || (chosen && enters(path::split(path).0))
}

/// The entries that the engine could not find, each with the reason.
pub fn unreachable(pak: &Pak) -> Vec<(usize, &'static str)> {
    let mut seen = HashSet::default();
    let hash = |entry| pak.record(entry).key_hash.get();
    let mut fault = |entry| {
        let Some(key) = pak.key(entry) else { return Some("its key lies outside the index") };
        if hash(entry) != key_hash(key) {
            Some("its key hash is wrong, so the engine's lookup misses it")
        } else if entry > 0 && hash(entry - 1) > hash(entry) {
            Some("its record is out of hash order, which breaks the engine's binary search")
        } else if key.contains(&b'\\') || key.starts_with(b"./") {
            Some("its key has a '\\' or starts with './', so the engine's lookup misses it")
        } else if !seen.insert(key) {
            Some("an earlier entry has the same key")
        } else {
            None
        }
    };
    (0..pak.len()).filter_map(|entry| Some((entry, fault(entry)?))).collect()
}
