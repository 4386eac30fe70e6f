//! How a server is asked about itself: through extended attributes of its own mount, so that the
//! kernel decides who may ask, and nothing is left on disk.

use std::ffi::CString;
use std::fmt::Debug;
use std::io;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::getuid;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inodes::{Ino, ROOT};
use super::reload::ReloadState;
use super::service::{Answer, Service};
use crate::layer::Layer;
use crate::path;

const LAYER: &str = "user.arcfs.layer";
const PID: &str = "user.arcfs.pid";
/// These two are JSON. A page number follows the name, since a value holds at most 64 KiB.
const STATUS: &str = "user.arcfs.status.";
const WHICH: &str = "user.arcfs.which.";
const PAGE_SIZE: usize = 60_000;
const MOST_DAMAGED_LISTED: usize = 1000;

/// The server's side.
pub(super) fn attribute(
    service: &Service,
    ino: Ino,
    name: &[u8],
    asker: Option<u32>,
) -> Answer<Vec<u8>> {
    let name = str::from_utf8(name).unwrap_or_default();
    let page = |prefix| name.strip_prefix(prefix).and_then(|number| number.parse().ok());
    let paged = |value: Value, page| {
        value.to_string().as_bytes().chunks(PAGE_SIZE).nth(page).unwrap_or_default().to_vec()
    };
    let providers = || {
        let path = service.path(ino).ok_or(Errno::ENODATA)?;
        Ok(service.live.state().stack.providers(&path))
    };

    if name == LAYER {
        let layer = match service.file(ino) {
            Some(file) => file.layer(),
            None => *providers()?.first().ok_or(Errno::ENODATA)?,
        };
        Ok(path::bytes(&service.layer_paths[&layer]).into())
    } else if let Some(page) = page(WHICH) {
        let layers = providers()?
            .into_iter()
            .map(|layer| path::text(path::bytes(&service.layer_paths[&layer])));
        Ok(paged(layers.collect(), page))
    } else if ino == ROOT && (name == PID || page(STATUS).is_some()) {
        if asker != Some(0) && asker != Some(getuid().as_raw()) {
            return Err(Errno::EACCES);
        }
        Ok(page(STATUS).map_or_else(
            || std::process::id().to_string().into(),
            |page| paged(json!(report(service)), page),
        ))
    } else if name.starts_with("user.") {
        Err(Errno::ENODATA)
    } else {
        // Told this of ACLs and SELinux labels, `ls -l` stops asking for each file.
        Err(Errno::EOPNOTSUPP)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub pid: u32,
    pub case: String,
    pub cache: String,
    pub verify: String,
    pub files: u64,
    pub reloads: u64,
    /// From the bottom up.
    pub layers: Vec<LayerReport>,
    pub damaged_count: usize,
    pub damaged: Vec<Damage>,
}

#[derive(Serialize, Deserialize)]
pub struct LayerReport {
    pub path: String,
    pub format: String,
    pub reloads: u64,
    /// Why what is on disk is not what is served.
    pub trouble: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Damage {
    pub path: String,
    pub error: String,
}

fn report(service: &Service) -> Report {
    let state = service.live.state();
    let stack = &state.stack;
    let describe = |(layer, reload): (&Layer, &Option<ReloadState>)| {
        let trouble = reload.as_ref().and_then(|reload| reload.trouble.as_deref());
        LayerReport {
            path: path::text(path::bytes(layer.path())),
            format: layer.kind().into(),
            reloads: reload.as_ref().map_or(0, |reload| reload.reloads),
            trouble: trouble.or(layer.loose().and_then(|layer| layer.trouble())).map(Into::into),
        }
    };
    let layers: Vec<_> = stack.layers().iter().zip(&state.reloads).map(describe).collect();

    // Damage to a version that has been replaced is of no more interest.
    let mut damaged = service.damaged.lock();
    damaged.retain(|serial, (path, _)| {
        stack.find_file(path).is_some_and(|file| file.serial() == *serial)
    });
    let listed = damaged.values().take(MOST_DAMAGED_LISTED);
    let word = |choice: &dyn Debug| format!("{choice:?}").to_lowercase();
    Report {
        pid: std::process::id(),
        case: word(&service.case),
        cache: word(&service.settings.cache),
        verify: word(&service.settings.verify),
        files: stack.root().totals.files,
        reloads: layers.iter().map(|layer| layer.reloads).sum(),
        layers,
        damaged_count: damaged.len(),
        damaged: listed
            .map(|(path, error)| Damage { path: path::text(path), error: error.clone() })
            .collect(),
    }
}

fn get(path: &Path, name: &str) -> io::Result<Vec<u8>> {
    let (path, name) = (CString::new(path::bytes(path))?, CString::new(name)?);
    let mut value = vec![0u8; PAGE_SIZE];
    // SAFETY: both strings end in NUL, and `value` is as long as stated.
    let length = unsafe {
        nix::libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len())
    };
    value.truncate(Errno::result(length)? as usize);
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
