//! Reads a VPK's tree of extensions, folders and names.

use std::collections::BTreeMap;
use std::sync::Arc;

use md5::{Digest, Md5};

use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::encoding::Names;
use crate::format::fields::{self, Fields};
use crate::format::{Format, OpenOptions, Payload, Reader, composed, decoded};
use crate::limits::PathBudget;
use crate::path;

pub const MAGIC: &[u8] = b"\x34\x12\xaa\x55";
/// The part number of an entry whose bytes follow the tree, in the same file.
const THIS_FILE: u16 = 0x7FFF;
const END_OF_RECORD: u16 = 0xFFFF;
const RESPAWN_VERSION: u32 = 0x0003_0002;
const MD5_SIZE: u64 = 16;
/// Version 2 may store three MD5s of the index file, of which the first is that of its tree.
const OWN_HASHES_SIZE: u64 = 3 * MD5_SIZE;
/// This stands for no folder, or no extension.
const NONE: &[u8] = b" ";

/// An open VPK.
pub struct Vpk {
    format: &'static Format,
    version: u32,
    /// The file that has the tree, and then the parts that are on disk.
    sources: Vec<DiskFile>,
    /// For each part's number: its source, and how many bytes all the sources before it have.
    parts: BTreeMap<u16, (Arc<DiskFile>, u64)>,
    index_size: u64,
    entries: Vec<Entry>,
    guessed_name: Option<Vec<u8>>,
}

/// A file, whose content is a few *preload* bytes in the tree and then a range of one part.
struct Entry {
    path: Vec<u8>,
    crc: u32,
    preload_position: u64,
    preload_size: u16,
    part: u16,
    position: u64,
    size: u32,
}

impl Vpk {
    pub fn open(
        format: &'static Format,
        directory: DiskFile,
        parts: BTreeMap<u16, DiskFile>,
        options: &OpenOptions,
    ) -> Result<Self> {
        let mut vpk = Self {
            format,
            version: 0,
            sources: Vec::new(),
            parts: BTreeMap::new(),
            index_size: 0,
            entries: Vec::new(),
            guessed_name: None,
        };
        let mut start = 0;
        let numbered = parts.into_iter().filter(|(number, _)| *number != THIS_FILE);
        for (number, disk_file) in std::iter::once((THIS_FILE, directory)).chain(numbered) {
            vpk.parts.insert(number, (Arc::new(disk_file.clone()), start));
            start += disk_file.size();
            vpk.sources.push(disk_file);
        }
        vpk.read_tree(options)?;
        Ok(vpk)
    }

    fn read_tree(&mut self, options: &OpenOptions) -> Result<()> {
        let disk_file = self.parts[&THIS_FILE].0.clone();
        let mut tree = Fields::at(&disk_file, MAGIC.len() as u64);
        self.version = tree.u32()?;
        let tree_size = u64::from(tree.u32()?);
        let mut hashes_size = 0;
        // The MD5 of the tree lies this far after the tree's end.
        let mut md5_distance = None;
        match self.version {
            1 => {}
            2 => {
                let data_size = u64::from(tree.u32()?);
                let part_hashes_size = u64::from(tree.u32()?);
                let own_hashes_size = u64::from(tree.u32()?);
                let signature_size = u64::from(tree.u32()?);
                hashes_size = part_hashes_size + own_hashes_size + signature_size;
                md5_distance =
                    (own_hashes_size == OWN_HASHES_SIZE).then_some(data_size + part_hashes_size);
            }
            RESPAWN_VERSION => {
                return Err(Error::unsupported("Respawn's kind of VPK, which arcfs does not read"));
            }
            other => {
                let cause = format!("a VPK of version {other}; this arcfs reads versions 1 and 2");
                return Err(Error::unsupported(cause));
            }
        }
        let tree_start = tree.position();
        let tree_end = tree_start + tree_size;
        self.index_size = tree_end + hashes_size;

        let mut names = Names::with_default(options, "windows-1252")?;
        let mut budget = PathBudget::default();
        let next_name = |tree: &mut Fields| -> Result<Option<Vec<u8>>> {
            let name = tree.name_with_nul()?;
            ensure!(tree.position() <= tree_end, corrupt, "a damaged VPK: its tree is too long");
            Ok(Some(name).filter(|name| !name.is_empty()))
        };
        while let Some(extension) = next_name(&mut tree)? {
            while let Some(folder) = next_name(&mut tree)? {
                while let Some(stem) = next_name(&mut tree)? {
                    let path = names.decode(&whole_path(&folder, &stem, &extension), false);
                    budget.spend(&path)?;
                    let mut entry = read_record(&mut tree, path)?;
                    if entry.part == THIS_FILE && entry.size != 0 {
                        entry.position += tree_end;
                        fields::ensure_within(
                            &disk_file,
                            &entry.path,
                            entry.position,
                            entry.size.into(),
                        )?;
                    }
                    self.entries.push(entry);
                }
            }
        }
        self.guessed_name = names.first_guess;
        let range = |start: u64, end: u64| {
            fields::ensure_within(&disk_file, b"its tree", start, end - start)?;
            Ok::<_, Error>(Payload::new(disk_file.clone(), start, end - start, None))
        };
        // An empty name ends a list, so a byte that has become zero would hide all that follows it.
        range(tree.position(), tree_end)?.stream(|rest| {
            ensure!(
                rest.iter().all(|&byte| byte == 0),
                corrupt,
                "a damaged VPK: its tree ends before its stated size"
            );
            Ok(())
        })?;
        if let Some(position) = md5_distance.map(|distance| tree_end + distance) {
            check_md5(
                &range(tree_start, tree_end)?,
                &range(position, position + MD5_SIZE)?.read()?,
            )?;
        }
        Ok(())
    }

    /// The bytes of an entry that follow its preload.
    fn rest_of(&self, entry: &Entry) -> Result<Payload> {
        let Some((part, _)) = self.parts.get(&entry.part) else {
            let number = entry.part;
            let cause = format!("it lies in the part _{number:03}.vpk, which is missing")
                + "; the parts must lie beside the _dir.vpk, and be named like it";
            return Err(Error::corrupt(cause).at(self.sources[0].path()));
        };
        let size = entry.size.into();
        fields::ensure_within(part, &entry.path, entry.position, size)
            .map_err(|error| error.at(part.path()))?;
        Ok(Payload::new(part.clone(), entry.position, size, None))
    }
}

/// Some packers store zeros in place of the hash.
fn check_md5(tree: &Payload, stated: &[u8]) -> Result<()> {
    let mut hasher = Md5::new();
    tree.stream(|piece| {
        hasher.update(piece);
        Ok(())
    })?;
    let is_sound = stated == [0; MD5_SIZE as usize] || hasher.finalize()[..] == *stated;
    ensure!(is_sound, corrupt, "a damaged VPK: its tree fails its checksum");
    Ok(())
}

fn whole_path(folder: &[u8], stem: &[u8], extension: &[u8]) -> Vec<u8> {
    let folder = if folder == NONE { b"" } else { folder };
    let name = match (stem, extension) {
        (_, NONE) => stem.to_vec(),
        (NONE, _) => [b".", extension].concat(),
        _ => [stem, b".", extension].concat(),
    };
    path::join(folder, &name)
}

fn read_record(tree: &mut Fields, path: Vec<u8>) -> Result<Entry> {
    let crc = tree.u32()?;
    let preload_size = tree.u16()?;
    let part = tree.u16()?;
    let position = tree.u32()?.into();
    let size = tree.u32()?;
    if tree.u16()? != END_OF_RECORD {
        return Err(Error::corrupt("damaged: its record in the tree has no end mark").about(&path));
    }
    let preload_position = tree.position();
    tree.skip(preload_size.into())?;
    Ok(Entry { path, crc, preload_position, preload_size, part, position, size })
}

impl Reader for Vpk {
    fn format(&self) -> &'static Format {
        self.format
    }

    fn version(&self) -> u32 {
        self.version
    }

    fn disk_files(&self) -> &[DiskFile] {
        &self.sources
    }

    fn len(&self) -> usize {
        self.entries.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.entries[entry].path)
    }

    fn guessed_name(&self) -> Option<&[u8]> {
        self.guessed_name.as_deref()
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        let entry = &self.entries[entry];
        match self.parts.get(&entry.part) {
            Some((_, start)) => (start + entry.position, entry.size.into()),
            None => (0, 0),
        }
    }

    fn size(&self, entry: usize) -> u64 {
        let entry = &self.entries[entry];
        u64::from(entry.preload_size) + u64::from(entry.size)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        let entry = &self.entries[entry];
        let directory = self.parts[&THIS_FILE].0.clone();
        let preload =
            Payload::new(directory, entry.preload_position, entry.preload_size.into(), None);
        let content = match (entry.preload_size, entry.size) {
            (_, 0) => preload,
            (0, _) => self.rest_of(entry)?,
            _ => composed::joined(preload, self.rest_of(entry)?),
        };
        Ok(content.with_checksum(decoded::crc32(entry.crc)))
    }

    fn index_size(&self) -> u64 {
        self.index_size
    }
}
