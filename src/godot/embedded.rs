//! Finds a pack inside an ELF or PE program, in the ways that the engine does.

use super::layout::{FOOTER_SIZE, MAGIC};
use crate::disk::disk_file::{DiskFile, ReadAt};

/// The name of the section, with the NUL that ends it.
const SECTION_NAME: [u8; 4] = *b"pck\0";
/// No linker makes a game with more sections.
const MOST_SECTIONS: u64 = 256;

/// The position at which the file's pack starts, if it has one.
pub fn find_start(disk_file: &DiskFile) -> Option<u64> {
    let has_magic = |position: &u64| bytes::<4>(disk_file, *position).is_some_and(|at| at == MAGIC);
    let section = match &bytes(disk_file, 0)? {
        start if start == MAGIC => return Some(0),
        b"\x7fELF" => elf_section(disk_file),
        [b'M', b'Z', _, _] => pe_section(disk_file),
        _ => None,
    };
    // The exporter pads the program with up to seven zeros, which count as part of the section.
    let in_section = section.and_then(|start| (start..start.saturating_add(8)).find(has_magic));
    let by_footer = from_footer(disk_file).filter(has_magic);
    // The two differ if a second pack was appended. Godot 3 then takes that, and Godot 4 does not.
    match in_section {
        Some(start) if number::<4>(disk_file, start + 4)? >= 2 => in_section,
        _ => by_footer.or(in_section),
    }
}

fn from_footer(disk_file: &DiskFile) -> Option<u64> {
    let footer = disk_file.size().checked_sub(FOOTER_SIZE)?;
    if bytes::<4>(disk_file, footer + 8)? != MAGIC {
        return None;
    }
    footer.checked_sub(number::<8>(disk_file, footer)?)
}

fn elf_section(disk_file: &DiskFile) -> Option<u64> {
    let is_64_bit = bytes(disk_file, 4)? == [2];
    let address = |position| {
        if is_64_bit { number::<8>(disk_file, position) } else { number::<4>(disk_file, position) }
    };
    let [table_field, sizes_field, offset_field] =
        if is_64_bit { [40, 58, 24] } else { [32, 46, 16] };
    let table = address(table_field).filter(|table| *table < disk_file.size())?;
    let record_size = number::<2>(disk_file, sizes_field)?;
    let count = number::<2>(disk_file, sizes_field + 2)?;
    let names_section = number::<2>(disk_file, sizes_field + 4)?;
    let names = address(table + names_section * record_size + offset_field)?;
    for section in 0..count.min(MOST_SECTIONS) {
        let record = table + section * record_size;
        let name = names.checked_add(number::<4>(disk_file, record)?)?;
        if bytes(disk_file, name) == Some(SECTION_NAME) {
            return address(record + offset_field);
        }
    }
    None
}

fn pe_section(disk_file: &DiskFile) -> Option<u64> {
    const RECORD_SIZE: u64 = 40;
    let header = number::<4>(disk_file, 60)?;
    if &bytes(disk_file, header)? != b"PE\0\0" {
        return None;
    }
    let count = number::<2>(disk_file, header + 6)?;
    let table = header + 24 + number::<2>(disk_file, header + 20)?;
    for section in 0..count.min(MOST_SECTIONS) {
        let record = table + section * RECORD_SIZE;
        if bytes(disk_file, record)? == SECTION_NAME {
            return number::<4>(disk_file, record + 20);
        }
    }
    None
}

fn bytes<const N: usize>(disk_file: &DiskFile, position: u64) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    let is_read =
        disk_file.holds(position, N as u64) && disk_file.read_at(position, &mut bytes).is_ok();
    is_read.then_some(bytes)
}

/// A little-endian number of `N` bytes.
fn number<const N: usize>(disk_file: &DiskFile, position: u64) -> Option<u64> {
    let mut wide = [0; 8];
    wide[..N].copy_from_slice(&bytes::<N>(disk_file, position)?);
    Some(u64::from_le_bytes(wide))
}
