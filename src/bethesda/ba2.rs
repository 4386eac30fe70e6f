//! The general BA2 of Fallout 4 (versions 1, 7 and 8) and of Starfield (2 and 3).

use std::sync::Arc;

use super::reader::{Data, Index, Method, of_bethesda};
use crate::disk::disk_file::DiskFile;
use crate::error::{Result, ensure};
use crate::format::fields::{self, Fields};
use crate::format::{Format, OpenOptions, Reader};

const RECORD_SIZE: u64 = 36;
const END_OF_RECORD: u32 = 0xBAAD_F00D;
/// In version 3, this value of the header's last field stands for LZ4.
const LZ4: u32 = 3;

pub static FORMAT: Format = of_bethesda(Format::general("ba2", b"BTDX", open));

fn open(disk_file: DiskFile, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let disk_file = Arc::new(disk_file);
    let mut fields = Fields::at(&disk_file, 4);
    let version = fields.u32()?;
    ensure!(
        matches!(version, 1..=3 | 7 | 8),
        unsupported,
        "a BA2 of version {version}; this arcfs reads versions 1, 2, 3, 7 and 8"
    );
    ensure!(
        &fields.array()? == b"GNRL",
        unsupported,
        "a BA2 of textures, which are stored without their headers; arcfs reads only general BA2s"
    );
    let count = fields.u32()?;
    let names_start = fields.u64()?;
    let has_names = names_start != 0 || count == 0;
    ensure!(has_names, unsupported, "a BA2 that stores no names, which arcfs does not read");
    if matches!(version, 2 | 3) {
        fields.skip(8)?;
    }
    let uses_lz4 = version == 3 && fields.u32()? == LZ4;
    let method = if uses_lz4 { Method::Lz4Block } else { Method::Zlib };
    fields::check_count(&disk_file, fields.position(), count, RECORD_SIZE)?;

    let mut names = Fields::at(&disk_file, names_start);
    let mut index = Index::new(&disk_file, options)?;
    for number in 1..=count {
        let _hashes_and_counts: [u8; 16] = fields.array()?;
        let position = fields.u64()?;
        let stored_size = fields.u32()?.into();
        let size = fields.u32()?.into();
        ensure!(
            fields.u32()? == END_OF_RECORD,
            corrupt,
            "a damaged BA2: record {number} has no end mark"
        );
        let data = match stored_size {
            0 => Data::plain(position, size),
            _ => Data { position, stored_size, size, method },
        };
        let length = names.u16()?;
        index.add(&names.name(length.into())?, data)?;
    }
    Ok(index.into_reader(&FORMAT, version, fields.position() + (names.position() - names_start)))
}
