//! A layer that is an archive: where it lies on disk, and the version that is open.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::changes::{Change, DiskChanges};
use crate::disk::source::{ReadAt, Source};
use crate::disk::stamp::Stamp;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::format::{OpenOptions, Reader, single};
use crate::layer::{Archive, Context, Filter, IGNORE_FILE, LayerId, Place, formats, names};
use crate::path::{self, Case};
use crate::volume::segments::{self, SegmentFolder};
use crate::volume::{Naming, Volume, VolumeId};

const LARGEST_IGNORE_FILE: u64 = 1 << 20;

/// Where an archive lies on disk.
#[derive(Clone)]
enum Location {
    /// One file, whose format may change from one version to the next.
    File,
    /// One file that is not opened, and is the layer's only entry.
    Whole,
    Segments {
        folder: PathBuf,
        id: VolumeId,
    },
}

/// An archive as a layer: where it lies, and the version that is open. A reload makes a new one.
#[derive(Clone)]
pub struct ArchiveLayer {
    /// Counts the reloads.
    version: u64,
    path: PathBuf,
    /// As the user gave it, which may go on into the archive.
    pub given: PathBuf,
    pub place: Place,
    pub is_mod: bool,
    location: Location,
    /// The label of the encoding of its names, if one was given for it alone.
    encoding: Option<String>,
    archive: Arc<Archive>,
    /// For a volume: the names that do not come from other layers.
    naming: Option<Arc<Naming>>,
    volume_name: Option<String>,
    /// Taken just before the archive was opened.
    stamps: ArchiveStamps,
}

/// What lies at an archive's location, as far as can be told without opening anything.
#[derive(Clone, Default, PartialEq)]
pub struct ArchiveStamps {
    /// The archive or its segments: path, real path and stamp.
    files: Vec<(PathBuf, PathBuf, Stamp)>,
    namesyms: Vec<(PathBuf, PathBuf, Stamp)>,
    /// The real folders in which a new file would matter.
    folders: Vec<PathBuf>,
    visited: VisitedPaths,
}

impl ArchiveStamps {
    fn take(disk: &Disk, path: &Path, location: &Location) -> Self {
        let mut stamps = Self::default();
        let (mut files, mut namesyms) = (vec![path.to_owned()], Vec::new());
        if let &Location::Segments { ref folder, id } = location {
            files.clear();
            for (folder, is_own) in [(folder.clone(), true), (folder.join(".."), false)] {
                let Ok(listing) = SegmentFolder::read(disk, &folder, &mut stamps.visited) else {
                    continue;
                };
                stamps.folders.extend(stamps.visited.last().cloned());
                namesyms.extend(listing.namesyms(id));
                if is_own {
                    files = listing.segments(id);
                }
            }
        }
        let mut stamp = |path: PathBuf| {
            let (real, metadata) = disk.resolve(&path, &mut stamps.visited).ok()?;
            let stamp = Stamp::of_path(&real, &metadata);
            Some((path, real, stamp))
        };
        stamps.files = files.into_iter().map_while(&mut stamp).collect();
        stamps.namesyms = namesyms.into_iter().filter_map(stamp).collect();
        stamps
    }

    pub fn is_touched_by(&self, changes: &DiskChanges) -> bool {
        let has_news =
            |folder| changes.at(folder).is_some_and(|at| at.names().any(|(_, marked)| marked));
        self.visited.iter().any(|real| changes.touch(real))
            || self.folders.iter().map(PathBuf::as_path).any(has_news)
    }

    /// What `changes` saw of the writers of each of its files.
    pub fn writes(&self, changes: &DiskChanges) -> impl Iterator<Item = (&Path, Change)> {
        self.real_paths().filter_map(|real| Some((real, changes.write(real)?)))
    }

    /// Of the archive, or of its segments.
    pub fn real_paths(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(_, real, _)| &**real)
    }

    /// The folders that must be watched to notice any change to this.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        let above = self.visited.iter().flat_map(|real| real.ancestors().skip(1));
        above.chain(self.folders.iter().map(PathBuf::as_path))
    }
}

impl ArchiveLayer {
    /// `path` is a file, or a folder with segments in it.
    pub fn open(context: &Context, path: &Path) -> Result<Self> {
        Self::open_encoded(context, path, None)
    }

    pub fn open_encoded(context: &Context, path: &Path, encoding: Option<String>) -> Result<Self> {
        Self::open_at(context, path, locate(context, path)?, encoding)
    }

    /// A layer that holds nothing but the file at `path`.
    pub fn open_whole(context: &Context, path: &Path) -> Result<Self> {
        Self::open_at(context, path, Location::Whole, None)
    }

    fn open_at(
        context: &Context,
        path: &Path,
        location: Location,
        encoding: Option<String>,
    ) -> Result<Self> {
        let stamps = ArchiveStamps::take(&context.disk, path, &location);
        let archive = Arc::new(Archive::new(
            read(context, path, &location, encoding.as_deref()).at(path)?,
            LayerId::unused(),
        ));
        let mut layer = Self {
            version: 0,
            path: path.into(),
            given: path.into(),
            place: Place::default(),
            is_mod: false,
            location,
            encoding,
            archive,
            naming: None,
            volume_name: None,
            stamps,
        };
        layer.find_names(context)?;
        Ok(layer)
    }

    pub fn stamps_now(&self, context: &Context) -> ArchiveStamps {
        ArchiveStamps::take(&context.disk, &self.path, &self.location)
    }

    /// The version that `stamps` saw. If only its name files differ, the archive stays as it is,
    /// unless it is known to have been `written` to.
    pub fn reopen(&self, context: &Context, stamps: ArchiveStamps, written: bool) -> Result<Self> {
        let mut next = Self { stamps, version: self.version + 1, ..self.clone() };
        if written || next.stamps.files != self.stamps.files {
            let reader = read(context, &self.path, &self.location, self.encoding.as_deref())
                .at(&self.path)?;
            next.archive = Arc::new(Archive::new(reader, self.archive.layer));
        }
        next.find_names(context)?;
        Ok(next)
    }

    fn find_names(&mut self, context: &Context) -> Result<()> {
        let namesyms = self.stamps.namesyms.iter().map(|(path, ..)| &**path);
        let naming = self.archive.volume().map(|volume| names::gather(context, volume, namesyms));
        self.naming = naming.transpose()?.map(Arc::new);
        if let Location::Segments { folder, id } = &self.location {
            let listing = SegmentFolder::read(&context.disk, folder, &mut VisitedPaths::new())?;
            self.volume_name = listing.name(*id, context.volume.as_deref());
        }
        Ok(())
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    /// Which of its entries are left out.
    pub fn filter(&self, context: &Context) -> Result<Filter> {
        let (archive, mut filter) = (&self.archive, Filter::new(self.is_mod));
        for top in Filter::tops(&self.place).filter(|_| archive.format().is_general) {
            let wanted = path::join(top, IGNORE_FILE);
            let is_it = |path: &[u8]| {
                path.ends_with(IGNORE_FILE) && Case::Insensitive.same(&path::tidy(path), &wanted)
            };
            let found = (0..archive.len()).find(|&entry| archive.path(entry).is_some_and(is_it));
            if let Some(entry) = found.filter(|&entry| archive.size(entry) <= LARGEST_IGNORE_FILE) {
                let bytes =
                    archive.open(entry).and_then(|it| it.read()).map_err(|it| it.about(&wanted))?;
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

    /// Whether any file that `stamps` saw is one of this version, changed in location.
    pub fn is_rewritten_in(&self, stamps: &ArchiveStamps) -> bool {
        let rewritten = |(source, (.., now)): (&Source, &(_, _, Stamp))| {
            source.stamp().same_file(now) && source.stamp() != now
        };
        self.archive.sources().iter().zip(&stamps.files).any(rewritten)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn archive(&self) -> &Arc<Archive> {
        &self.archive
    }

    pub fn naming(&self) -> Option<&Arc<Naming>> {
        self.naming.as_ref()
    }

    pub fn stamps(&self) -> &ArchiveStamps {
        &self.stamps
    }

    /// A volume's name, if it could be guessed.
    pub fn volume_name(&self) -> Option<&str> {
        self.volume_name.as_deref()
    }

    pub fn volume_id(&self) -> Option<VolumeId> {
        match self.location {
            Location::File | Location::Whole => None,
            Location::Segments { id, .. } => Some(id),
        }
    }

    /// The folder of a volume's segments.
    pub fn segment_folder(&self) -> Option<&Path> {
        match &self.location {
            Location::File | Location::Whole => None,
            Location::Segments { folder, .. } => Some(folder),
        }
    }
}

fn locate(context: &Context, path: &Path) -> Result<Location> {
    let (disk, visited) = (&context.disk, &mut VisitedPaths::new());
    let (real, metadata) = disk.resolve(path, visited).at(path)?;
    if metadata.is_dir() {
        let id =
            SegmentFolder::read(disk, path, visited)?.choose(disk, context.volume.as_deref())?;
        return Ok(Location::Segments { folder: path.into(), id });
    }
    // A link to a segment need not be named like one.
    let stem = |file: &Path| segments::stem(path::bytes(file.file_name()?));
    let Some((file, stem)) = [path, &real].into_iter().find_map(|file| Some((file, stem(file)?)))
    else {
        return Ok(Location::File);
    };
    let folder = file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
    Ok(match SegmentFolder::read(disk, folder, visited)?.owner(disk, stem)? {
        Some(id) => Location::Segments { folder: folder.into(), id },
        None => Location::File,
    })
}

fn read(
    context: &Context,
    path: &Path,
    location: &Location,
    encoding: Option<&str>,
) -> Result<Box<dyn Reader>> {
    let open = |path: &Path| context.disk.open(path, &mut VisitedPaths::new());
    let mut options = context.open_options();
    options.encoding = encoding.map(String::from).or(options.encoding);
    let (folder, id) = match location {
        Location::File => return read_file(open(path)?, &options),
        Location::Whole => return (single::FORMAT.open)(open(path)?, &options),
        Location::Segments { folder, id } => (folder, id),
    };

    let paths = SegmentFolder::read(&context.disk, folder, &mut VisitedPaths::new())?.segments(*id);
    let Some(first) = paths.first() else {
        let cause = format!("a damaged volume: its first segment, {}, is missing", id.file_name(0));
        return Err(Error::corrupt(cause));
    };
    let segments = paths.iter().map(|path| open(path)).collect::<Result<Vec<_>>>()?;
    // Whoever publishes a volume moves the old segment 0 away first.
    if !open(first)?.stamp().same_bytes(segments[0].stamp()) {
        return Err(Error::changed());
    }
    Ok(Box::new(Volume::open(path, Some(*id), segments)?))
}

fn read_file(source: Source, options: &OpenOptions) -> Result<Box<dyn Reader>> {
    let name = source.path().file_name().map(path::bytes).unwrap_or_default();
    match formats::recognise(&source)? {
        Some(format) => (format.open)(source, options),
        None if segments::stem(name).is_some() => {
            Err(Error::corrupt("a segment of a volume whose first segment is missing or damaged"))
        }
        None => Err(formats::explain(&source)?),
    }
}
