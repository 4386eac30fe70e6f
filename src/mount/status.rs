//! The protocol by which `status`, `which` and `revert` talk to a running server.
//!
//! A question is the reading of an extended attribute in the server's own mount. So the kernel
//! decides who may ask, and no socket or file is left on disk.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use lru::LruCache;
use nix::unistd::getuid;
use parking_lot::Mutex;
use rustix::io::Errno;
use serde_json::{Value, json};

use crate::linux::xattr;
use crate::path;
use crate::state::Reverted;
use crate::vfs::report::{Hidden, Received, Report};
use crate::vfs::write::Reports;
use crate::vfs::{Ino, ROOT, Vfs};

/// The prefix of every attribute that the server answers by itself.
pub(super) const PREFIX: &[u8] = b"user.arcfs.";
const LAYER: &str = "user.arcfs.layer";
const PID: &str = "user.arcfs.pid";
/// Setting this on a folder to `TOKEN/NAME` reverts the child NAME. `REVERTED` then has the result.
pub(super) const REVERT: &str = "user.arcfs.revert";
/// The values of the following attributes are JSON. A value can hold only 64 KiB, so a long answer
/// is read in pages, by appending `TOKEN.PAGE` to the name. All pages with one token come from the
/// same answer.
const STATUS: &str = "user.arcfs.status.";
const RECEIVED: &str = "user.arcfs.received.";
const WHICH: &str = "user.arcfs.which.";
const MERGED: &str = "user.arcfs.merged.";
const HIDDEN: &str = "user.arcfs.hidden.";
const REVERTED: &str = "user.arcfs.reverted.";
const PID_TIMEOUT: Duration = Duration::from_secs(2);
const STATUS_TIMEOUT: Duration = Duration::from_secs(20);
const PAGE_SIZE: usize = 60_000;
/// How many answers of several pages can be in the course of being read at once.
const MOST_ANSWERS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// The questions that both a read-only and a writable tree can answer.
pub(super) trait Questioned {
    fn status(&self) -> Report;
    fn received(&self) -> Option<Received>;
    fn providers(&self, ino: Ino) -> Option<Vec<PathBuf>>;
    fn merged_from(&self, ino: Ino) -> Option<Vec<PathBuf>>;
    fn serving_layer(&self, ino: Ino) -> Option<PathBuf>;
    fn hidden_in(&self, folder: Ino) -> Option<Vec<Hidden>>;
}

macro_rules! answers_by_its_own_methods {
    ($tree:ty) => {
        impl Questioned for $tree {
            fn status(&self) -> Report {
                self.status()
            }

            fn received(&self) -> Option<Received> {
                self.received()
            }

            fn providers(&self, ino: Ino) -> Option<Vec<PathBuf>> {
                self.providers(ino)
            }

            fn merged_from(&self, ino: Ino) -> Option<Vec<PathBuf>> {
                self.merged_from(ino)
            }

            fn serving_layer(&self, ino: Ino) -> Option<PathBuf> {
                self.serving_layer(ino)
            }

            fn hidden_in(&self, folder: Ino) -> Option<Vec<Hidden>> {
                self.hidden_in(folder)
            }
        }
    };
}

answers_by_its_own_methods!(Vfs);
answers_by_its_own_methods!(Reports);

/// The server's side of the protocol. It keeps each long answer, by its question, until the last
/// page has been read.
pub(super) struct Answerer(Mutex<LruCache<(Ino, String), Arc<str>>>);

impl Default for Answerer {
    fn default() -> Self {
        Self(Mutex::new(LruCache::new(MOST_ANSWERS)))
    }
}

impl Answerer {
    /// The value of an attribute. `None` if it is not one of the server's own.
    pub(super) fn answer(
        &self,
        tree: &dyn Questioned,
        ino: Ino,
        name: &[u8],
        asker: Option<u32>,
    ) -> Option<io::Result<Vec<u8>>> {
        if !name.starts_with(PREFIX) {
            return None;
        }
        let name = str::from_utf8(name).unwrap_or_default();
        let is_private = name == PID || name.starts_with(STATUS) || name.starts_with(RECEIVED);
        if is_private && ino == ROOT && !is_owner(asker) {
            return Some(Err(Errno::ACCESS.into()));
        }
        let text = |layer: &PathBuf| path::text(path::bytes(layer));
        let value = match name {
            _ if is_private && ino != ROOT => None,
            LAYER => tree.serving_layer(ino).map(|layer| path::bytes(&layer).into()),
            PID => Some(std::process::id().to_string().into()),
            _ if name.starts_with(STATUS) => self.page(ino, name, || Some(json!(tree.status()))),
            _ if name.starts_with(RECEIVED) => {
                self.page(ino, name, || Some(json!(tree.received()?)))
            }
            _ if name.starts_with(REVERTED) && is_owner(asker) => self.page(ino, name, || None),
            _ if name.starts_with(HIDDEN) => {
                self.page(ino, name, || Some(json!(tree.hidden_in(ino)?)))
            }
            _ if name.starts_with(MERGED) => {
                self.page(ino, name, || Some(tree.merged_from(ino)?.iter().map(text).collect()))
            }
            _ if name.starts_with(WHICH) => {
                self.page(ino, name, || Some(tree.providers(ino)?.iter().map(text).collect()))
            }
            _ => None,
        };
        Some(value.ok_or(Errno::NODATA.into()))
    }

    /// The server's side of [`ask_to_revert`].
    pub(super) fn revert(
        &self,
        tree: &Reports,
        folder: Ino,
        value: &[u8],
        asker: Option<u32>,
    ) -> io::Result<()> {
        if !is_owner(asker) {
            return Err(Errno::ACCESS.into());
        }
        let (token, name) = path::split(value);
        if name == b"." || !path::is_safe(name) {
            return Err(Errno::INVAL.into());
        }
        let reverted = json!(tree.revert(folder, name)?).to_string();
        self.0.lock().put((folder, format!("{REVERTED}{}", path::text(token))), reverted.into());
        Ok(())
    }

    fn page(
        &self,
        ino: Ino,
        name: &str,
        answer: impl FnOnce() -> Option<Value>,
    ) -> Option<Vec<u8>> {
        let (question, number) = name.rsplit_once('.')?;
        let number: usize = number.parse().ok()?;
        let key = (ino, question.to_owned());
        let kept = self.0.lock().pop(&key);
        let whole: Arc<str> = match kept {
            Some(kept) => kept,
            None if number == 0 => answer()?.to_string().into(),
            None => return None,
        };
        let page = whole.as_bytes().chunks(PAGE_SIZE).nth(number).unwrap_or_default().to_vec();
        if page.len() == PAGE_SIZE {
            self.0.lock().put(key, whole);
        }
        Some(page)
    }
}

fn is_owner(asker: Option<u32>) -> bool {
    asker == Some(0) || asker == Some(getuid().as_raw())
}

/// Whether a path lies in an arcfs mount.
pub fn is_in_mount(path: &Path) -> io::Result<bool> {
    match get(path, LAYER) {
        Ok(_) => Ok(true),
        Err(error)
            if matches!(Errno::from_io_error(&error), Some(Errno::NODATA | Errno::OPNOTSUPP)) =>
        {
            Ok(false)
        }
        Err(error) => Err(error),
    }
}

/// Asks the server to revert the child `name` of a folder in its mount. An empty name stands for the
/// whole folder.
pub fn ask_to_revert(folder: &Path, name: &[u8]) -> io::Result<Reverted> {
    let token = new_token();
    // The revert may remove the folder, so the result is asked for through a descriptor.
    let open_folder = std::fs::File::open(folder)?;
    let folder = crate::disk::unnamed::proc_path(&open_folder);
    rustix::fs::setxattr(
        &folder,
        REVERT,
        &path::join(token.as_bytes(), name),
        rustix::fs::XattrFlags::empty(),
    )?;
    get_pages_with(REVERTED, &token, |name| get(&folder, name))
}

fn get(path: &Path, name: &str) -> io::Result<Vec<u8>> {
    let mut value = vec![0u8; PAGE_SIZE];
    let length = rustix::fs::getxattr(path, name, &mut value[..])?;
    value.truncate(length);
    Ok(value)
}

fn new_token() -> String {
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    format!("{}-{}", std::process::id(), time.as_nanos())
}

fn get_pages<T: serde::de::DeserializeOwned>(path: &Path, prefix: &str) -> io::Result<T> {
    get_pages_with(prefix, &new_token(), |name| get(path, name))
}

fn get_pages_with<T: serde::de::DeserializeOwned>(
    prefix: &str,
    token: &str,
    get: impl Fn(&str) -> io::Result<Vec<u8>>,
) -> io::Result<T> {
    let mut text = Vec::new();
    for page in 0.. {
        text.extend(get(&format!("{prefix}{token}.{page}"))?);
        if text.len() < (page + 1) * PAGE_SIZE {
            break;
        }
    }
    Ok(serde_json::from_slice(&text)?)
}

/// Fails with `TimedOut` if the server does not answer.
pub fn ask_pid(mount_point: &Path) -> io::Result<u32> {
    Ok(serde_json::from_slice(&xattr::get_within(mount_point, PID, PID_TIMEOUT)?)?)
}

/// Fails with `TimedOut` if the server does not answer.
pub fn ask_status(mount_point: &Path) -> io::Result<Report> {
    get_pages_with(STATUS, &new_token(), |name| {
        xattr::get_within(mount_point, name, STATUS_TIMEOUT)
    })
}

pub fn ask_received(mount_point: &Path) -> io::Result<Received> {
    get_pages(mount_point, RECEIVED)
}

/// The layer that serves a path in a mount, then the others that have it, from the top down.
pub fn ask_layers(path: &Path) -> io::Result<Vec<String>> {
    get_pages(path, WHICH)
}

/// The layers whose changes are in the file at `path`. It fails if that is not merged.
pub fn ask_merged(path: &Path) -> io::Result<Vec<String>> {
    get_pages(path, MERGED)
}

/// The whiteout that hides a missing path in a mount, or a folder above it.
pub fn ask_whiteout(path: &Path) -> Option<Hidden> {
    let absolute = std::path::absolute(path).ok()?;
    let missing = absolute.ancestors().take_while(|above| !above.exists()).last()?;
    let name = missing.file_name()?;
    let all: Vec<Hidden> = get_pages(missing.parent()?, HIDDEN).ok()?;
    let name = path::text(path::bytes(name));
    let named = |case: path::Case| {
        all.iter().position(|hidden| case.same(hidden.path.as_bytes(), name.as_bytes()))
    };
    let position = named(path::Case::Sensitive).or_else(|| named(path::Case::Insensitive))?;
    let found = all.into_iter().nth(position)?;
    Some(Hidden { path: path::text(path::bytes(path)), ..found })
}
