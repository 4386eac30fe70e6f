//! Where candidates for a volume's names come from: lists, name files and asset source folders.

use std::any::Any;
use std::path::Path;
use std::sync::Arc;

use foldhash::HashMap;

use super::naming::Naming;
use super::{NameHash, Volume, artifact, hashed, kind, namesym, nwb, shaders};
use crate::disk::VisitedPaths;
use crate::disk::disk_file::ReadAt;
use crate::disk::text::{read_file, read_text};
use crate::error::{At, Error, Result};
use crate::format::hashed::{EntryNames, HashedIndex, NameSource, NameSources, Offer};
use crate::path;

/// The names of a volume's entries, once all candidates have been tried.
struct KnownNames {
    naming: Naming,
    /// The made-up paths of the shaders, by entry. Each leads back to its entry's hash.
    shader_paths: HashMap<usize, Vec<u8>>,
}

impl KnownNames {
    fn new(mut naming: Naming) -> Self {
        naming.shrink();
        let mut shader_paths = HashMap::default();
        for (entry, shader, name) in naming.shaders() {
            let path = hashed::shader_path(shader, name.filter(|name| hashed::is_faithful(name)));
            if hashed::identify(&path::normalise(&path)).hash == shader.record.entry {
                shader_paths.insert(entry, path);
            }
        }
        Self { naming, shader_paths }
    }

    fn of(names: &dyn EntryNames) -> Option<&Self> {
        (names as &dyn Any).downcast_ref()
    }
}

impl EntryNames for KnownNames {
    fn name(&self, entry: usize) -> Option<&[u8]> {
        self.naming.name(entry)
    }

    fn shown_path(&self, entry: usize) -> Option<&[u8]> {
        let own = self.name(entry).filter(|name| hashed::is_faithful(name));
        own.or_else(|| self.shader_paths.get(&entry).map(Vec::as_slice))
    }

    fn count(&self) -> usize {
        self.naming.count()
    }

    fn offer_other_names(&self, offer: Offer) {
        for name in self.naming.shaders().filter_map(|(.., name)| name) {
            offer(name);
        }
    }

    fn is_same(&self, other: &dyn EntryNames) -> bool {
        Self::of(other).is_some_and(|other| other.naming == self.naming)
    }
}

impl HashedIndex for Volume {
    fn find_path(&self, path: &[u8]) -> Option<usize> {
        self.find(&NameHash::of(path))
    }

    fn top_folders(&self) -> &'static [&'static [u8]] {
        &hashed::TOP_FOLDERS
    }

    fn unnamed_folder(&self) -> &'static [u8] {
        hashed::UNNAMED
    }

    /// The entries are in the order of their hashes, which is also the order of these names.
    fn make_up_names(&self, entries: &[u32], add: Offer) -> Result<()> {
        let mut name = Vec::new();
        for (&entry, tag) in entries.iter().zip(self.tags(entries)?) {
            name.clear();
            name.extend_from_slice(&self.records()[entry as usize].hash.digits());
            name.push(b'.');
            name.extend_from_slice(kind::of(&tag).as_bytes());
            add(&name);
        }
        Ok(())
    }

    fn gather_names(&self, sources: &NameSources) -> Result<Arc<dyn EntryNames>> {
        let shaders = shaders::read(self).unwrap_or_else(|error| {
            (sources.warn)(error.hint("its shaders stay unnamed"));
            Vec::new()
        });
        let mut naming = Naming::new(self, shaders);
        for NameSource { path, piped } in sources.given {
            let (outcome, matches) = naming.learn(self, |offer| match piped {
                Some(bytes) => offer_lines(sources, path, bytes, offer),
                None => offer_path(sources, path, offer),
            });
            outcome?;
            // This is no fault for `--strict`: the names may be those of another volume in the stack.
            if matches == 0 {
                log::info!(
                    "{}: none of its names is in {}; give that volume's paths, one a line, or its \
                     asset source folder",
                    path::escaped(path),
                    path::escaped(self.data().path())
                );
            }
        }
        for path in &sources.found {
            if let (Err(error), _) = naming.learn(self, |offer| offer_path(sources, path, offer)) {
                (sources.warn)(error);
            }
        }
        Ok(Arc::new(KnownNames::new(naming)))
    }

    fn learn_names(
        &self,
        known: &dyn EntryNames,
        candidates: &dyn Fn(Offer),
    ) -> Option<Arc<dyn EntryNames>> {
        let known = &KnownNames::of(known)?.naming;
        let mut naming = known.clone();
        naming.learn(self, candidates);
        if naming == *known {
            return None;
        }
        Some(Arc::new(KnownNames::new(naming)))
    }
}

/// Offers the names in a file, or those that the files of an asset source folder lead to.
fn offer_path(sources: &NameSources, path: &Path, offer: Offer) -> Result<()> {
    let disk = sources.disk;
    let (real, metadata) = disk.resolve(path, &mut VisitedPaths::new()).at(path)?;
    if !metadata.is_dir() {
        return offer_lines(sources, path, &read_file(disk, path)?, offer);
    }
    for (relative, file) in (sources.files_in)(path)? {
        offer(&relative);
        if path::has_extension(&relative, "nwb") {
            let whole_path = path::join(path::bytes(&real), &relative);
            nwb::candidates(&whole_path, read_text(disk, &file)?.as_bytes(), &mut *offer);
        } else if path::has_extension(&relative, "namesym") {
            offer_lines(sources, &file, &read_file(disk, &file)?, offer)?;
        } else if path::has_extension(&relative, "nwba") {
            let artifact = artifact::read(&disk.open(&file, &mut VisitedPaths::new())?)?;
            for path in artifact.entries.iter().filter_map(|entry| entry.path.as_deref()) {
                offer(path);
            }
        }
    }
    Ok(())
}

/// Offers the names in a `.namesym` or a list of paths.
fn offer_lines(
    sources: &NameSources,
    file: &Path,
    bytes: &[u8],
    offer: &mut dyn FnMut(&[u8]),
) -> Result<()> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if memchr::memchr(0, text.as_bytes()).is_some() {
        let cause = "not a list of names: it is binary, or UTF-16 with no byte order mark";
        return Err(Error::unsupported(cause).hint("save it as UTF-8").at(file));
    }
    if malformed {
        let cause = format!("not all {}, so some names cannot match", encoding.name());
        (sources.warn)(Error::corrupt(cause).hint("save it as UTF-8").at(file));
    }
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
        let line = &text[start..end];
        start = end + 1;
        if let Some(name) = namesym::name(line.as_bytes()) {
            offer(&name);
            if name.trim_ascii().len() < name.len() {
                offer(name.trim_ascii());
            }
            continue;
        }
        // The line may be a name as it stands, or one with stray spaces, quotes or `./` around it.
        offer(line.as_bytes());
        let tidy = path::tidy(line.trim().trim_matches('"').as_bytes());
        if tidy != line.as_bytes() {
            offer(&tidy);
        }
    }
    Ok(())
}
