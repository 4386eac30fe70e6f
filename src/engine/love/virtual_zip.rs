//! The zip that a LÖVE game gets in place of its own. Nothing in it is compressed, so it can be laid
//! out from names and sizes alone.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::containers::zip::program_before;
use crate::engine::repacked::{Entry, Layout};
use crate::engine::virtual_archive::{Content, Spacing, VirtualArchive};
use crate::error::Result;
use crate::format::{Payload, composed};
use crate::layer::{Archive, Context, File};

/// A field of 32 bits has this value if the true one is in a zip64 record.
const SEE_ZIP64: u64 = u32::MAX as u64;
const ZIP64_FIELD: u16 = 1;
/// This is the version that has zip64. LÖVE refuses an entry whose two headers state different versions, and
/// only the second header of an entry past 4 GiB has a zip64 field. So every header states this one.
const NEEDED_VERSION: u16 = 45;
const UTF8_FLAG: u16 = 1 << 11;
/// The first day that a zip can record.
const DATE: u16 = 0x21;

pub struct VirtualZip {
    archive: Arc<VirtualArchive>,
    /// All versions of the zip share these, so that each CRC is computed only once.
    members: Mutex<HashMap<MemberKey, Arc<Member>>>,
}

/// A member's path, and the version id of its file.
type MemberKey = (Vec<u8>, u64);

/// One file of the zip, or a folder if its path ends in `/`.
struct Member {
    path: Vec<u8>,
    file: File,
    crc: OnceLock<u32>,
}

impl VirtualZip {
    /// Whatever comes before the first entry of `own`, which is the program of a fused game, is kept.
    pub fn new(context: &Arc<Context>, path: &[u8], own: &Archive) -> Self {
        let program = program_before(&*own.reader);
        let archive = VirtualArchive::new(context, path, program, 0, Spacing::preferred(context));
        Self { archive, members: Mutex::default() }
    }

    fn member(&self, (mut path, file): Entry) -> Arc<Member> {
        // LÖVE takes `\` for `/` only in a zip from Windows, which the virtual one does not claim to be.
        for byte in path.iter_mut().filter(|byte| **byte == b'\\') {
            *byte = b'/';
        }
        let mut members = self.members.lock();
        let known = members.entry((path.clone(), file.version_id()));
        known.or_insert_with(|| Arc::new(Member { path, file, crc: OnceLock::new() })).clone()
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
            let (position, _) = self.archive.place(&member.path, content);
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

    fn has_folders(&self) -> bool {
        true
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
        let flags = if str::from_utf8(&self.path).is_ok() { UTF8_FLAG } else { 0 };
        let stored_method = 0;
        let time = 0;
        let size = self.file.rough_size().min(SEE_ZIP64) as u32;
        let lengths = [self.path.len(), zip64_field(large).len()];
        let mut fields = Vec::new();
        fields.extend(
            [NEEDED_VERSION, flags, stored_method, time, DATE].map(u16::to_le_bytes).as_flattened(),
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
        let mode: u16 = if self.path.ends_with(b"/") { 0o040755 } else { 0o100644 };
        // The record is made by version 4.5 on Unix.
        let mut record = b"PK\x01\x02\x2d\x03".to_vec();
        record.extend(self.common_fields(crc, &large));
        record.extend([0; 8]);
        record.extend(mode.to_le_bytes());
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
