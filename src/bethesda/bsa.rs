//! The BSA of Oblivion (103), of Fallout 3 and Skyrim (104), and of Skyrim Special Edition (105).

use std::sync::Arc;

use super::reader::{Data, Index, Method, of_bethesda};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::{Result, ensure};
use crate::format::fields::{self, Fields};
use crate::format::{Format, OpenOptions, Reader};
use crate::path;

const HEADER_SIZE: u64 = 36;
const SMALLEST_RECORD: u64 = 16;
const HAS_NAMES: u32 = 0x3;
const IS_COMPRESSED: u32 = 0x4;
const IS_FOR_XBOX: u32 = 0x40;
/// These two have another meaning in version 103.
const HAS_PATHS_IN_DATA: u32 = 0x100;
const USES_XMEM: u32 = 0x200;
/// A size has this bit if the entry is an exception to `IS_COMPRESSED`.
const OTHER_METHOD: u32 = 1 << 30;

pub static FORMAT: Format = of_bethesda(Format::general("bsa", b"BSA\0", open));

/// What the header says about all entries.
struct Header {
    version: u32,
    flags: u32,
}

/// One file's record, before its name is known.
struct Record {
    folder: usize,
    size_field: u32,
    position: u64,
}

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let disk_file = Arc::new(disk_file);
    let mut fields = Fields::at(&disk_file, 4);
    let version = fields.u32()?;
    ensure!(
        (103..=105).contains(&version),
        unsupported,
        "a BSA of version {version}; this arcfs reads Morrowind's, and versions 103 to 105"
    );
    let _header_size = fields.u32()?;
    let mut flags = fields.u32()?;
    if version == 103 {
        flags &= !(HAS_PATHS_IN_DATA | USES_XMEM);
    }
    let is_for_xbox = flags & (IS_FOR_XBOX | USES_XMEM) != 0;
    ensure!(!is_for_xbox, unsupported, "a BSA for the Xbox, which arcfs does not read");
    let has_names = flags & HAS_NAMES == HAS_NAMES;
    ensure!(has_names, unsupported, "a BSA that stores no names, which arcfs does not read");
    let folder_count = fields.u32()?;
    let file_count = fields.u32()?;
    fields.skip(12)?;
    fields::check_count(&disk_file, HEADER_SIZE, folder_count, SMALLEST_RECORD)?;
    fields::check_count(&disk_file, HEADER_SIZE, file_count, SMALLEST_RECORD)?;

    let mut counts = Vec::new();
    for _ in 0..folder_count {
        let _hash = fields.u64()?;
        counts.push(u64::from(fields.u32()?));
        fields.skip(if version == 105 { 12 } else { 4 })?;
    }
    let is_consistent = counts.iter().sum::<u64>() == u64::from(file_count);
    ensure!(is_consistent, corrupt, "a damaged BSA: its folders have not as many files as it says");

    let mut folders = Vec::new();
    let mut records = Vec::new();
    for (folder, count) in counts.into_iter().enumerate() {
        let length = fields.u8()?;
        let mut name = fields.name(length.into())?;
        name.pop_if(|last| *last == 0);
        folders.push(name);
        for _ in 0..count {
            let _hash = fields.u64()?;
            records.push(Record {
                folder,
                size_field: fields.u32()?,
                position: fields.u32()?.into(),
            });
        }
    }

    let header = Header { version, flags };
    let mut index = Index::new(&disk_file, options)?;
    for record in records {
        let path = path::join(&folders[record.folder], &fields.name_with_nul()?);
        let data =
            header.locate_data(&disk_file, &path, &record).map_err(|error| error.about(&path))?;
        index.add(&path, data)?;
    }
    Ok(index.into_reader(&FORMAT, version, fields.position()))
}

impl Header {
    /// Looks past what precedes an entry's data: perhaps its path again, and if it is compressed, its
    /// real size.
    fn locate_data(&self, disk_file: &DiskFile, path: &[u8], record: &Record) -> Result<Data> {
        let stored_size = u64::from(record.size_field & (OTHER_METHOD - 1));
        let is_compressed =
            (self.flags & IS_COMPRESSED != 0) != (record.size_field & OTHER_METHOD != 0);
        let has_path = self.flags & HAS_PATHS_IN_DATA != 0;
        if stored_size == 0 || !(is_compressed || has_path) {
            return Ok(Data::plain(record.position, stored_size));
        }
        fields::ensure_within(disk_file, path, record.position, stored_size)?;
        let mut head = vec![0; stored_size.min(1 + 255 + 4) as usize];
        disk_file.read_at(record.position, &mut head)?;

        let path_size = if has_path { 1 + u64::from(head[0]) } else { 0 };
        let skipped = path_size + if is_compressed { 4 } else { 0 };
        ensure!(skipped <= stored_size, corrupt, "damaged: it is too short for its own header");
        let mut data = Data::plain(record.position + skipped, stored_size - skipped);
        if is_compressed {
            data.size = Fields::of(&head[path_size as usize..]).u32()?.into();
            data.method = if self.version == 105 { Method::Lz4Frame } else { Method::Zlib };
        }
        Ok(data)
    }
}
