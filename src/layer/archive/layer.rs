//! A layer that is an archive: where it lies on disk, and the version that is open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::stamps::ArchiveStamps;
use crate::disk::source::Source;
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
    /// It is one file, whose format may change from one version to the next.
    File,
    /// It is one file that is not opened, and is itself the layer's only entry.
    Unopened,
    /// It is several files.
    Set(Arc<dyn FileSet>),
    /// It is several files that are not opened, and are themselves the layer's entries.
    UnopenedSet(Arc<dyn FileSet>),
}

impl Storage {
    /// Finds out how the archive at `path` is stored.
    pub fn of(context: &Context, path: &Path) -> Result<Self> {
        let set = formats::locate(&context.disk, path, &context.open_options())?;
        Ok(set.map_or(Self::File, Self::Set))
    }

    /// Leaves the archive at `path` unopened, if its games load a mod's archive as it is.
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

/// An archive as a layer: where it lies, and the version that is open. A reload makes a new one.
#[derive(Clone)]
pub struct ArchiveLayer {
    /// How often it has been reloaded.
    version: u64,
    path: PathBuf,
    /// The path as the user gave it, which may go on into the archive.
    pub given: PathBuf,
    pub place: Place,
    pub is_mod: bool,
    storage: Storage,
    /// The label of the encoding of its names, if one was given for this layer alone.
    encoding: Option<String>,
    archive: Arc<Archive>,
    /// For an archive that stores hashes: the names that are known without the other layers.
    naming: Option<Arc<dyn EntryNames>>,
    own_name: Option<String>,
    /// These were taken just before the archive was opened.
    stamps: ArchiveStamps,
}

impl ArchiveLayer {
    /// Opens the archive at `path`, which is a file, or a folder that holds the archive's files.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_as(context, path, Storage::of(context, path)?, None)
    }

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

    /// Opens the version that has these stamps. If only the name files differ, the archive itself is
    /// not read again, unless it `was_written` to.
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

    fn find_names(&mut self, context: &Context) -> Result<()> {
        let set = self.storage.file_set();
        self.own_name = set.and_then(|set| set.name(&context.disk, &context.open_options()));
        self.naming = None;
        let Some(index) = self.archive.hashed() else { return Ok(()) };

        // Names are read once for each version, so their sources need no watching.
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
        for top in Filter::tops(&self.place).filter(|_| archive.format().is_general) {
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

    /// Says what the archive will not show as its maker meant. A mod that cannot be decoded is refused,
    /// since a game would otherwise fail in the middle of play.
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

    /// Whether `stamps` shows that one of this version's files was changed in place.
    pub fn is_rewritten_in(&self, stamps: &ArchiveStamps) -> bool {
        let then = self.archive.sources().iter().map(Source::stamp);
        let now = stamps.files.iter().map(|file| &file.stamp);
        then.zip(now).any(|(then, now)| then.same_file(now) && then != now)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn archive(&self) -> &Arc<Archive> {
        &self.archive
    }

    pub fn naming(&self) -> Option<&Arc<dyn EntryNames>> {
        self.naming.as_ref()
    }

    pub fn stamps(&self) -> &ArchiveStamps {
        &self.stamps
    }

    /// The name that the archive has within its folder, if it has one and that could be told.
    pub fn own_name(&self) -> Option<&str> {
        self.own_name.as_deref()
    }

    pub fn has_several_files(&self) -> bool {
        self.storage.file_set().is_some()
    }
}
