//! The archives that mods are downloaded in. They belong to no engine, and each stands for a folder.

mod links;
mod piped;
pub mod rar;
pub mod sevenz;
mod sevenz_index;
pub mod tar;
pub mod zip;
mod zstd;

use crate::disk::source::{ReadAt, Source};
use crate::format::Format;
use crate::path;

/// The format of an archive that lies somewhere behind a program, as in a self-extractor.
pub fn find_behind_program(source: &Source) -> Option<&'static Format> {
    // Any other file that has an archive somewhere in it merely holds that.
    let head = source.head(4).ok()?;
    let is_program = head.starts_with(b"MZ") || head.starts_with(b"#!") || head == b"\x7fELF";
    let name = path::bytes(source.path());
    if !is_program && !path::has_extension(name, "zip") && !path::has_extension(name, "exe") {
        None
    } else if sevenz_index::find_start(source).is_some() {
        Some(&sevenz::FORMAT)
    } else if rar::is_self_extracting(source) {
        Some(&rar::FORMAT)
    } else {
        zip::has_index(source).then_some(&zip::FORMAT)
    }
}
