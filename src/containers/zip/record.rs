//! What a record of a zip's index says about its entry.

use std::time::SystemTime;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use rawzip::ZipFileHeaderRecord;
use rawzip::time::ZipDateTimeKind;

use crate::format::encoding::Names;

/// The extra field that has a version, the CRC of the plain name, and the name in UTF-8.
const UNICODE_PATH: u16 = 0x7075;
/// In the attributes that DOS and Windows give a file.
const DIRECTORY: u32 = 0x10;

pub fn name(record: &ZipFileHeaderRecord, names: &mut Names) -> Vec<u8> {
    let stored = record.file_path().as_bytes();
    // A program that renames an entry may leave the field behind, which the CRC then shows.
    let unicode = record.extra_fields().find_map(|(id, field)| {
        let (crc, name) = field.strip_prefix(&[1])?.split_first_chunk()?;
        let is_current =
            id.as_u16() == UNICODE_PATH && u32::from_le_bytes(*crc) == crc32fast::hash(stored);
        str::from_utf8(name).ok().filter(|name| is_current && !name.is_empty())
    });
    match unicode {
        Some(name) => name.into(),
        None => names.decode(stored, record.flags().is_utf8()),
    }
}

pub fn is_folder(record: &ZipFileHeaderRecord, name: &[u8]) -> bool {
    let attributes = record.external_attributes();
    let is_marked = attributes & DIRECTORY != 0 || (attributes >> 16) & 0o170_000 == 0o040_000;
    let has_slash = name.last().is_some_and(|&byte| crate::path::is_separator(byte));
    (has_slash || is_marked) && record.uncompressed_size_hint() == 0
}

/// An old-style time names no zone, and is taken to be in `local`. The earliest day that it can hold
/// means that the writer has left the time out.
pub fn modified(record: &ZipFileHeaderRecord, local: &TimeZone) -> Option<SystemTime> {
    let time = record.last_modified();
    let zone = match time {
        ZipDateTimeKind::Utc(_) => &TimeZone::UTC,
        ZipDateTimeKind::Local(_) if (time.year(), time.month(), time.day()) <= (1980, 1, 1) => {
            return None;
        }
        ZipDateTimeKind::Local(_) => local,
    };
    let [month, day, hour, minute, second] =
        [time.month(), time.day(), time.hour(), time.minute(), time.second()]
            .map(|field| field as i8);
    let year = time.year().try_into().ok()?;
    let civil =
        DateTime::new(year, month, day, hour, minute, second, time.nanosecond() as i32).ok()?;
    zone.to_timestamp(civil).ok().map(SystemTime::from)
}
