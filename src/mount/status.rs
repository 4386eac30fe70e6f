//! How a server is asked about itself: through extended attributes of its own mount, so that the
//! kernel decides who may ask, and nothing is left on disk.

use std::io;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use lru::LruCache;
use nix::unistd::getuid;
use parking_lot::Mutex;
use rustix::io::Errno;
use serde_json::{Value, json};

use crate::path;
use crate::vfs::report::{Hidden, Received, Report};
use crate::vfs::write::{Unrevertable, WritableTree};
use crate::vfs::{Ino, ROOT, Vfs};

/// Every attribute that the server itself answers starts so.
pub(super) const PREFIX: &[u8] = b"user.arcfs.";
const LAYER: &str = "user.arcfs.layer";
const PID: &str = "user.arcfs.pid";
/// Setting this on a folder reverts the child that the value names.
pub(super) const REVERT: &str = "user.arcfs.revert";
/// These are JSON. Since a value holds at most 64 KiB, the name goes on with `TOKEN.PAGE`. All the
/// pages that are asked for with one token come from one answer.
const STATUS: &str = "user.arcfs.status.";
const RECEIVED: &str = "user.arcfs.received.";
const WHICH: &str = "user.arcfs.which.";
const MERGED: &str = "user.arcfs.merged.";
const HIDDEN: &str = "user.arcfs.hidden.";
const PAGE_SIZE: usize = 60_000;
/// How many answers of several pages can be in the middle of being read.
const MOST_ANSWERS: NonZeroUsize = NonZeroUsize::new(32).unwrap();

/// The errors by which the server says why it has reverted nothing.
const REFUSALS: [(Unrevertable, Errno); 4] = [
    (Unrevertable::Missing, Errno::SRCH),
    (Unrevertable::Unchanged, Errno::ALREADY),
    (Unrevertable::GamesOwn, Errno::EXIST),
    (Unrevertable::NothingBeneath, Errno::NODATA),
];

/// A tree that can be asked about itself.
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
answers_by_its_own_methods!(WritableTree);

/// The server's side. It keeps each long answer, by its question, until the last page has been read.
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

    fn page(
        &self,
        ino: Ino,
        name: &str,
        answer: impl FnOnce() -> Option<Value>,
    ) -> Option<Vec<u8>> {
        let (question, number) = name.rsplit_once('.')?;
        let number: usize = number.parse().ok()?;
        let key = (ino, question.to_owned());
        let whole: Arc<str> = match number {
            0 => answer()?.to_string().into(),
            _ => self.0.lock().pop(&key)?,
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

/// The server's side of [`ask_to_revert`].
pub(super) fn revert(
    tree: &WritableTree,
    folder: Ino,
    name: &[u8],
    asker: Option<u32>,
) -> io::Result<()> {
    if !is_owner(asker) {
        return Err(Errno::ACCESS.into());
    }
    if name.contains(&b'/') || name == b"." || !path::is_safe(name) {
        return Err(Errno::INVAL.into());
    }
    tree.revert(folder, name)?.map_err(|refusal| {
        let known = REFUSALS.iter().find(|(reason, _)| *reason == refusal);
        known.map_or(Errno::IO, |(_, errno)| *errno).into()
    })
}

/// Asks the server to revert the child `name` of a folder in its mount. An empty name stands for the
/// whole folder.
pub fn ask_to_revert(folder: &Path, name: &[u8]) -> io::Result<Result<(), Unrevertable>> {
    // Any other disk would simply store the attribute.
    get(folder, LAYER).map_err(|error| match Errno::from_io_error(&error) {
        Some(Errno::NODATA) => io::ErrorKind::Unsupported.into(),
        _ => error,
    })?;
    match rustix::fs::setxattr(folder, REVERT, name, rustix::fs::XattrFlags::empty()) {
        Ok(()) => Ok(Ok(())),
        Err(error) => match REFUSALS.iter().find(|(_, errno)| *errno == error) {
            Some((refusal, _)) => Ok(Err(*refusal)),
            None => Err(error.into()),
        },
    }
}

fn get(path: &Path, name: &str) -> io::Result<Vec<u8>> {
    let mut value = vec![0u8; PAGE_SIZE];
    let length = rustix::fs::getxattr(path, name, &mut value[..])?;
    value.truncate(length);
    Ok(value)
}

fn get_pages<T: serde::de::DeserializeOwned>(path: &Path, prefix: &str) -> io::Result<T> {
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let token = format!("{}-{}", std::process::id(), time.as_nanos());
    let mut text = Vec::new();
    for page in 0.. {
        text.extend(get(path, &format!("{prefix}{token}.{page}"))?);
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
