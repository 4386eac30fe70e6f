//! The zip that a LÖVE game gets in place of its own. Nothing in it is compressed, so it can be laid
//! out from names and sizes alone.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::containers::zip::program_before;
use crate::engine::repacked::{Entry, Layout};
use crate::engine::virtual_archive::{Content, VirtualArchive};
use crate::error::Result;
use crate::format::{Payload, composed};
use crate::layer::{Archive, File};

/// A field of 32 bits has this value if the true one is in a zip64 record.
const SEE_ZIP64: u64 = u32::MAX as u64;
const ZIP64_FIELD: u16 = 1;
const UTF8_FLAG: u16 = 1 << 11;
/// The first day that a zip can record.
const DATE: u16 = 0x21;

pub struct VirtualZip {
    archive: Arc<VirtualArchive>,
    /// By the serial of their files. All versions share them, so that each CRC is computed only once.
    members: Mutex<HashMap<u64, Arc<Member>>>,
}

/// One file of the zip.
struct Member {
    path: Vec<u8>,
    file: File,
    crc: OnceLock<u32>,
}

impl VirtualZip {
    /// Whatever comes before the first entry of `own`, which is the program of a fused game, is kept.
    pub fn new(path: &[u8], own: &Archive) -> Self {
        let program = program_before(&*own.reader);
        Self { archive: VirtualArchive::new(path, program, 0), members: Mutex::default() }
    }

    fn member(&self, (path, file): Entry) -> Arc<Member> {
        let mut members = self.members.lock();
        match members.get(&file.serial()) {
            Some(known) if known.path == path => known.clone(),
            _ => {
                let member = Arc::new(Member { path, file, crc: OnceLock::new() });
                members.insert(member.file.serial(), member.clone());
                member
            }
        }
    }
}

impl Layout for VirtualZip {
    fn lay_out(&self, entries: Vec<Entry>) -> Result<Payload> {
        let mut placed = Vec::new();
        let mut directory_size = 0;
        for entry in entries {
            let member = self.member(entry);
            let header_size = member.local_header(0).len() as u64;
            let shared = member.clone();
            let header =
                composed::deferred(header_size, move || Ok(shared.local_header(shared.crc())));
            let content = Content::Member(member.path.clone(), header, member.file.clone());
            let (position, _) = self.archive.place(content);
            directory_size += member.directory_record(position, 0).len() as u64;
            placed.push((member, position));
        }
        let body = self.archive.version(|_| Vec::new());
        let end = end_records(placed.len() as u64, body.size(), directory_size);
        let tail = composed::deferred(directory_size + end.len() as u64, move || {
            let mut tail = Vec::new();
            for (member, position) in &placed {
                tail.extend(member.directory_record(*position, member.crc()));
            }
            tail.extend(&end);
            Ok(tail)
        });
        Ok(composed::joined(body, tail))
    }

    fn is_read_from_disk(&self, _: &[u8]) -> bool {
        false
    }
}

impl Member {
    /// A file that cannot be read gets 0, so that it fails only when the game asks for it.
    fn crc(&self) -> u32 {
        if let File::Packed(archive, entry) = &self.file
            && let Some(known) = archive.crc32(*entry as usize)
        {
            return known;
        }
        *self.crc.get_or_init(|| {
            let mut hasher = crc32fast::Hasher::new();
            let hashed = self.file.open().and_then(|payload| {
                payload.stream(|piece| {
                    hasher.update(piece);
                    Ok(())
                })
            });
            if hashed.is_ok() { hasher.finalize() } else { 0 }
        })
    }

    /// The fields that both of an entry's headers have. `large` are the values of its zip64 field.
    fn common_fields(&self, crc: u32, large: &[u64]) -> Vec<u8> {
        let needed_version = if large.is_empty() { 10 } else { 45 };
        let stored_method = 0;
        let time = 0;
        let size = self.file.rough_size().min(SEE_ZIP64) as u32;
        let lengths = [self.path.len(), zip64_field(large).len()];
        let mut fields = Vec::new();
        fields.extend(
            [needed_version, UTF8_FLAG, stored_method, time, DATE]
                .map(u16::to_le_bytes)
                .as_flattened(),
        );
        fields.extend([crc, size, size].map(u32::to_le_bytes).as_flattened());
        fields.extend(lengths.map(|length| (length as u16).to_le_bytes()).as_flattened());
        fields
    }

    fn large_sizes(&self) -> Vec<u64> {
        let size = self.file.rough_size();
        if size >= SEE_ZIP64 { vec![size, size] } else { Vec::new() }
    }

    fn local_header(&self, crc: u32) -> Vec<u8> {
        let large = self.large_sizes();
        [b"PK\x03\x04", &self.common_fields(crc, &large)[..], &self.path, &zip64_field(&large)]
            .concat()
    }

    fn directory_record(&self, position: u64, crc: u32) -> Vec<u8> {
        let mut large = self.large_sizes();
        if position >= SEE_ZIP64 {
            large.push(position);
        }
        // It is made by version 4.5 on Unix, and its mode is that of a regular file.
        let mut record = b"PK\x01\x02\x2d\x03".to_vec();
        record.extend(self.common_fields(crc, &large));
        record.extend([0; 8]);
        record.extend(0o100644u16.to_le_bytes());
        record.extend((position.min(SEE_ZIP64) as u32).to_le_bytes());
        record.extend(&self.path);
        record.extend(zip64_field(&large));
        record
    }
}

fn zip64_field(values: &[u64]) -> Vec<u8> {
    let mut field = Vec::new();
    if !values.is_empty() {
        field.extend(ZIP64_FIELD.to_le_bytes());
        field.extend((8 * values.len() as u16).to_le_bytes());
        field.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    field
}

/// What follows a directory of `count` records and `size` bytes that starts at `position`.
fn end_records(count: u64, position: u64, size: u64) -> Vec<u8> {
    let mut end = Vec::new();
    if count >= u16::MAX.into() || position + size >= SEE_ZIP64 {
        let remaining_size = 44u64;
        end.extend(b"PK\x06\x06");
        end.extend(remaining_size.to_le_bytes());
        end.extend(b"\x2d\x03\x2d\0\0\0\0\0\0\0\0\0");
        end.extend([count, count, size, position].map(u64::to_le_bytes).as_flattened());

        let disk_count = 1u32;
        end.extend(b"PK\x06\x07\0\0\0\0");
        end.extend((position + size).to_le_bytes());
        end.extend(disk_count.to_le_bytes());
    }
    let count = count.min(u16::MAX.into()) as u16;
    end.extend(b"PK\x05\x06\0\0\0\0");
    end.extend([count, count].map(u16::to_le_bytes).as_flattened());
    end.extend(
        [size, position].map(|value| (value.min(SEE_ZIP64) as u32).to_le_bytes()).as_flattened(),
    );
    end.extend([0, 0]);
    end
}
