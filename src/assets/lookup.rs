//! `Assets`, which finds and reads files in the merged tree.

use std::path::PathBuf;
use std::sync::Arc;

use super::extraction::Extractor;
use super::reader::Reader;
use super::snapshots::Snapshots;
use crate::error::{Error, Result};
use crate::layer::File;
use crate::path;
use crate::tree::{Options, Stack};

/// A read-only tree of assets, merged from archives and loose folders.
///
/// A path may use `/` or `\`, and follows the stack's case rule. A path that names no file is an
/// ordinary result, `None`. Every byte is checked against the format's checksum before it is
/// returned. A loose file is read as it is at that moment, and if it has been deleted, the file beneath it
/// is read. To pick up new files and rebuilt archives, call [`Self::refresh`].
///
/// Cloning is cheap. All clones share one tree, and any thread may use them.
#[derive(Clone)]
pub struct Assets {
    snapshots: Arc<Snapshots>,
    extractor: Arc<Extractor>,
}

/// One child of a folder, as [`Assets::read_dir`] lists it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DirEntry {
    /// The child's own name. A byte that is not UTF-8 is written as `\xNN`.
    pub name: String,
    /// Whether the child is a folder, and not a file.
    pub is_dir: bool,
}

/// What [`Assets::metadata`] knows of a file.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The length of the file's content, in bytes.
    pub size: u64,
    /// The path of the archive or folder that serves the file.
    pub layer: PathBuf,
}

impl Assets {
    pub(super) fn with_options(options: Options) -> Result<Self> {
        Ok(Self { snapshots: Arc::new(Snapshots::new(options)?), extractor: Arc::default() })
    }

    /// Picks up what has changed on disk: loose files, rebuilt archives, and the lists of mods. Returns the
    /// paths of the files that were added, changed or removed since the last call on any clone, sorted.
    ///
    /// This looks at every loose file, so call it a few times a second and not on each frame. If it fails,
    /// as it may while an archive is being written, the tree stays as it was, and a later call catches up.
    pub fn refresh(&self) -> Result<Vec<String>> {
        self.snapshots.refresh()
    }

    /// Whether there is a file at `path`. A loose file that cannot be examined counts as missing.
    pub fn exists(&self, path: &str) -> bool {
        matches!(self.find(&self.bytes_of(path)), Ok(Some(_)))
    }

    /// The size of a file, and the layer that serves it.
    ///
    /// ```
    /// let assets = arcfs::Assets::builder().layer("tests/fixtures/cecal/game.cecal").build()?;
    /// let metadata = assets.metadata("assets/audio/theme.ogg")?.expect("the sample has it");
    /// assert!(metadata.size > 0 && metadata.layer.ends_with("game.cecal"));
    /// # Ok::<(), arcfs::Error>(())
    /// ```
    pub fn metadata(&self, path: &str) -> Result<Option<Metadata>> {
        self.with_file(path, |file| {
            let layer = self.snapshots.current().layer_path(&file).into();
            Ok(Metadata { size: file.size()?, layer })
        })
    }

    /// The files and folders directly in one folder, in bytewise order. The top folder is `""`.
    ///
    /// ```
    /// let assets = arcfs::Assets::builder().layer("tests/fixtures/cecal/game.cecal").build()?;
    /// let children = assets.read_dir("assets/audio").expect("the sample has it");
    /// assert_eq!((children[0].name.as_str(), children[0].is_dir), ("click.wav", false));
    /// # Ok::<(), arcfs::Error>(())
    /// ```
    pub fn read_dir(&self, path: &str) -> Option<Vec<DirEntry>> {
        let (listed, node) = self.snapshots.current().find(&self.bytes_of(path))?;
        let mut entries = Vec::new();
        for (name, child) in node.folder()?.present_children() {
            if child.file().is_none_or(|file| self.still_exists(&path::join(&listed, name), file)) {
                entries.push(DirEntry { name: path::text(name), is_dir: child.folder().is_some() });
            }
        }
        Some(entries)
    }

    /// The bytes of a path, which may have come from [`Self::list`] with `\xNN` in it.
    fn bytes_of(&self, path: &str) -> Vec<u8> {
        let stack = self.snapshots.current();
        let unescaped = path::from_text(path).filter(|bytes| stack.find(bytes).is_some());
        unescaped.unwrap_or_else(|| path.into())
    }

    fn find(&self, path: &[u8]) -> Result<Option<File>> {
        let stack = self.snapshots.current();
        let Some(file) = stack.find_file(path) else { return Ok(None) };
        if is_current(&stack, path, &file)? {
            return Ok(Some(file));
        }
        Ok(self.snapshots.rescan()?.find_file(path))
    }

    /// Whether a path still has a file. A loose one may have gone since the last scan.
    fn still_exists(&self, path: &[u8], file: &File) -> bool {
        file.loose().is_none() || matches!(self.find(path), Ok(Some(_)))
    }

    fn with_file<T>(&self, path: &str, act: impl FnOnce(File) -> Result<T>) -> Result<Option<T>> {
        self.find(&self.bytes_of(path))?
            .map(act)
            .transpose()
            .map_err(|error| error.about(path.as_bytes()))
    }

    /// Opens a file for reading and seeking. A damaged file fails here, not halfway through.
    ///
    /// ```
    /// use std::io::{Read, Seek, SeekFrom};
    ///
    /// let assets = arcfs::Assets::builder().layer("tests/fixtures/cecal/game.cecal").build()?;
    /// let mut theme = assets.open(r"Assets\Audio\theme.ogg")?.expect("the sample has it");
    /// theme.seek(SeekFrom::End(-4))?;
    /// assert_eq!(theme.read(&mut [0; 16])?, 4);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn open(&self, path: &str) -> Result<Option<Reader>> {
        self.with_file(path, |file| {
            let payload = file.open()?;
            file.read_checked(&payload, 0, &mut [])?;
            Ok(Reader::new(payload))
        })
    }

    /// Reads a whole file.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.with_file(path, |file| file.open()?.read())
    }

    /// Reads a whole file as UTF-8, or as its byte order mark says. The mark is not returned.
    pub fn read_to_string(&self, path: &str) -> Result<Option<String>> {
        self.with_file(path, |file| {
            let payload = file.open()?;
            match encoding_rs::UTF_8.decode(&payload.read()?) {
                (text, _, false) => Ok(text.into_owned()),
                _ => Err(Error::unsupported("not UTF-8 text").at(payload.path())),
            }
        })
    }

    /// The paths of the files that start with `prefix`, in bytewise order. End it with `/` to list
    /// one folder and all below it. A byte that is not UTF-8 is written as `\xNN`, and the other
    /// methods take it back in that form.
    ///
    /// ```
    /// let assets = arcfs::Assets::builder().layer("tests/fixtures/cecal/game.cecal").build()?;
    /// assert_eq!(assets.list("assets/audio/"), ["assets/audio/click.wav", "assets/audio/theme.ogg"]);
    /// assert_eq!(assets.list("Scenes/Main"), ["scenes/MainMenuScene.pgpscn"]);
    /// # Ok::<(), arcfs::Error>(())
    /// ```
    pub fn list(&self, prefix: &str) -> Vec<String> {
        let prefix = path::from_text(prefix).unwrap_or_else(|| prefix.into());
        let at = prefix.iter().rposition(|&byte| path::is_separator(byte));
        let (folder, start) =
            at.map_or((&[][..], &prefix[..]), |at| (&prefix[..at], &prefix[at + 1..]));
        let stack = self.snapshots.current();
        let Some((listed, node)) = stack.find(folder) else { return Vec::new() };
        let case = stack.rules().case;
        let start = case.key(start);
        let skip = listed.len() + usize::from(!listed.is_empty());
        let mut files = node.folder().map(|folder| folder.files(&listed)).unwrap_or_default();
        files.retain(|(path, _)| case.key(&path[skip..]).starts_with(&start));
        files.retain(|(path, file)| self.still_exists(path, file));
        files.iter().map(|(path, _)| path::text(path)).collect()
    }

    /// A path on disk with the file's content, for a loader that needs one.
    ///
    /// A loose plain file gives its own path. Any other is extracted, once, to a private temporary
    /// folder that is removed when the last clone is dropped. The copy keeps the file's name. A model or a
    /// map, such as a glTF or an OBJ, has the files that it refers to beside it, from whichever layers serve them.
    ///
    /// ```
    /// let assets = arcfs::Assets::builder().layer("tests/fixtures/cecal/game.cecal").build()?;
    /// let model = assets.real_path("assets/models/crate.obj")?.expect("the sample has it");
    /// assert!(model.ends_with("crate.obj") && model.exists());
    /// drop(assets);
    /// assert!(!model.exists());
    /// # Ok::<(), arcfs::Error>(())
    /// ```
    pub fn real_path(&self, path: &str) -> Result<Option<PathBuf>> {
        let asked = self.bytes_of(path);
        let listed = self.snapshots.current().find(&asked).map(|(listed, _)| listed);
        let listed = listed.unwrap_or_else(|| path::normalise(&asked));
        self.with_file(path, |file| {
            self.extractor.real_path(&listed, file, |other| self.find(other))
        })
    }
}

/// Whether a file is still as it was at the last scan. For a merged file, that holds for all its inputs.
fn is_current(stack: &Stack, path: &[u8], file: &File) -> Result<bool> {
    let mut inputs = vec![file];
    if let Some(merged) = stack.merged_file(&path::normalise(path)) {
        inputs.extend(
            merged.job.versions.iter().map(|version| &version.file).chain(&merged.job.original),
        );
    }
    for loose in inputs.into_iter().filter_map(File::loose) {
        match loose.current() {
            Ok(now) if now.stamp == loose.stamp => {}
            Err(error) if !error.is_absence() => return Err(error),
            _ => return Ok(false),
        }
    }
    Ok(true)
}

impl std::fmt::Debug for Assets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let stack = self.snapshots.current();
        let layers: Vec<_> = stack.layers().iter().map(|layer| layer.path()).collect();
        f.debug_struct("Assets").field("layers", &layers).finish_non_exhaustive()
    }
}
