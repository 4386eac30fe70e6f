//! Reads and checks a pack's directory.

use std::any::Any;
use std::sync::Arc;

use md5::{Digest as _, Md5};

use super::embedded;
use super::layout::{
    Dialect, FILE_DELTA, FILE_ENCRYPTED, FILE_REMOVAL, MAGIC, NEWEST_VERSION, PACK_ENCRYPTED,
    PACK_RELATIVE, PACK_SPARSE, PATH_PREFIX, RESERVED_SIZE, Record,
};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Error, Result, ensure};
use crate::format::fields::{self, Fields};
use crate::format::{Checksum, Digest, Format, Payload, Reader};
use crate::limits::PathBudget;
use crate::path;

const SMALLEST_RECORD: u64 = 36;

pub static FORMAT: Format = Format {
    is_found_in: |disk_file| embedded::find_start(disk_file).is_some(),
    is_general_purpose: false,
    ..Format::general("pck", MAGIC, |disk_file, _| Ok(Box::new(Pack::open(disk_file)?)))
};

/// An open pack, with its whole directory in memory and checked.
pub struct Pack {
    disk_file: Arc<DiskFile>,
    pub dialect: Dialect,
    /// Where the pack starts in its file. It is 0 unless a program comes first.
    pub start: u64,
    index_size: u64,
    /// A removal has the path of a whiteout here.
    records: Vec<Record>,
}

/// The pack that `reader` is, if it is one.
pub fn as_pack(reader: &dyn Reader) -> Option<&Pack> {
    (reader as &dyn Any).downcast_ref()
}

impl Pack {
    fn open(disk_file: DiskFile) -> Result<Self> {
        let start = embedded::find_start(&disk_file).ok_or_else(Error::changed)?;
        let disk_file = Arc::new(disk_file);
        let mut header = Fields::at(&disk_file, start + MAGIC.len() as u64);
        let version = header.u32()?;
        ensure!(
            version <= NEWEST_VERSION,
            unsupported,
            "a Godot pack of version {version}; this arcfs reads up to version {NEWEST_VERSION}"
        );
        let engine = [header.u32()?, header.u32()?, header.u32()?];
        let mut base = 0;
        if version >= 2 {
            let flags = header.u32()?;
            check_pack_flags(flags)?;
            let is_relative = version >= 3 || flags & PACK_RELATIVE != 0;
            base = header.u64()?.saturating_add(if is_relative { start } else { 0 });
        }
        let directory = if version >= 3 {
            header.u64()?.saturating_add(start)
        } else {
            header.position() + RESERVED_SIZE
        };
        let mut pack = Self {
            disk_file,
            dialect: Dialect { version, engine, has_prefix: version <= 2 },
            start,
            index_size: header.position() + RESERVED_SIZE,
            records: Vec::new(),
        };
        pack.read_directory(directory, base)?;
        Ok(pack)
    }

    /// Reads the directory at `position`, whose offsets count from `base`.
    fn read_directory(&mut self, position: u64, base: u64) -> Result<()> {
        let mut directory = Fields::at(&self.disk_file, position);
        let count = directory.u32()?;
        fields::check_count(&self.disk_file, directory.position(), count, SMALLEST_RECORD)?;
        let mut budget = PathBudget::default();
        for number in 0..count {
            let length = directory.u32()?;
            let mut path = directory.name(length as usize)?;
            budget.spend(&path)?;
            path.truncate(memchr::memchr(0, &path).unwrap_or(path.len()));
            let has_prefix = path.starts_with(PATH_PREFIX);
            if has_prefix {
                path.drain(..PATH_PREFIX.len());
            }
            if number == 0 && self.dialect.version >= 2 {
                self.dialect.has_prefix = has_prefix;
            }
            let mut record = Record {
                path,
                position: directory.u64()?.saturating_add(base),
                size: directory.u64()?,
                md5: directory.array()?,
                flags: if self.dialect.version >= 2 { directory.u32()? } else { 0 },
            };
            if record.flags & FILE_REMOVAL != 0 {
                let (folder, name) = path::split(&record.path);
                let path = path::join(folder, &[path::WHITEOUT, name].concat());
                record = Record { path, position: 0, size: 0, md5: [0; 16], flags: FILE_REMOVAL };
            }
            fields::ensure_within(&self.disk_file, &record.path, record.position, record.size)?;
            self.records.push(record);
        }
        // Of two entries with one path, arcfs and Godot 4 take the first, but Godot 3 the last.
        if self.dialect.version <= 1 {
            self.records.reverse();
        }
        self.index_size += directory.position() - position;
        Ok(())
    }

    pub fn record(&self, entry: usize) -> &Record {
        &self.records[entry]
    }

    /// The program that comes before the pack, if any does.
    pub fn program(&self) -> Option<Payload> {
        (self.start != 0).then(|| Payload::new(self.disk_file.clone(), 0, self.start, None))
    }

    /// Why only the engine can read this entry, if that is so.
    pub fn refusal(&self, entry: usize) -> Option<Error> {
        let error = match self.records[entry].flags & !FILE_REMOVAL {
            0 => return None,
            flags if flags & FILE_ENCRYPTED != 0 => {
                Error::unsupported("encrypted, which arcfs does not read")
            }
            FILE_DELTA => {
                Error::unsupported("a delta against an earlier pack, which arcfs does not read")
                    .hint("export the patch without delta encoding")
            }
            flags => Error::unsupported(format!("it has the unknown flags {flags:#x}")),
        };
        Some(error.at(self.disk_file.path()).about(&self.records[entry].path))
    }
}

fn check_pack_flags(flags: u32) -> Result<()> {
    ensure!(
        flags & PACK_ENCRYPTED == 0,
        unsupported,
        "a Godot pack whose directory is encrypted, which arcfs does not read"
    );
    ensure!(
        flags & PACK_SPARSE == 0,
        unsupported,
        "a sparse Godot pack, which holds only an index; give the folder that has its files"
    );
    ensure!(
        flags & !PACK_RELATIVE == 0,
        unsupported,
        "a Godot pack with the unknown flags {flags:#x}"
    );
    Ok(())
}

impl Reader for Pack {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    fn version(&self) -> u32 {
        self.dialect.version
    }

    fn disk_files(&self) -> &[DiskFile] {
        std::slice::from_ref(&self.disk_file)
    }

    fn len(&self) -> usize {
        self.records.len()
    }

    fn path(&self, entry: usize) -> Option<&[u8]> {
        Some(&self.records[entry].path)
    }

    fn is_whiteout(&self, entry: usize) -> bool {
        self.records[entry].flags == FILE_REMOVAL
    }

    fn undecodable(&self) -> Option<Error> {
        (0..self.len()).find_map(|entry| self.refusal(entry))
    }

    /// Every path in a pack is the one by which the game asks for the file.
    fn is_patch(&self) -> bool {
        true
    }

    fn span(&self, entry: usize) -> (u64, u64) {
        (self.records[entry].position, self.records[entry].size)
    }

    fn open(&self, entry: usize) -> Result<Payload> {
        if let Some(refusal) = self.refusal(entry) {
            return Err(refusal);
        }
        let record = &self.records[entry];
        let checksum = match u128::from_be_bytes(record.md5) {
            0 => None,
            expected => Some(Checksum::new(expected, || Box::new(Md5::new()))),
        };
        Ok(Payload::new(self.disk_file.clone(), record.position, record.size, checksum))
    }

    fn index_size(&self) -> u64 {
        self.index_size
    }
}

impl Digest for Md5 {
    fn update(&mut self, piece: &[u8]) {
        md5::Digest::update(self, piece);
    }

    fn value(&self) -> u128 {
        u128::from_be_bytes(self.clone().finalize().into())
    }
}
