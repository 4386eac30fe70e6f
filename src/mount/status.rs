//! How a server is asked about itself: through extended attributes of its own mount, so that the
//! kernel decides who may ask, and nothing is left on disk.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::getuid;
use serde_json::{Value, json};

use crate::path;
use crate::vfs::report::Report;
use crate::vfs::{Ino, ROOT, Vfs};

const LAYER: &str = "user.arcfs.layer";
const PID: &str = "user.arcfs.pid";
/// These two are JSON. A page number follows the name, since a value holds at most 64 KiB.
const STATUS: &str = "user.arcfs.status.";
const WHICH: &str = "user.arcfs.which.";
const PAGE_SIZE: usize = 60_000;

/// The server's side.
pub(super) fn attribute(
    vfs: &Vfs,
    ino: Ino,
    name: &[u8],
    asker: Option<u32>,
) -> Result<Vec<u8>, Errno> {
    let name = str::from_utf8(name).unwrap_or_default();
    let page = |prefix| name.strip_prefix(prefix).and_then(|number| number.parse().ok());
    let paged = |value: Value, page| {
        value.to_string().as_bytes().chunks(PAGE_SIZE).nth(page).unwrap_or_default().to_vec()
    };
    if name == LAYER {
        Ok(path::bytes(&vfs.serving_layer(ino).ok_or(Errno::ENODATA)?).into())
    } else if let Some(page) = page(WHICH) {
        let text = |layer: &PathBuf| path::text(path::bytes(layer));
        Ok(paged(vfs.providers(ino).ok_or(Errno::ENODATA)?.iter().map(text).collect(), page))
    } else if ino == ROOT && (name == PID || page(STATUS).is_some()) {
        if asker != Some(0) && asker != Some(getuid().as_raw()) {
            return Err(Errno::EACCES);
        }
        Ok(page(STATUS).map_or_else(
            || std::process::id().to_string().into(),
            |page| paged(json!(vfs.status()), page),
        ))
    } else if name.starts_with("user.") {
        Err(Errno::ENODATA)
    } else {
        // Told this of ACLs and SELinux labels, `ls -l` stops asking for each file.
        Err(Errno::EOPNOTSUPP)
    }
}

fn get(path: &Path, name: &str) -> io::Result<Vec<u8>> {
    let mut value = vec![0u8; PAGE_SIZE];
    let length = rustix::fs::getxattr(path, name, &mut value[..])?;
    value.truncate(length);
    Ok(value)
}

fn get_pages<T: serde::de::DeserializeOwned>(path: &Path, prefix: &str) -> io::Result<T> {
    let mut text = Vec::new();
    for page in 0.. {
        text.extend(get(path, &format!("{prefix}{page}"))?);
        if text.len() < (page + 1) * PAGE_SIZE {
            break;
        }
    }
    Ok(serde_json::from_slice(&text)?)
}

pub fn ask_pid(mount_point: &Path) -> io::Result<u32> {
    Ok(serde_json::from_slice(&get(mount_point, PID)?)?)
}

pub fn ask_status(mount_point: &Path) -> io::Result<Report> {
    get_pages(mount_point, STATUS)
}

/// The layer that serves a path in a mount, then the others that have it, from the top down.
pub fn ask_layers(path: &Path) -> io::Result<Vec<String>> {
    get_pages(path, WHICH)
}
