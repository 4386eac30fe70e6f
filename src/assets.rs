//! The public API: the merged tree, for a game or a tool, with no mount.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

use crate::disk::Disk;
use crate::engine;
use crate::error::{At, Error, Result};
use crate::format::Payload;
use crate::layer::{File, Kind, Purpose, Spec};
use crate::pak::Pepper;
use crate::path::{self, Case};
use crate::tree::{Options, Stack};

/// Chooses the layers of an [`Assets`], from the bottom up. A later layer wins.
///
/// ```
/// let assets = arcfs::Assets::builder()
///     .layer("tests/fixtures/pak/game.pak")
///     .layer("tests/fixtures/pak/dlc.pak")
///     .build()?;
/// assert!(assets.exists("Game/Scripts/Sled.lua"));
/// # Ok::<(), arcfs::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Options);

impl Builder {
    /// Adds an archive, a volume or a folder of loose files. It is recognised by its content.
    pub fn layer(mut self, source: impl AsRef<Path>) -> Self {
        self.0.layers.push(Spec::parse(source.as_ref()));
        self
    }

    /// Adds an installed game as its engine sees it: the folder, and above it the archive that the
    /// engine would load.
    pub fn game(mut self, folder: impl AsRef<Path>) -> Self {
        self.0.layers.push(Spec::new(Kind::Game, folder.as_ref().into()));
        self
    }

    /// Sets the case rule. By default case is ignored if any layer is a cecal or a volume.
    pub fn case(mut self, case: Case) -> Self {
        self.0.case = Some(case);
        self
    }

    /// Sets whether a text file that several layers change is served with all their changes, as with
    /// `arcfs --merge`. Where two contradict each other, the later layer's whole file wins.
    pub fn merge(mut self, merges: bool) -> Self {
        self.0.merges = merges;
        self
    }

    /// Adds a source of names for volumes: a list, a `.namesym`, or an asset source folder. Only
    /// [`Assets::list`] needs names; an entry can always be read by its true path.
    pub fn names(mut self, source: impl AsRef<Path>) -> Self {
        self.0.reading.names.push(source.as_ref().into());
        self
    }

    /// Sets the two constants of a studio's own Polyphase build.
    pub fn pepper(mut self, a: u32, b: u32) -> Self {
        self.0.reading.pepper = Pepper(a, b);
        self
    }

    /// Chooses among several volumes in one folder. The default is `graphics`.
    pub fn volume(mut self, name: &str) -> Self {
        self.0.reading.volume = Some(name.into());
        self
    }

    /// Opens the layers. Warnings, such as those about odd names, go to the `log` crate.
    pub fn build(&self) -> Result<Assets> {
        let options = Options { purpose: Purpose::Serve, ..self.0.clone() };
        let stack = engine::open(&options, Disk::default())?.stack;
        stack.report_warnings(false)?;
        Ok(Assets { stack, extracted: Mutex::default() })
    }
}

/// A read-only tree of assets, merged from archives and loose folders.
///
/// A path may use `/` or `\`, and follows the stack's case rule. A path that names no file is an
/// ordinary result, `None`. Every byte is checked against the format's checksum before it is
/// returned. The set of paths is fixed when the tree is built, but a loose file is read as it is
/// at that moment.
pub struct Assets {
    stack: Stack,
    extracted: Mutex<Option<TempDir>>,
}

impl Assets {
    /// Starts choosing layers.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Whether there is a file at `path`. A loose file that cannot be examined counts as missing.
    pub fn exists(&self, path: &str) -> bool {
        matches!(self.find(path), Ok(Some(_)))
    }

    /// The bytes of a path, which may have come from [`Self::list`] with `\xNN` in it.
    fn bytes_of(&self, path: &str) -> Vec<u8> {
        let unescaped = path::from_text(path).filter(|bytes| self.stack.find(bytes).is_some());
        unescaped.unwrap_or_else(|| path.into())
    }

    fn find(&self, path: &str) -> Result<Option<File>> {
        let path = self.bytes_of(path);
        match self.stack.find_file(&path) {
            Some(merged @ File::Derived(_)) => self.merge_again(&path::normalise(&path), merged),
            Some(file) => as_it_is_now(file),
            None => Ok(None),
        }
    }

    /// Returns `merged`, unless one of the loose files that it was made from has changed since.
    fn merge_again(&self, path: &[u8], merged: File) -> Result<Option<File>> {
        let Some(known) = self.stack.merged_file(path) else { return Ok(Some(merged)) };
        let mut job = known.job.clone();
        job.original = job.original.map(as_it_is_now).transpose()?.flatten();
        for mut version in std::mem::take(&mut job.versions) {
            if let Some(file) = as_it_is_now(version.file)? {
                version.file = file;
                job.versions.push(version);
            }
        }
        Ok(match job.versions.last() {
            _ if job.key() == known.job.key() => Some(merged),
            Some(top) => job.run(self.stack.context()).file.or(Some(top.file.clone())),
            None => job.original,
        })
    }

    fn with_file<T>(&self, path: &str, act: impl FnOnce(File) -> Result<T>) -> Result<Option<T>> {
        self.find(path)?.map(act).transpose().map_err(|error| error.about(path.as_bytes()))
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
            Ok(Reader { payload, position: 0 })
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
        let Some((listed, node)) = self.stack.find(folder) else { return Vec::new() };
        let case = self.stack.rules().case;
        let start = case.key(start);
        let skip = listed.len() + usize::from(!listed.is_empty());
        let mut files = node.folder().map(|folder| folder.files(&listed)).unwrap_or_default();
        files.retain(|(path, _)| case.key(&path[skip..]).starts_with(&start));
        let paths = files.iter().map(|(path, file)| (path::text(path), file));
        // A loose file may have gone since the tree was built.
        paths
            .filter(|(path, file)| file.loose().is_none() || self.exists(path))
            .map(|(path, _)| path)
            .collect()
    }

    /// A path on disk with the file's content, for a loader that needs one.
    ///
    /// A loose plain file gives its own path. Any other is extracted, once, to a private temporary
    /// folder that is removed when this value is dropped. The copy keeps the file's name.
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
        self.with_file(path, |file| match file.loose() {
            Some(loose) if loose.container()?.is_none() => Ok(loose.real.clone()),
            _ => self.extract(&file, &self.bytes_of(path)),
        })
    }

    fn extract(&self, file: &File, asked: &[u8]) -> Result<PathBuf> {
        let listed = self.stack.find(asked).map_or_else(|| asked.into(), |(listed, _)| listed);
        let name = path::parts(&listed).next_back().filter(|name| path::is_safe(name));
        // One folder for each version of each file, so that no two names can collide.
        let version = match file.loose() {
            Some(loose) => {
                format!("{:032x}", xxh3_128(format!("{:?}", (&loose.real, loose.stamp)).as_bytes()))
            }
            None => file.serial().to_string(),
        };
        let folder = self.temporary_folder()?.join(version);
        let target = folder.join(path::to_os(name.unwrap_or(b"asset")));
        if !target.exists() {
            fs::create_dir_all(&folder).at(&folder)?;
            let mut copy = tempfile::NamedTempFile::new_in(&folder).at(&folder)?;
            file.open()?.stream(|piece| copy.write_all(piece).at(&target))?;
            copy.persist(&target).map_err(io::Error::from).at(&target)?;
        }
        Ok(target)
    }

    fn temporary_folder(&self) -> Result<PathBuf> {
        let mut extracted = self.extracted.lock();
        if let Some(folder) = &*extracted {
            return Ok(folder.path().into());
        }
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("arcfs-").tempdir().at(&std::env::temp_dir())?;
        Ok(extracted.insert(folder).path().into())
    }
}

/// The version that a loose file has now. It is `None` if the file has gone.
fn as_it_is_now(file: File) -> Result<Option<File>> {
    let File::Loose(loose) = &file else { return Ok(Some(file)) };
    match loose.current() {
        Ok(now) if now.stamp == loose.stamp => Ok(Some(file)),
        Ok(now) => Ok(Some(File::Loose(Arc::new(now)))),
        Err(error) if error.is_absence() => Ok(None),
        Err(error) => Err(error),
    }
}

impl std::fmt::Debug for Assets {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let layers: Vec<_> = self.stack.layers().iter().map(|layer| layer.path()).collect();
        f.debug_struct("Assets").field("layers", &layers).finish_non_exhaustive()
    }
}

/// An open file of an [`Assets`], which it may outlive. Each read goes to the disk, so put a
/// [`BufReader`](std::io::BufReader) around it for small ones.
pub struct Reader {
    payload: Payload,
    position: u64,
}

impl Reader {
    /// The file's length in bytes.
    pub fn size(&self) -> u64 {
        self.payload.size()
    }
}

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.size().saturating_sub(self.position).min(buffer.len() as u64) as usize;
        if count != 0 {
            self.payload.read_at(self.position, &mut buffer[..count])?;
            self.position += count as u64;
        }
        Ok(count)
    }
}

impl Seek for Reader {
    fn seek(&mut self, target: SeekFrom) -> io::Result<u64> {
        let position = match target {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
            SeekFrom::End(by) => self.size().checked_add_signed(by),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

impl std::fmt::Debug for Reader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Reader")
            .field("size", &self.size())
            .field("position", &self.position)
            .finish()
    }
}
