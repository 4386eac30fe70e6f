//! The list of formats, and which one a file has. It also names the files that people bring by
//! mistake.

use crate::error::{Error, Result};
use crate::format::Format;
use crate::source::{ReadAt, Source};

const FORMATS: &[&Format] = &[
    &crate::archive::FORMAT,
    &crate::pak::FORMAT,
    &crate::volume::FORMAT,
    #[cfg(feature = "zip")]
    &crate::zip::FORMAT,
    #[cfg(feature = "zip")]
    &crate::sevenz::FORMAT,
];

/// The format whose magic the file starts with.
pub fn by_magic(source: &Source) -> Result<Option<&'static Format>> {
    let head = source.head(32)?;
    Ok(FORMATS.iter().copied().find(|format| head.starts_with(format.magic)))
}

/// The format of a file that is meant to be an archive.
pub fn recognise(source: &Source) -> Result<Option<&'static Format>> {
    let found = by_magic(source)?;
    #[cfg(feature = "zip")]
    let found = found.or_else(|| crate::zip::has_index(source).then_some(&crate::zip::FORMAT));
    Ok(found)
}

const NO_ZIP: &str = "a zip or 7z archive, and arcfs was built without its feature `zip`";
const FOREIGN: &[(&[u8], &str)] = &[
    (b"version https://git-lfs", "a Git LFS pointer, not the archive itself; run `git lfs pull`"),
    (b"PLYOBF", "a single PLYOBF file, not an archive; give the folder that holds it"),
    (b"NWBA", "a build artifact, not an archive; `arcfs pack` gathers its folder into a volume"),
    (b"NBJO", "a cached .nwbobj payload, not an archive; `arcfs verify` can check it"),
    (b"nwb_namesym", "a volume's name file, not an archive; give the folder that holds it"),
    (b"PLYPAK", "a pak of an unsupported version; this arcfs reads version 1"),
    (b"PK\x03\x04", NO_ZIP),
    (b"7z\xbc\xaf\x27\x1c", NO_ZIP),
    (b"Rar!", "a RAR archive, which arcfs does not read; unpack it, and give the folder"),
    (b"\x1f\x8b", "compressed with gzip; decompress it first"),
    (b"PACK", "another engine's pak (Quake's), not Polyphase's"),
    (b"GDPC", "another engine's pack (Godot's)"),
    (b"UnityFS", "another engine's bundle (Unity's)"),
    (b"\x34\x12\xaa\x55", "another engine's pak (Valve's VPK)"),
];
/// An Unreal pak has this in its footer.
const UNREAL_MAGIC: &[u8] = b"\xe1\x12\x6f\x5a";
const FOOTER_SIZE: u64 = 256;

/// Why this file is not an archive that arcfs reads.
pub fn explain(source: &Source) -> Result<Error> {
    let head = source.head(32)?;
    let mut footer = vec![0; source.size().min(FOOTER_SIZE) as usize];
    source.read_at(source.size() - footer.len() as u64, &mut footer)?;

    #[cfg(feature = "zip")]
    if crate::format::decoded::is_named_like_a_part(source.path()) {
        return Ok(Error::unsupported(crate::format::decoded::SPLIT));
    }
    let cause = if head.is_empty() {
        "the file is empty"
    } else if FORMATS.iter().any(|format| format.magic.starts_with(&head)) {
        return Ok(Error::corrupt("cut off within its first bytes"));
    } else if let Some((_, cause)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        cause
    } else if footer.windows(4).any(|bytes| bytes == UNREAL_MAGIC) {
        "another engine's pak (Unreal's), not Polyphase's"
    } else {
        "not an archive that arcfs reads: a cecal, a Polyphase pak, an NWBLot volume, a zip or a 7z"
    };
    Ok(Error::unsupported(cause))
}
