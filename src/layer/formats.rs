//! Lists the archive formats that arcfs reads, and recognises which of them a file has.
//!
//! For a file that is none of them, `explain` says what the file is instead, if it is something
//! that people commonly give by mistake.

use std::path::Path;
use std::sync::Arc;

use crate::disk::Disk;
use crate::disk::disk_file::{DiskFile, ReadAt};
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
pub fn by_magic(disk_file: &DiskFile) -> Result<Option<&'static Format>> {
    let head = disk_file.head(32)?;
    Ok(FORMATS
        .iter()
        .copied()
        .find(|format| !format.magic.is_empty() && head.starts_with(format.magic)))
}

/// The format of a file that the user has given as an archive. Besides the magic at the start, this
/// finds tars, and archives that follow a program.
pub fn recognise(disk_file: &DiskFile) -> Result<Option<&'static Format>> {
    if let Some(format) = by_magic(disk_file)? {
        return Ok(Some(format));
    }
    if is_foreign(disk_file)? {
        return Ok(None);
    }
    // A tar is tried before the formats that are recognised by their ends, since the last file in a
    // tar may itself be a zip.
    #[cfg(feature = "zip")]
    if crate::containers::tar::is_one(disk_file) {
        return Ok(Some(&crate::containers::tar::FORMAT));
    }
    let found = FORMATS.iter().copied().find(|format| (format.is_found_in)(disk_file));
    #[cfg(feature = "zip")]
    let found = found.or_else(|| crate::containers::find_behind_program(disk_file));
    Ok(found)
}

/// The format of a file that may well be no archive at all, such as any file in a game's folder. To
/// avoid false matches, this takes a compressed file for a tar only if the name says so, and does
/// not search a program for a signature.
pub fn by_content(disk_file: &DiskFile) -> Result<Option<&'static Format>> {
    if let Some(format) = by_magic(disk_file)? {
        return Ok(Some(format));
    }
    let head = disk_file.head(262)?;
    let name = path::bytes(disk_file.path()).to_ascii_lowercase();
    let is_named_as_tar = memchr::memmem::find(path::split(&name).1, b".tar").is_some()
        || has_one_of(disk_file.path(), "tgz txz tbz tbz2 tzst");
    if head.ends_with(b"ustar") || is_named_as_tar || has_one_of(disk_file.path(), "bsa") {
        return recognise(disk_file);
    }
    let is_program = head.starts_with(b"MZ") || head.starts_with(b"\x7fELF");
    Ok(FORMATS.iter().copied().find(|format| is_program && (format.is_found_in)(disk_file)))
}

/// The multi-file archive that `path` stands for, if any. `path` is one of the archive's files, or
/// their folder.
pub fn locate(disk: &Disk, path: &Path, options: &OpenOptions) -> Result<Option<Arc<dyn FileSet>>> {
    for locate in FORMATS.iter().filter_map(|format| format.locate) {
        if let Some(set) = locate(disk, path, options)? {
            return Ok(Some(set));
        }
    }
    Ok(None)
}

/// Whether the file starts with the magic of something that arcfs does not read. Such a file is not
/// searched for an archive inside it.
fn is_foreign(disk_file: &DiskFile) -> Result<bool> {
    let head = disk_file.head(32)?;
    Ok(FOREIGN.iter().any(|(magic, _)| head.starts_with(magic)))
}

/// Whether the file starts or ends as an archive does, whatever its name.
pub fn looks_like_archive(disk_file: &DiskFile) -> Result<bool> {
    // Any gzip or xz file is recognised as a possible tar, but many games have compressed files of
    // their own. Only a file's name can say that it is a tar.
    let is_archive = recognise(disk_file)?.is_some_and(|format| format.name != "tar");
    Ok(is_archive || disk_file.head(32)?.starts_with(LFS_POINTER))
}

/// Whether a file of this name is meant to be opened as an archive.
pub fn is_named_as_archive(file: &Path) -> bool {
    is_named_as_download(file) || has_one_of(file, "cecal pak vol pck love")
}

/// Whether a file of this name, found inside a download, is probably the mod itself and should be
/// opened. A `.pak` is not opened, since many games load their mods' paks as they are.
pub fn is_opened_by_name(file: &Path) -> bool {
    is_named_as_download(file) || has_one_of(file, "pck love")
}

/// The extensions of the general archives in which mods are downloaded.
pub const DOWNLOAD_EXTENSIONS: &str = "zip 7z rar tar gz tgz xz txz bz2 tbz tbz2 zst tzst";

/// Whether the file is named like a general archive, such as a zip, or like one part of a split
/// archive, such as `mod.7z.002`.
pub fn is_named_as_download(file: &Path) -> bool {
    #[cfg(feature = "zip")]
    if crate::format::decoded::is_named_like_a_part(file) {
        return true;
    }
    has_one_of(file, DOWNLOAD_EXTENSIONS)
}

pub fn has_one_of(file: &Path, extensions: &str) -> bool {
    path::extension(path::bytes(file))
        .is_some_and(|found| crate::junk::is_one_of(found, extensions))
}

/// The start of the small text file that a checkout without Git LFS has in place of a large file.
pub const LFS_POINTER: &[u8] = b"version https://git-lfs";
const NO_ZIP: &str = "a zip, 7z or RAR archive, and arcfs was built without its feature `zip`";
const NO_PACKS: &str =
    "an archive of Godot, Valve or Bethesda, and arcfs was built without its feature `packs`";
/// The magic of each kind of file that people give by mistake, with what to tell them.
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
pub fn explain(disk_file: &DiskFile) -> Result<Error> {
    let head = disk_file.head(32)?;
    let mut footer = vec![0; disk_file.size().min(FOOTER_SIZE) as usize];
    disk_file.read_at(disk_file.size() - footer.len() as u64, &mut footer)?;

    #[cfg(feature = "zip")]
    if crate::format::decoded::is_named_like_a_part(disk_file.path()) {
        return Ok(Error::unsupported(crate::format::decoded::SPLIT));
    }
    let name = disk_file.path().file_name().map(path::bytes).unwrap_or_default();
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
