//! A file of the layer that takes writes. Unlike a version, it changes, as a file on any disk does.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::stamp::Stamp;

/// An open descriptor of an [`UpperFile`].
pub struct Handle {
    pub file: File,
    is_writable: bool,
}

/// A file in the write layer that the client holds. Its mutex is held from each change until the
/// new stamp is on record, which is how our own changes are told from those of other programs.
pub struct UpperFile(Mutex<State>);

struct State {
    /// The way to it, beneath the mount if need be. `None` once it has no name.
    reach: Option<PathBuf>,
    /// Its descriptor, for as long as anyone holds that.
    handle: Weak<Handle>,
    /// Its descriptor, if it could not be opened again.
    pinned: Option<Arc<Handle>>,
    stamp: Stamp,
}

impl State {
    fn open(&mut self, for_writing: bool) -> io::Result<Arc<Handle>> {
        if let Some(handle) = self.handle.upgrade().filter(|it| it.is_writable || !for_writing) {
            return Ok(handle);
        }
        // A pipe that has taken the file's place must not hold the thread.
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, nix::libc::O_NONBLOCK);
        let file = options.read(true).write(for_writing).open(self.path()?)?;
        let handle = Arc::new(Handle { file, is_writable: for_writing });
        self.handle = Arc::downgrade(&handle);
        Ok(handle)
    }

    fn path(&self) -> io::Result<PathBuf> {
        #[cfg(target_os = "linux")]
        if let Some(pinned) = &self.pinned {
            return Ok(crate::unnamed::proc_path(&pinned.file));
        }
        self.reach.clone().ok_or(io::ErrorKind::StaleNetworkFileHandle.into())
    }

    fn metadata(&self) -> io::Result<Metadata> {
        self.handle.upgrade().map_or_else(|| fs::metadata(self.path()?), |it| it.file.metadata())
    }
}

impl UpperFile {
    pub fn existing(reach: PathBuf, metadata: &Metadata) -> Self {
        Self(Mutex::new(State {
            reach: Some(reach),
            handle: Weak::new(),
            pinned: None,
            stamp: Stamp::of(metadata),
        }))
    }

    /// For a file that is open for reading and writing. With no `reach`, it has no name.
    pub fn opened(reach: Option<PathBuf>, file: File) -> io::Result<(Self, Arc<Handle>)> {
        let stamp = Stamp::of(&file.metadata()?);
        let handle = Arc::new(Handle { file, is_writable: true });
        let pinned = reach.is_none().then(|| handle.clone());
        Ok((
            Self(Mutex::new(State { reach, handle: Arc::downgrade(&handle), pinned, stamp })),
            handle,
        ))
    }

    pub fn open(&self, for_writing: bool) -> io::Result<Arc<Handle>> {
        self.0.lock().open(for_writing)
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.lock().metadata()
    }

    /// Runs one of our own changes, which is given a path to the file.
    pub fn change<T>(&self, act: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        let mut state = self.0.lock();
        let outcome = act(&state.path()?);
        state.stamp = state.metadata().map_or(state.stamp, |now| Stamp::of(&now));
        outcome
    }

    /// Keeps it open until it is forgotten. The client does not say whether a program has it open,
    /// so this must come before it loses its name.
    pub fn pin(&self) {
        let mut state = self.0.lock();
        state.pinned = state.open(true).or_else(|_| state.open(false)).ok();
    }

    /// Follows a rename of the file, or of a folder above it. With no `to`, it has lost its name.
    pub fn moved(&self, from: &Path, to: Option<&Path>) {
        let mut state = self.0.lock();
        let Some(rest) = state.reach.as_ref().and_then(|reach| reach.strip_prefix(from).ok())
        else {
            return;
        };
        state.reach = to.map(|to| to.iter().chain(rest).collect());
        state.stamp = state.metadata().map_or(state.stamp, |now| Stamp::of(&now));
    }

    /// Whether the file that has this metadata now is this one, and not one put in its place.
    pub fn is(&self, metadata: &Metadata) -> bool {
        let (state, now) = (self.0.lock(), Stamp::of(metadata));
        state.stamp.same_file(&now) || state.stamp.same_state(&now)
    }

    /// Whether another program has changed it since the last call, or since our own last change.
    pub fn take_outside_change(&self) -> bool {
        let mut state = self.0.lock();
        let Ok(now) = state.metadata().map(|it| Stamp::of(&it)) else { return false };
        let is_changed = state.stamp.same_file(&now) && state.stamp != now;
        if is_changed {
            state.stamp = now;
        }
        is_changed
    }
}
