//! The archives that mods are downloaded in. They belong to no engine, and each stands for a folder.

pub mod encoding;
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

/// The format of a file that starts with no format's magic: a tar, or an archive behind a program.
pub fn recognise(source: &Source) -> Option<&'static Format> {
    if tar::is_one(source) {
        return Some(&tar::FORMAT);
    }
    if zip::ends_the_file(source) {
        return Some(&zip::FORMAT);
    }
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
