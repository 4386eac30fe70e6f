//! Chooses what goes into the output, and under which path.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

use super::{Job, Target, gather, manifest, publish};
use crate::disk;
use crate::error::{Error, Result, ensure};
use crate::glob::Globs;
use crate::layer::{File, Format, Layer, Payload};
use crate::pak::Pepper;
use crate::path::{self, Case, Escaped};
use crate::source::Stamp;
use crate::volume::artifact::Span;
use crate::volume::{NameHash, hashed};
use crate::{archive, limits};

pub enum Origin {
    File(File),
    /// A payload in a build artifact, which must still have this stamp.
    Artifact(PathBuf, Stamp, Span),
    Memory(Payload),
}

/// One entry of the output.
pub struct Item {
    /// As the output will know it.
    pub path: Vec<u8>,
    pub origin: Origin,
    /// Of its content. `measure` fills it in.
    pub size: u64,
    /// It is a container already, and so must not be wrapped again. Its content is what is inside.
    unwraps: Option<Pepper>,
}

impl Item {
    pub fn new(path: Vec<u8>, origin: Origin) -> Self {
        Self { path, origin, size: 0, unwraps: None }
    }

    pub fn file(&self) -> Option<&File> {
        if let Origin::File(file) = &self.origin { Some(file) } else { None }
    }

    /// Names the entry in an error.
    pub fn name_in(&self, error: Error) -> Error {
        error.about(&self.path)
    }

    pub fn open(&self) -> Result<Payload> {
        let payload = match &self.origin {
            Origin::File(file) => file.open()?,
            Origin::Memory(payload) => payload.clone(),
            Origin::Artifact(path, stamp, span) => {
                let source = disk::open(path)?;
                if source.stamp() != stamp {
                    return Err(Error::changed().at(path));
                }
                Payload::of_artifact(Arc::new(source), *span)
            }
        };
        let Some(pepper) = self.unwraps else { return Ok(payload) };
        let Some(header) = payload.container_header()? else { return Ok(payload) };
        payload.verify()?;
        Ok(payload.unwrap(&header, pepper))
    }

    /// The salt of the container that it came as. Wrapped with that, it is copied unchanged.
    pub fn own_salt(&self, payload: &Payload) -> Option<u32> {
        let is_from_a_pak = matches!(self.file(), Some(File::Packed(archive, _)) if archive.format() == Format::Pak);
        payload.salt().filter(|_| !is_from_a_pak)
    }

    pub fn hash(&self) -> NameHash {
        hashed::identify(&self.path).hash
    }
}

/// Learns the sizes, which opens each loose file. Returns their sum.
pub fn measure(items: &mut [Item]) -> Result<u64> {
    items.par_iter_mut().try_for_each(|item| {
        let size = match &item.origin {
            Origin::File(file) if item.unwraps.is_none() => file.size(),
            Origin::Artifact(.., span) => Ok(span.size),
            _ => item.open().map(|payload| payload.size()),
        };
        item.size = size.map_err(|error| item.name_in(error))?;
        Ok::<_, Error>(())
    })?;
    let total = items.iter().try_fold(0u64, |total, item| total.checked_add(item.size));
    total
        .filter(|&total| total < 1 << 62)
        .ok_or_else(|| Error::refused("the output would be too large"))
}

/// Fails if a loose file is not as it was when it was chosen.
pub fn ensure_unchanged(items: &[Item]) -> Result<()> {
    items
        .par_iter()
        .filter_map(|item| item.file()?.loose())
        .try_for_each(|file| file.ensure_unchanged())
}

#[derive(Default)]
pub struct Selection {
    /// Never empty.
    pub items: Vec<Item>,
    /// How many files of each extension were left out.
    pub skipped: BTreeMap<String, u64>,
}

pub fn select(job: &Job) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let engine = request.target.single_file().filter(|_| !request.all);
    for warning in stack.take_warnings() {
        match &warning.unread {
            Some(folder)
                if !request.include.is_empty() || engine.is_none_or(|it| it.enters(folder)) =>
            {
                return Err(warning
                    .error
                    .hint("its files would be missing; --exclude leaves it out"));
            }
            _ => warning.report(request.strict)?,
        }
    }

    let selection = match gather::gather(job)? {
        Some(items) => Selection { items, ..Selection::default() },
        None => choose_files(job, engine)?,
    };
    if selection.items.is_empty() {
        let skipped: u64 = selection.skipped.values().sum();
        let error = Error::refused("nothing to pack").at(stack.layers()[0].path());
        return Err(match skipped {
            0 => error,
            _ => error.hint(format!(
                "{skipped} files are not of the engine's types, and --all or --include takes them"
            )),
        });
    }
    limits::check_entries(selection.items.len() as u64)?;
    limits::check_name_bytes(selection.items.iter().map(|item| item.path.len() as u64).sum())?;
    Ok(selection)
}

fn choose_files(job: &Job, engine: Option<Format>) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let include = Globs::new(&request.include, stack.rules().case)?;
    // An archive is taken whole, so whatever replaces one of its entries is taken too.
    let parts = stack.root_parts();
    let replaces_an_entry = |path: &[u8]| parts.iter().any(|part| part.has_packed(path));
    let is_the_engines =
        |path: &[u8]| engine.is_none_or(|it| it.packs(path) && !manifest::is_named_like_one(path));
    let is_wanted = |shown: &[u8]| {
        let path = path::without_self(shown);
        is_the_engines(path) || include.covers(shown) || replaces_an_entry(path)
    };
    let (spellings, selection) =
        rayon::join(|| refuse_lost_spellings(job, is_wanted), || take_files(job, is_wanted));
    spellings.and(selection)
}

fn take_files(job: &Job, is_wanted: impl Fn(&[u8]) -> bool) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let files = if request.target == Target::Static {
        stack.root().files(b"")
    } else {
        stack.files_as_stored()
    };
    let mut selection = Selection { items: Vec::with_capacity(files.len()), ..Default::default() };
    let mut taken = HashMap::<Vec<u8>, &[u8]>::with_capacity(files.len());
    for (shown, file) in &files {
        if file.loose().is_some() && publish::is_staging(shown) {
            continue;
        } else if file.loose().is_some() && !is_wanted(shown) {
            let extension = path::text(path::extension(shown).unwrap_or_default());
            *selection.skipped.entry(extension).or_default() += 1;
            continue;
        }
        let path =
            stored_path(request.target, shown).map_err(|error| error.at(stack.layer_path(file)))?;
        let (key, clash) = match request.target {
            Target::Cecal => {
                (Case::Insensitive.key(&path).into(), "are one path to a cecal, which ignores case")
            }
            Target::Pak | Target::Static => (path.clone(), "are one path"),
            _ => (hashed::identify(&path).hash.digits().into(), "have the same hash"),
        };
        if let Some(other) = taken.insert(key, shown) {
            let cause = format!(
                "'{}' and '{}' {clash}; rename or exclude one",
                Escaped(other),
                Escaped(shown)
            );
            return Err(Error::refused(cause).at(stack.layer_path(file)));
        }
        // A pak's entries and decoded loose files have lost their wrapping already.
        let is_decoded = match file {
            File::Packed(archive, _) => archive.format() == Format::Pak,
            File::Loose(_) => !request.source.raw,
        };
        let unwraps = matches!(request.target, Target::Pak | Target::Static) && !is_decoded;
        let unwraps = unwraps.then_some(request.source.pepper);
        selection.items.push(Item { unwraps, ..Item::new(path, Origin::File(file.clone())) });
    }
    selection.items.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(selection)
}

fn stored_path(target: Target, shown: &[u8]) -> Result<Vec<u8>> {
    if target == Target::Static {
        return Ok(shown.into());
    }
    // A loose file's name can have a `\` in it, which every engine takes for a separator.
    let path = path::normalise(path::without_self(shown));
    let is_usable = !path.is_empty() && path::parts(&path).all(path::is_safe);
    ensure!(is_usable, refused, "'{}' cannot be a path in an archive; rename it", Escaped(shown));
    limits::check_path_length(path.len())?;
    limits::check_depth(path::parts(&path).count())?;
    if target == Target::Cecal {
        archive::writer::check_path(&path)?;
    }
    Ok(path)
}

/// A tree that ignores case serves one of two loose files that differ only in it. Packing that
/// tree would lose the other without a word.
fn refuse_lost_spellings(job: &Job, is_wanted: impl Fn(&[u8]) -> bool) -> Result<()> {
    if job.stack.rules().case == Case::Sensitive {
        return Ok(());
    }
    for layer in job.stack.layers().iter().filter_map(Layer::loose) {
        let (mut seen, mut clash) = (HashMap::default(), None);
        layer.root().visit(b"", &mut |path, file| {
            let is_served =
                || job.stack.find_file(path).is_some_and(|served| served.layer() == file.layer());
            if let Some(other) =
                seen.insert(Case::Insensitive.key(path).into_owned(), path.to_vec())
                && is_wanted(path)
                && is_served()
            {
                clash = Some(format!(
                    "'{}' and '{}' differ only in case",
                    Escaped(&other),
                    Escaped(path)
                ));
            }
        });
        if let Some(cause) = clash {
            return Err(Error::refused(cause).hint("rename or delete one").at(layer.path()));
        }
    }
    Ok(())
}
