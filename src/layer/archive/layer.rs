//! Defines [`ArchiveLayer`], which opens an archive as a layer, and opens it again after it has
//! changed.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stamps::ArchiveStamps;
use crate::disk::disk_file::DiskFile;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::hashed::{EntryNames, NameSources};
use crate::format::{FileSet, Reader, single};
use crate::layer::{
    Archive, Context, Filter, IGNORE_FILE, LayerId, LooseLayer, Place, Purpose, ReadOptions,
    formats,
};
use crate::path::{self, Case};

const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// How an archive is stored on disk.
#[derive(Clone)]
pub enum Storage {
    /// The archive is one file. Its format is recognised anew at each reload.
    File,
    /// The file is not opened as an archive. The layer has one entry, which is that file itself.
    Unopened,
    /// The archive consists of several files, such as the segments of a volume.
    Set(Arc<dyn FileSet>),
    /// The several files of an archive are not opened, and are themselves the layer's entries.
    UnopenedSet(Arc<dyn FileSet>),
}

impl Storage {
    /// Finds out how the archive at `path` is stored.
    pub fn of(context: &Context, path: &Path) -> Result<Self> {
        let set = formats::locate(&context.disk, path, &context.open_options())?;
        Ok(set.map_or(Self::File, Self::Set))
    }

    /// Returns the storage for a mod at `path`. Some games load a mod's archive as it is, such as a
    /// BSA, so an archive of such a format is left unopened.
    pub fn for_mod(self, context: &Context, path: &Path) -> Result<Self> {
        Ok(match self {
            Self::Set(set) if set.format().stays_whole_as_mod => Self::UnopenedSet(set),
            Self::File => {
                let format =
                    formats::recognise(&context.disk.open(path, &mut VisitedPaths::new())?)?;
                let stays_whole = format.is_some_and(|format| format.stays_whole_as_mod);
                if stays_whole { Self::Unopened } else { self }
            }
            other => other,
        })
    }

    fn file_set(&self) -> Option<&dyn FileSet> {
        match self {
            Self::Set(set) | Self::UnopenedSet(set) => Some(&**set),
            Self::File | Self::Unopened => None,
        }
    }

    /// Opens the files at `path`, and reads the archive's index.
    fn read(
        &self,
        context: &Context,
        path: &Path,
        encoding: Option<&str>,
    ) -> Result<Box<dyn Reader>> {
        let mut options = context.open_options();
        if let Some(encoding) = encoding {
            options.encoding = Some(encoding.into());
        }
        let open = || context.disk.open(path, &mut VisitedPaths::new());
        match self {
            Self::Set(set) => set.open(&context.disk, path, &options),
            Self::UnopenedSet(set) => {
                let visited = &mut VisitedPaths::new();
                let mut files = Vec::new();
                for member in set.members(&context.disk, visited).files {
                    files.push(context.disk.open(&member, visited)?);
                }
                Ok(single::open(files))
            }
            Self::Unopened => (single::FORMAT.open)(open()?, &options),
            Self::File => {
                let source = open()?;
                match formats::recognise(&source)? {
                    Some(format) => (format.open)(source, &options),
                    None => Err(formats::explain(&source)?),
                }
            }
        }
    }
}

/// An archive as a layer: its path on disk, and the version of it that is open. A reload makes a
/// new `ArchiveLayer`.
#[derive(Clone)]
pub struct ArchiveLayer {
    /// How many times the archive has been reloaded.
    version: u64,
    path: PathBuf,
    /// The path as the user gave it, which may go on into the archive, as in `mod.zip/data`.
    pub given: PathBuf,
    pub place: Place,
    pub is_mod: bool,
    storage: Storage,
    /// The encoding of the archive's names, if a list of mods gives one for this layer.
    encoding: Option<String>,
    archive: Arc<Archive>,
    /// For an archive that stores only hashes of its paths: the paths that are known from name
    /// files. The paths of other layers can name more entries, which `tree` works out.
    naming: Option<Arc<dyn EntryNames>>,
    own_name: Option<String>,
    /// The sizes, times and inode numbers of the archive's files, taken just before the archive was
    /// opened.
    stamps: ArchiveStamps,
}

impl ArchiveLayer {
    /// Opens the archive at `path`, which is a file, or a folder that holds the archive's files.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_as(context, path, Storage::of(context, path)?, None)
    }

    /// Opens the archive at `path`, whose way of storage the caller has found out.
    pub fn open_as(
        context: &Context,
        path: &Path,
        storage: Storage,
        encoding: Option<String>,
    ) -> Result<Self> {
        let stamps = ArchiveStamps::take(&context.disk, path, storage.file_set());
        let reader = storage.read(context, path, encoding.as_deref()).at(path)?;
        let mut layer = Self {
            version: 0,
            path: path.into(),
            given: path.into(),
            place: Place::default(),
            is_mod: false,
            storage,
            encoding,
            archive: Arc::new(Archive::new(reader, LayerId::unused())),
            naming: None,
            own_name: None,
            stamps,
        };
        layer.find_names(context)?;
        Ok(layer)
    }

    pub fn stamps_now(&self, context: &Context) -> ArchiveStamps {
        ArchiveStamps::take(&context.disk, &self.path, self.storage.file_set())
    }

    /// Opens the new version of the archive, whose files have these `stamps`. If only its name
    /// files have changed, the open archive is kept and only the names are read again.
    /// `was_written` forces a full read, for a write that has left the stamps the same.
    pub fn reopen(
        &self,
        context: &Context,
        stamps: ArchiveStamps,
        was_written: bool,
    ) -> Result<Self> {
        let mut next = Self { stamps, version: self.version + 1, ..self.clone() };
        if was_written || next.stamps.files != self.stamps.files {
            let reader = self.storage.read(context, &self.path, self.encoding.as_deref());
            next.archive = Arc::new(Archive::new(reader.at(&self.path)?, self.archive.layer));
        }
        next.find_names(context)?;
        Ok(next)
    }

    /// Reads the paths for an archive that stores only hashes, from its name files and from
    /// `--names`.
    fn find_names(&mut self, context: &Context) -> Result<()> {
        let set = self.storage.file_set();
        self.own_name = set.and_then(|set| set.name(&context.disk, &context.open_options()));
        self.naming = None;
        let Some(index) = self.archive.hashed() else { return Ok(()) };

        // The sources of names are read only when the archive is opened, so they are scanned
        // without being watched.
        let disk = Disk { cover: context.disk.cover.clone(), observer: None };
        let options = ReadOptions { raw: true, ..ReadOptions::default() };
        let unwatched = Arc::new(Context::new(disk, Purpose::Inspect, options)?);
        let files_in = |folder: &Path| {
            let mut layer = LooseLayer::new(folder);
            layer.load(&unwatched)?;
            let mut files = Vec::new();
            layer.root().visit(b"", &mut |path, file| {
                if let Some(file) = file.loose() {
                    files.push((path.to_vec(), file.real.clone()));
                }
            });
            Ok(files)
        };
        self.naming = Some(index.gather_names(&NameSources {
            disk: &unwatched.disk,
            given: &context.name_sources,
            found: self.stamps.name_files.iter().map(|file| file.path.as_path()).collect(),
            files_in: &files_in,
            warn: &|error| context.warn(error),
        })?);
        for warning in unwatched.take_warnings() {
            context.warn(warning);
        }
        Ok(())
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Builds the filter that says which entries are left out, from the archive's `.arcfsignore` files.
    pub fn filter(&self, context: &Context) -> Result<Filter> {
        let archive = &self.archive;
        let mut filter = Filter::new(self.is_mod);
        for top in Filter::tops(&self.place).filter(|_| archive.format().is_general_purpose) {
            let wanted = path::join(top, IGNORE_FILE);
            let is_it = |path: &[u8]| {
                path.ends_with(IGNORE_FILE) && Case::Insensitive.same(&path::tidy(path), &wanted)
            };
            let found = (0..archive.len()).find(|&entry| archive.path(entry).is_some_and(is_it));
            if let Some(entry) = found.filter(|&entry| archive.size(entry) <= LARGEST_IGNORE_FILE) {
                let bytes = archive
                    .open(entry)
                    .and_then(|payload| payload.read())
                    .map_err(|error| error.about(&wanted))?;
                let file = self.path.join(path::to_os(&wanted));
                filter.add(context, top, &file, &encoding_rs::UTF_8.decode(&bytes).0);
            }
        }
        Ok(filter)
    }

    /// Warns about the entries that cannot be shown as the archive's maker meant them. A mod with
    /// an entry that cannot be decoded is refused outright, since the game would otherwise fail in
    /// the middle of play.
    pub fn report_flaws(&self, context: &Context) -> Result<()> {
        if let Some(error) = self.archive.undecodable().filter(|_| self.is_mod) {
            return Err(error);
        }
        if let [first, rest @ ..] = self.archive.skipped_links() {
            let mut cause =
                String::from("a link that leads to nothing in the archive, and is skipped");
            if !rest.is_empty() {
                cause += &format!(", as are {} more", rest.len());
            }
            context.warn(Error::unsupported(cause).at(&self.path).about(first));
        }
        if let Some(name) = self.archive.guessed_name() {
            log::info!(
                "note: {}: its names are not UTF-8, and one reads as {}; if that looks wrong, give \
                 --encoding, such as gbk, shift_jis or cp866",
                path::escaped(&self.path),
                path::Escaped(name)
            );
        }
        Ok(())
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// Whether `stamps` shows that one of the archive's files was rewritten in place, and not
    /// replaced by a rename.
    pub fn is_rewritten_in(&self, stamps: &ArchiveStamps) -> bool {
        let then = self.archive.disk_files().iter().map(DiskFile::stamp);
        let now = stamps.files.iter().map(|file| &file.stamp);
        then.zip(now).any(|(then, now)| then.same_file(now) && then != now)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn archive(&self) -> &Arc<Archive> {
        &self.archive
    }

    pub fn entry_names(&self) -> Option<&Arc<dyn EntryNames>> {
        self.naming.as_ref()
    }

    pub fn stamps(&self) -> &ArchiveStamps {
        &self.stamps
    }

    /// The archive's own name, for a format such as NWBLot's volumes, of which one folder can hold
    /// several.
    pub fn own_name(&self) -> Option<&str> {
        self.own_name.as_deref()
    }

    pub fn has_several_files(&self) -> bool {
        self.storage.file_set().is_some()
    }
}
