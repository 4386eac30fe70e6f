//! Morrowind's BSA: a table of sizes and offsets, a table of names, and the plain data.

use std::sync::Arc;

use super::reader::{Data, Index, of_bethesda};
use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::error::Result;
use crate::format::fields::{self, Fields};
use crate::format::{Format, OpenOptions, Reader};
use crate::path;

const VERSION: u32 = 0x100;
const HEADER_SIZE: u64 = 12;
/// A size, an offset, and the position of a name.
const RECORD_SIZE: u64 = 12;
const HASH_SIZE: u64 = 8;

/// It has no magic, since every TrueType font starts with the same four bytes.
pub static FORMAT: Format =
    of_bethesda(Format { is_found_in: is_one, ..Format::general("bsa", b"", open) });

fn is_one(disk_file: &DiskFile) -> bool {
    let head = disk_file.head(HEADER_SIZE as usize).unwrap_or_default();
    let mut header = Fields::of(&head);
    let (Ok(VERSION), Ok(tables_size), Ok(count)) = (header.u32(), header.u32(), header.u32())
    else {
        return false;
    };
    let tables_size = u64::from(tables_size);
    let count = u64::from(count);
    let fits = count != 0
        && count * RECORD_SIZE < tables_size
        && disk_file.holds(HEADER_SIZE, tables_size);
    fits || path::has_extension(path::bytes(disk_file.path()), "bsa")
}

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let disk_file = Arc::new(disk_file);
    let mut records = Fields::at(&disk_file, 4);
    let tables_size = u64::from(records.u32()?);
    let count = records.u32()?;
    fields::check_count(&disk_file, HEADER_SIZE, count, RECORD_SIZE + HASH_SIZE)?;
    let data_start = HEADER_SIZE + tables_size + u64::from(count) * HASH_SIZE;
    let names_start = HEADER_SIZE + u64::from(count) * RECORD_SIZE;

    let mut name_offsets = Fields::at(&disk_file, HEADER_SIZE + u64::from(count) * 8);
    let mut names = Fields::at(&disk_file, names_start);
    let mut index = Index::new(&disk_file, options)?;
    for _ in 0..count {
        let size = records.u32()?.into();
        let position = data_start + u64::from(records.u32()?);
        // The names usually follow one another, and then need no seek.
        let name_position = names_start + u64::from(name_offsets.u32()?);
        if names.position() != name_position {
            names = Fields::at(&disk_file, name_position);
        }
        index.add(&names.name_with_nul()?, Data::plain(position, size))?;
    }
    Ok(index.into_reader(&FORMAT, VERSION, data_start))
}
