//! The list of formats, and which one a file has. It also names the files that people bring by
//! mistake.

use std::path::Path;
use std::sync::Arc;

use crate::disk::Disk;
use crate::disk::source::{ReadAt, Source};
use crate::error::{Error, Result};
use crate::format::{FileSet, Format, OpenOptions};
use crate::path;

const FORMATS: &[&Format] = &[
    &crate::archive::FORMAT,
    &crate::pak::FORMAT,
    &crate::volume::FORMAT,
    #[cfg(feature = "packs")]
    &crate::godot::FORMAT,
    #[cfg(feature = "packs")]
    &crate::valve::FORMAT,
    #[cfg(feature = "packs")]
    &crate::bethesda::BSA,
    #[cfg(feature = "packs")]
    &crate::bethesda::BA2,
    #[cfg(feature = "packs")]
    &crate::bethesda::MORROWIND,
    #[cfg(feature = "zip")]
    &crate::containers::zip::FORMAT,
    #[cfg(feature = "zip")]
    &crate::containers::sevenz::FORMAT,
    #[cfg(feature = "zip")]
    &crate::containers::rar::FORMAT,
];

/// The format whose magic the file starts with.
pub fn by_magic(source: &Source) -> Result<Option<&'static Format>> {
    let head = source.head(32)?;
    Ok(FORMATS
        .iter()
        .copied()
        .find(|format| !format.magic.is_empty() && head.starts_with(format.magic)))
}

/// The format of a file that is meant to be an archive.
pub fn recognise(source: &Source) -> Result<Option<&'static Format>> {
    if let Some(format) = by_magic(source)? {
        return Ok(Some(format));
    }
    if is_foreign(source)? {
        return Ok(None);
    }
    // A tar comes first, since the last file in it may be another archive.
    #[cfg(feature = "zip")]
    if crate::containers::tar::is_one(source) {
        return Ok(Some(&crate::containers::tar::FORMAT));
    }
    let found = FORMATS.iter().copied().find(|format| (format.is_found_in)(source));
    #[cfg(feature = "zip")]
    let found = found.or_else(|| crate::containers::find_behind_program(source));
    Ok(found)
}

/// The format of a file that nothing says is an archive. Unlike `recognise`, this takes no compressed
/// file for a tar unless it is named so, and does not search a program for a signature.
pub fn by_content(source: &Source) -> Result<Option<&'static Format>> {
    if let Some(format) = by_magic(source)? {
        return Ok(Some(format));
    }
    let head = source.head(262)?;
    let name = path::bytes(source.path()).to_ascii_lowercase();
    let is_named_as_tar = memchr::memmem::find(path::split(&name).1, b".tar").is_some()
        || has_one_of(source.path(), "tgz txz tbz tbz2 tzst");
    if head.ends_with(b"ustar") || is_named_as_tar || has_one_of(source.path(), "bsa") {
        return recognise(source);
    }
    let is_program = head.starts_with(b"MZ") || head.starts_with(b"\x7fELF");
    Ok(FORMATS.iter().copied().find(|format| is_program && (format.is_found_in)(source)))
}

/// The archive of several files that `path` stands for, if any. `path` is one of them, or their folder.
pub fn locate(disk: &Disk, path: &Path, options: &OpenOptions) -> Result<Option<Arc<dyn FileSet>>> {
    for locate in FORMATS.iter().filter_map(|format| format.locate) {
        if let Some(set) = locate(disk, path, options)? {
            return Ok(Some(set));
        }
    }
    Ok(None)
}

/// Whether the file is known to be something else, whatever it holds.
fn is_foreign(source: &Source) -> Result<bool> {
    let head = source.head(32)?;
    Ok(FOREIGN.iter().any(|(magic, _)| head.starts_with(magic)))
}

/// Whether the file starts or ends as an archive does, whatever its name.
pub fn looks_like_archive(source: &Source) -> Result<bool> {
    // Many a game's own files are compressed, and only their names tell them from tars.
    let is_archive = recognise(source)?.is_some_and(|format| format.name != "tar");
    Ok(is_archive || source.head(32)?.starts_with(LFS_POINTER))
}

/// Whether a file of this name is meant to be opened as an archive.
pub fn is_named_as_archive(file: &Path) -> bool {
    is_named_as_download(file) || has_one_of(file, "cecal pak vol pck love")
}

/// Whether it is named as one of the archives that mods are downloaded in.
pub fn is_named_as_download(file: &Path) -> bool {
    #[cfg(feature = "zip")]
    if crate::format::decoded::is_named_like_a_part(file) {
        return true;
    }
    has_one_of(file, "zip 7z rar tar gz tgz xz txz bz2 tbz tbz2 zst tzst")
}

pub fn has_one_of(file: &Path, extensions: &str) -> bool {
    path::extension(path::bytes(file))
        .is_some_and(|found| crate::litter::is_one_of(found, extensions))
}

const LFS_POINTER: &[u8] = b"version https://git-lfs";
const NO_ZIP: &str = "a zip, 7z or RAR archive, and arcfs was built without its feature `zip`";
const NO_PACKS: &str =
    "an archive of Godot, Valve or Bethesda, and arcfs was built without its feature `packs`";
const FOREIGN: &[(&[u8], &str)] = &[
    (LFS_POINTER, "a Git LFS pointer, not the archive itself; run `git lfs pull`"),
    (b"PLYOBF", "a single PLYOBF file, not an archive; give the folder that holds it"),
    (b"NWBA", "a build artifact, not an archive; `arcfs pack` gathers its folder into a volume"),
    (b"NBJO", "a cached .nwbobj payload, not an archive; `arcfs verify` can check it"),
    (b"nwb_namesym", "a volume's name file, not an archive; give the folder that holds it"),
    (b"PLYPAK", "a pak of an unsupported version; this arcfs reads version 1"),
    (b"PK\x03\x04", NO_ZIP),
    (b"7z\xbc\xaf\x27\x1c", NO_ZIP),
    (b"Rar!\x1a\x07", NO_ZIP),
    (b"GDPC", NO_PACKS),
    (b"\x34\x12\xaa\x55", NO_PACKS),
    (b"BSA\0", NO_PACKS),
    (b"BTDX", NO_PACKS),
    (b"!<arch>", "an ar archive or a Debian package; unpack it, and give the folder"),
    (b"PACK", "another engine's pak (Quake's), not Polyphase's"),
    (b"UnityFS", "another engine's bundle (Unity's)"),
    (b"AKPK", "a package of Wwise sounds, not a Godot pack"),
];
/// An Unreal pak has this in its footer.
const UNREAL_MAGIC: &[u8] = b"\xe1\x12\x6f\x5a";
const FOOTER_SIZE: u64 = 256;

/// Makes the error that says why this file is not an archive that arcfs reads.
pub fn explain(source: &Source) -> Result<Error> {
    let head = source.head(32)?;
    let mut footer = vec![0; source.size().min(FOOTER_SIZE) as usize];
    source.read_at(source.size() - footer.len() as u64, &mut footer)?;

    #[cfg(feature = "zip")]
    if crate::format::decoded::is_named_like_a_part(source.path()) {
        return Ok(Error::unsupported(crate::format::decoded::SPLIT));
    }
    let name = source.path().file_name().map(path::bytes).unwrap_or_default();
    if crate::volume::segments::stem(name).is_some() {
        return Ok(Error::corrupt(
            "a segment of a volume whose first segment is missing or damaged",
        ));
    }
    #[cfg(feature = "packs")]
    if let Some(directory) = crate::valve::directory_of_part(name) {
        let error = Error::unsupported("one part of a VPK, which has no index of its own");
        return Ok(error.hint(format!("give {}", path::Escaped(&directory))));
    }
    let cause = if head.is_empty() {
        "the file is empty"
    } else if FORMATS.iter().any(|format| format.magic.starts_with(&head)) {
        return Ok(Error::cut_off("cut off within its first bytes"));
    } else if let Some((_, cause)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
        cause
    } else if footer.windows(4).any(|bytes| bytes == UNREAL_MAGIC) {
        "another engine's pak (Unreal's), not Polyphase's"
    } else {
        "not an archive that arcfs reads: a cecal, a Polyphase pak, an NWBLot volume, a Godot pack, \
         a VPK, a BSA, a BA2, a zip, a 7z, a RAR or a tar"
    };
    Ok(Error::unsupported(cause))
}
