//! How a server is asked about itself: through extended attributes of its own mount, so that the
//! kernel decides who may ask, and nothing is left on disk.

use std::io;
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::unistd::getuid;
use serde_json::{Value, json};

use crate::path;
use crate::vfs::report::{Hidden, Report};
use crate::vfs::{Ino, ROOT, Vfs};

const LAYER: &str = "user.arcfs.layer";
const PID: &str = "user.arcfs.pid";
/// These are JSON. A page number follows the name, since a value holds at most 64 KiB.
const STATUS: &str = "user.arcfs.status.";
const WHICH: &str = "user.arcfs.which.";
const HIDDEN: &str = "user.arcfs.hidden.";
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
    } else if let Some(page) = page(HIDDEN) {
        Ok(paged(json!(vfs.hidden_in(ino).ok_or(Errno::ENODATA)?), page))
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

/// The whiteout that hides a missing path in a mount, or a folder above it.
pub fn ask_whiteout(path: &Path) -> Option<Hidden> {
    let absolute = std::path::absolute(path).ok()?;
    let missing = absolute.ancestors().take_while(|it| !it.exists()).last()?;
    let (name, all): (_, Vec<Hidden>) =
        (missing.file_name()?, get_pages(missing.parent()?, HIDDEN).ok()?);
    let name = path::text(path::bytes(name));
    // Where case matters, a marker that says otherwise is missing.
    let ignores_case = missing.with_file_name(".ciopfs").exists();
    let case = if ignores_case { path::Case::Insensitive } else { path::Case::Sensitive };
    let found = all.into_iter().find(|it| case.same(it.path.as_bytes(), name.as_bytes()))?;
    Some(Hidden { path: path::text(path::bytes(path)), ..found })
}
