//! What an archive provides that stores hashes in place of paths.

use std::any::Any;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::Disk;
use crate::error::{At, Error, Result};
use crate::limits;

/// A function that is given candidate names, one at a time.
pub type Offer<'a> = &'a mut dyn FnMut(&[u8]);

/// The index of an archive in which an entry can be found by its path, though no path is stored.
pub trait HashedIndex {
    /// The entry whose hash is that of `path`.
    fn find_path(&self, path: &[u8]) -> Option<usize>;

    /// The top folders that such an archive usually has. It cannot tell which it really has.
    fn top_folders(&self) -> &'static [&'static [u8]];

    /// The folder in which the entries with no known name are shown.
    fn unnamed_folder(&self) -> &'static [u8];

    /// Calls `add` with a made-up name for each of `entries`. The names come in sorted order.
    fn make_up_names(&self, entries: &[u32], add: Offer) -> Result<()>;

    /// Finds out as many of the entries' names as `sources` reveal.
    fn gather_names(&self, sources: &NameSources) -> Result<Arc<dyn EntryNames>>;

    /// Returns `known` plus the names that `candidates` reveals, or `None` if it reveals none.
    fn learn_names(
        &self,
        known: &dyn EntryNames,
        candidates: &dyn Fn(Offer),
    ) -> Option<Arc<dyn EntryNames>>;
}

/// The names that have been found for the entries of one [`HashedIndex`].
pub trait EntryNames: Any + Send + Sync {
    /// The entry's true name.
    fn name(&self, entry: usize) -> Option<&[u8]>;

    /// The path under which the entry is shown. Packing a file at that path gives the same hash.
    fn shown_path(&self, entry: usize) -> Option<&[u8]>;

    /// How many entries are named.
    fn count(&self) -> usize;

    /// Offers the names that it knows besides those of entries. Another archive may have them too.
    fn offer_other_names(&self, offer: Offer);

    fn is_same(&self, other: &dyn EntryNames) -> bool;
}

/// A file in a folder: its path below that folder, and its real path.
pub type FolderFile = (Vec<u8>, PathBuf);

/// Where to look for the names of an archive's entries.
pub struct NameSources<'a> {
    pub disk: &'a Disk,
    /// The sources that the user gave. One that cannot be read is an error.
    pub given: &'a [NameSource],
    /// The name files that lie beside the archive. One that cannot be read is a warning.
    pub found: Vec<&'a Path>,
    /// Lists the files of a folder, at any depth.
    pub files_in: &'a dyn Fn(&Path) -> Result<Vec<FolderFile>>,
    pub warn: &'a dyn Fn(Error),
}

/// What `--names` was given. It is read anew for each version of a volume.
pub struct NameSource {
    pub path: PathBuf,
    /// The content of a pipe, which can be read only once.
    pub piped: Option<Vec<u8>>,
}

impl NameSource {
    pub fn new(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path).at(path)?;
        let is_pipe = !metadata.is_file() && !metadata.is_dir();
        let mut piped = Vec::new();
        if is_pipe {
            let mut pipe = fs::File::open(path).at(path)?.take(limits::NAME_BYTES);
            pipe.read_to_end(&mut piped).at(path)?;
        }
        Ok(Self { path: path.into(), piped: is_pipe.then_some(piped) })
    }
}
