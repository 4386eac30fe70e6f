//! The archives that mods are downloaded in. They belong to no engine, and each stands for a folder.

mod links;
mod piped;
pub mod rar;
pub mod sevenz;
mod sevenz_index;
pub mod tar;
pub mod zip;
mod zstd;

use crate::disk::disk_file::{DiskFile, ReadAt};
use crate::format::Format;
use crate::path;

/// The format of an archive that lies somewhere behind a program, as in a self-extractor.
pub fn find_behind_program(disk_file: &DiskFile) -> Option<&'static Format> {
    // Any other file that has an archive somewhere in it merely holds that.
    let head = disk_file.head(4).ok()?;
    let is_program = head.starts_with(b"MZ") || head.starts_with(b"#!") || head == b"\x7fELF";
    let name = path::bytes(disk_file.path());
    if !is_program && !path::has_extension(name, "zip") && !path::has_extension(name, "exe") {
        None
    } else if sevenz_index::find_start(disk_file).is_some() {
        Some(&sevenz::FORMAT)
    } else if rar::is_self_extracting(disk_file) {
        Some(&rar::FORMAT)
    } else {
        zip::has_index(disk_file).then_some(&zip::FORMAT)
    }
}
