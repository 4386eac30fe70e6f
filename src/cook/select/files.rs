//! Chooses among the files of a tree, by the engine's rules and the user's.

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt, HashSet};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::item::{Item, Origin};
use crate::cook::own_names;
use crate::cook::request::{Job, Skip, Target};
use crate::error::{At, Error, Result, ensure};
use crate::format::Format;
use crate::inspect::packable::{PackRules, SkipKind, Skipped};
use crate::layer::{File, INCLUDE_FILE, Layer, LayerId};
use crate::path::{self, Case, Escaped};
use crate::tree::{Folder, LayerFolder};

use crate::{archive, junk, limits, pak};

/// What will be packed, and what will not.
#[derive(Default)]
pub struct Selection {
    pub items: Vec<Item>,
    pub skipped: Vec<Skip>,
    /// The paths that get a whiteout.
    pub deletions: Vec<Vec<u8>>,
}

pub fn choose(job: &Job, rules: &PackRules) -> Result<Selection> {
    // An archive is taken whole, so whatever replaces one of its entries is taken too.
    let parts = job.stack.layer_roots();
    let replaces_an_entry =
        |path: &[u8]| parts.iter().any(|part| part.has_packed(path::without_self(path)));
    let rule = |shown: &[u8], file: Option<&File>| {
        rules.why_skipped(shown, file).filter(|_| !replaces_an_entry(shown))
    };
    let is_wanted = |shown: &[u8]| rule(shown, job.stack.find_file(shown).as_ref()).is_none();
    let (spellings, selection) =
        rayon::join(|| refuse_lost_spellings(job, is_wanted), || take_files(job, rule));
    spellings.and(selection)
}

/// Chooses the files to pack. `rule` says why a loose file is skipped, if it is.
fn take_files(
    job: &Job,
    rule: impl Fn(&[u8], Option<&File>) -> Option<Skipped>,
) -> Result<Selection> {
    let Job { request, stack, .. } = job;
    let files = if request.target == Target::Static {
        stack.root().files(b"")
    } else {
        stack.files_as_stored()
    };
    let mut selection = Selection { items: Vec::with_capacity(files.len()), ..Default::default() };

    let mut keys = StoredKeys::new(job);
    // Godot minds letter case, so a file must be spelled as the pack that it joins has it.
    let model = job.source_pack().filter(|_| request.target == Target::Pck);
    for (shown, file) in files {
        let shown = &shown;
        let file = &file;

        if shown == INCLUDE_FILE || (file.loose().is_some() && own_names::is_staging(shown)) {
            continue;
        }
        let is_beside_pack = request.target == Target::Pck
            && stack.roles().game_archive.is_some()
            && stack.roles().game_folder == Some(file.layer());
        if is_beside_pack {
            continue;
        }
        let rule = match file {
            File::Loose(_) => rule(shown, Some(file)),
            File::Packed(archive, _)
                if archive.format().is_general_purpose && !request.choice.all =>
            {
                download_rule(request.target, shown)
            }
            _ => None,
        };
        if let Some(Skipped { rule, kind }) = rule {
            selection.skipped.push(Skip { path: path::text(shown), rule, kind: Some(kind) });
            continue;
        }
        let path = match keys.find(shown, file) {
            Some(key) => key,
            None => {
                let mut path = stored_path(request.target, shown).at(stack.layer_path(file))?;
                if let Some((pack, _)) = model.filter(|_| !shown.starts_with(b"@renamed/")) {
                    let owner = job.base.filter(|base| base.layer(pack.id()).is_some());
                    path = owner.unwrap_or(stack).path_as_in(pack, &path, file);
                }
                path
            }
        };
        // A pak's entries and decoded loose files have lost their wrapping already.
        let is_decoded = match file {
            File::Packed(archive, _) => *archive.format() == pak::FORMAT,
            File::Loose(_) => !request.source.reading.raw,
            File::Derived(_) => true,
        };
        let unwraps = matches!(request.target, Target::Pak | Target::Static) && !is_decoded;
        let unwraps = unwraps.then_some(request.source.reading.pepper);
        selection.items.push(Item { unwraps, ..Item::new(path, Origin::File(file.clone())) });
    }
    selection.items.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    refuse_clashes(job, &selection.items).map(|()| selection)
}

/// Why an entry of a zip or 7z is skipped, though an archive is otherwise taken whole.
fn download_rule(target: Target, path: &[u8]) -> Option<Skipped> {
    if target == Target::Pak && pak::media::asset_replaced_by(path).is_some() {
        let rule = "a preview, which --previews bakes into its asset".into();
        return Some(Skipped { rule, kind: SkipKind::OtherType });
    }
    let is_fork = path::components(path).any(junk::is_apple_double);
    is_fork.then(|| Skipped { rule: junk::FORK_RULE.into(), kind: SkipKind::Junk })
}

/// Fails if the output's format cannot tell two of the paths apart.
fn refuse_clashes(job: &Job, items: &[Item]) -> Result<()> {
    let (key, clash): (fn(&Item) -> Vec<u8>, _) = match job.request.target {
        Target::Cecal => (
            |item| Case::Insensitive.key(&item.path).into(),
            "are one path to a cecal, which ignores case",
        ),
        Target::Pak | Target::Pck | Target::Static | Target::Zip => {
            (|item| item.path.clone(), "are one path")
        }
        _ => (|item| item.hash().digits().into(), "have the same hash"),
    };
    // A hash of each key takes a fraction of the memory that the keys would.
    let mut hashes: Vec<_> = items.par_iter().map(|item| (xxh3_64(&key(item)), item)).collect();
    hashes.par_sort_unstable_by_key(|&(hash, _)| hash);
    for alike in hashes.chunk_by(|a, b| a.0 == b.0).filter(|group| group.len() > 1) {
        let mut seen = HashMap::new();
        if let Some((a, b)) =
            alike.iter().find_map(|&(_, item)| Some((seen.insert(key(item), item)?, item)))
        {
            let mut names = [a, b].map(|item| shown_path(job, item));
            names.sort();
            let cause = format!(
                "'{}' and '{}' {clash}; rename or exclude one",
                Escaped(&names[0]),
                Escaped(&names[1])
            );
            return Err(Error::refused(cause)
                .at(b.file().map_or("".as_ref(), |file| job.stack.layer_path(file))));
        }
    }
    Ok(())
}

/// The path that the user knows an item by. It takes a walk through the tree.
fn shown_path(job: &Job, item: &Item) -> Vec<u8> {
    let mut shown = item.path.clone();
    job.stack.root().walk(b"", &mut |path, node| {
        if node.file().map(File::version_id) == item.file().map(File::version_id) {
            shown = path.into();
        }
    });
    shown
}

/// The keys in the sources that have the output's format. The tree tidies a key such as `x//y`, but
/// the engine asks for its very bytes, so those must be kept.
struct StoredKeys {
    format: Option<&'static Format>,
    /// The roots of those sources, from the top down.
    roots: Vec<Arc<Folder>>,
    /// For the sources that have renamed entries: the first entry with each key.
    firsts: HashMap<LayerId, HashMap<Vec<u8>, u32>>,
}

impl StoredKeys {
    fn new(job: &Job) -> Self {
        let stack = job.stack;
        let is_as_stored = !stack.has_subdir()
            && stack.layers().iter().all(|layer| {
                layer.loose().is_some()
                    || layer.place().is_whole_layer_at_root()
                    || layer.format().is_some_and(|layer| layer.is_general_purpose)
            });
        let format = job
            .request
            .target
            .single_file()
            .filter(|format| is_as_stored && !format.is_general_purpose);
        let root = |part| match part {
            LayerFolder::Packed(layer, root) if stack.layer(layer)?.format() == format => {
                Some(root)
            }
            _ => None,
        };
        Self {
            format,
            roots: stack.layer_roots().into_iter().rev().filter_map(root).collect(),
            firsts: HashMap::default(),
        }
    }

    /// The key of the file, or of the entry that it replaces, if that is not what the tree shows.
    fn find(&mut self, shown: &[u8], file: &File) -> Option<Vec<u8>> {
        let replaced = self.roots.iter().filter_map(|root| {
            root.descend(path::components(path::without_self(shown)))?.1.own_file().cloned()
        });
        let (archive, entry) =
            std::iter::once(file.clone()).chain(replaced).find_map(|file| match file {
                File::Packed(archive, entry) if Some(archive.format()) == self.format => {
                    Some((archive, entry))
                }
                _ => None,
            })?;
        let key = archive.path(entry as usize)?;
        let case = archive.format().case;
        if *archive.format() == archive::FORMAT && archive::writer::check_path(key).is_err() {
            return None;
        } else if !shown.starts_with(b"@renamed/") {
            return (path::normalise(key) != key).then(|| key.into());
        }
        // A later entry with the very same key has no place but the one that the tree gives it.
        let firsts = self.firsts.entry(archive.layer).or_insert_with(|| {
            let pair = |entry| Some((case.key(archive.path(entry)?).into_owned(), entry as u32));
            (0..archive.len()).rev().filter_map(pair).collect()
        });
        (firsts.get(&*case.key(key)) == Some(&entry)).then(|| key.into())
    }
}

fn stored_path(target: Target, shown: &[u8]) -> Result<Vec<u8>> {
    if target == Target::Static {
        return Ok(shown.into());
    }
    // A loose file's name can have a `\` in it, which every engine takes for a separator.
    let path = path::normalise(path::without_self(shown));
    let is_usable = !path.is_empty() && path::components(&path).all(path::is_safe);
    ensure!(is_usable, refused, "'{}' cannot be a path in an archive; rename it", Escaped(shown));
    limits::check_path_length(path.len())?;
    limits::check_depth(path::components(&path).count())?;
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
        // A hash of each key takes a fraction of the memory that the keys would.
        let hash = |path: &[u8]| xxh3_64(&Case::Insensitive.key(path));
        let mut hashes = Vec::new();
        layer.root().visit(b"", &mut |path, _| hashes.push(hash(path)));
        hashes.sort_unstable();
        let repeated: HashSet<_> =
            hashes.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]).collect();
        if repeated.is_empty() {
            continue;
        }
        let mut seen = HashMap::default();
        let mut clash = None;
        layer.root().visit(b"", &mut |path, file| {
            let is_served =
                || job.stack.find_file(path).is_some_and(|served| served.layer() == file.layer());
            if repeated.contains(&hash(path))
                && let Some(other) =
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
