//! Finds where a mod belongs, by matching its paths with those of the layers beneath it.
//!
//! Two paths match if they end alike. What is left of them says which of the mod's folders would go
//! where: `Red/ui/a.png` and `assets/ui/a.png` vote for `Red` at `assets`.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::error::{Error, Result};
use crate::layer::{Archive, Context, Layer, LayerId, Place};
use crate::litter::is_paperwork;
use crate::pak::media::asset_of;
use crate::path::{self, Case, Escaped, escaped};
use crate::volume::{NameHash, hashed};

/// A name that more files than this have says nothing.
const MOST_NAMESAKES: usize = 200;
const MOST_LISTED: usize = 12;
const CASE: Case = Case::Insensitive;

/// How a layer fits the layers beneath it.
pub enum Fit {
    AsItStands,
    Nowhere,
    At(Place),
    /// These fit equally well.
    Several(Vec<Place>),
}

/// The evidence for one place.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Votes {
    files: usize,
    folders: usize,
}

/// The paths of some layers, by their last names.
#[derive(Default)]
pub struct Beneath {
    /// Only the names that the layers to be placed have are recorded.
    files: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    folders: HashMap<Vec<u8>, Vec<Vec<u8>>>,
    known_folders: HashSet<Vec<u8>>,
    /// Their entries may be known only by hash.
    volumes: Vec<Arc<Archive>>,
}

/// The paths by which a layer can be matched. An image or a sound counts as the asset that it replaces.
pub fn assets_of(layer: &Layer) -> Vec<Vec<u8>> {
    let mut paths = Vec::new();
    layer.visit_paths(&mut |path| {
        paths.extend((!is_paperwork(path)).then(|| asset_of(path).unwrap_or(path).to_vec()))
    });
    paths
}

fn last_name(path: &[u8]) -> Vec<u8> {
    CASE.key(path::split(path).1).into()
}

fn folders_above(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    memchr::memrchr_iter(b'/', path).map(|at| &path[..at])
}

/// What is left of two paths without the parts in which they end alike.
fn vote(mut ours: &[u8], mut theirs: &[u8]) -> Place {
    while !ours.is_empty() && CASE.same(path::split(ours).1, path::split(theirs).1) {
        (ours, theirs) = (path::split(ours).0, path::split(theirs).0);
    }
    Place { from: ours.into(), to: theirs.into() }
}

fn is_within(inner: &[u8], outer: &[u8]) -> bool {
    path::strip_folder(CASE, inner, outer).is_some_and(|rest| !rest.is_empty())
}

impl Beneath {
    /// Ready to match these paths.
    pub fn for_paths<'a>(paths: impl Iterator<Item = &'a Vec<u8>>) -> Self {
        Self { files: paths.map(|path| (last_name(path), Vec::new())).collect(), ..Self::default() }
    }

    /// Adds a layer, less its top folders that are `left_out`.
    pub fn add(&mut self, layer: &Layer, left_out: &[Vec<u8>]) {
        let mut last_folder = Vec::new();
        layer.visit_paths(&mut |path| {
            if left_out.iter().any(|folder| is_within(path, folder)) {
                return;
            }
            let (folder, name) = path::split(path);
            if let Some(known) = self.files.get_mut(&*CASE.key(name))
                && known.len() <= MOST_NAMESAKES
                && !known.iter().any(|it| CASE.same(it, path))
            {
                known.push(path.into());
            }
            if folder != last_folder {
                folder.clone_into(&mut last_folder);
                folders_above(path).all(|folder| self.add_folder(folder));
            }
        });
        if let Some(archive) =
            layer.archive().map(|it| it.archive()).filter(|it| it.volume().is_some())
        {
            self.volumes.push(archive.clone());
            hashed::TOP_FOLDERS.iter().for_each(|folder| _ = self.add_folder(folder));
        }
    }

    /// Returns whether it is new.
    fn add_folder(&mut self, folder: &[u8]) -> bool {
        let is_new = self.known_folders.insert(CASE.key(folder).into());
        if is_new {
            self.folders.entry(last_name(folder)).or_default().push(folder.into());
        }
        is_new
    }

    pub fn is_empty(&self) -> bool {
        self.known_folders.is_empty()
    }

    pub fn has_hashed(&self, path: &[u8]) -> bool {
        self.volumes
            .iter()
            .filter_map(|it| it.volume())
            .any(|it| it.find(&NameHash::of(path)).is_some())
    }

    /// The files beneath that end as `path` does.
    fn namesakes(&self, path: &[u8]) -> Vec<Vec<u8>> {
        let mut found = self.files.get(&last_name(path)).cloned().unwrap_or_default();
        let ends = memchr::memchr_iter(b'/', path).map(|at| &path[at + 1..]).chain([path]);
        for end in ends.filter(|_| !self.volumes.is_empty()) {
            for whole in [&b""[..], b"project", b"engine"].map(|top| path::join(top, end)) {
                if self.has_hashed(&whole) && !found.iter().any(|it| CASE.same(it, &whole)) {
                    found.push(whole);
                }
            }
        }
        found
    }

    pub fn fit(&self, paths: &[Vec<u8>]) -> Fit {
        let stands = |path: &Vec<u8>| {
            let top = folders_above(path).last().unwrap_or(path);
            self.known_folders.contains(&*CASE.key(top))
                || self.namesakes(path).iter().any(|it| CASE.same(it, path))
        };
        if paths.iter().any(stands) { Fit::AsItStands } else { choose(self.votes(paths)) }
    }

    /// Where most of these files would replace others, though they have a folder of the tree's already.
    pub fn better_fit(&self, paths: &[Vec<u8>]) -> Fit {
        let mut votes = self.votes(paths);
        votes.retain(|place, votes| !place.is_plain() && 2 * votes.files > paths.len());
        choose(votes)
    }

    fn votes(&self, paths: &[Vec<u8>]) -> BTreeMap<Place, Votes> {
        let (mut votes, mut sizes) =
            (BTreeMap::<Place, Votes>::new(), HashMap::<&[u8], usize>::default());
        for path in paths {
            let namesakes = Some(self.namesakes(path)).filter(|it| it.len() <= MOST_NAMESAKES);
            namesakes
                .iter()
                .flatten()
                .for_each(|it| votes.entry(vote(path, it)).or_default().files += 1);
            folders_above(path).for_each(|folder| *sizes.entry(folder).or_default() += 1);
        }
        for folder in sizes.keys() {
            let namesakes =
                self.folders.get(&last_name(folder)).filter(|it| it.len() <= MOST_NAMESAKES);
            namesakes
                .into_iter()
                .flatten()
                .for_each(|it| votes.entry(vote(folder, it)).or_default().folders += 1);
        }
        // One file of many may have a namesake by chance, and so may a folder within a new one.
        votes.retain(|Place { from, to }, votes| {
            let size = sizes.get(&from[..]).copied().unwrap_or(paths.len());
            match *votes {
                Votes { files, folders: 0 } => 2 * files >= size,
                Votes { files: 0, folders: 1 } => from.is_empty() || to.is_empty(),
                _ => true,
            }
        });
        votes
    }
}

fn choose(votes: BTreeMap<Place, Votes>) -> Fit {
    let best =
        votes.iter().max_by_key(|&(place, votes)| (votes, std::cmp::Reverse(place.from.len())));
    let Some((best, &most)) = best else { return Fit::Nowhere };
    // An option within a mod's main folder is no rival of that.
    let is_main = |(place, votes): &(&Place, &Votes)| {
        is_within(&best.from, &place.from) && place.to == best.to && votes.folders != 0
    };
    let (best, &most) = votes.iter().find(is_main).unwrap_or((best, &most));
    let is_rival = |(place, votes): &(&Place, &Votes)| match place.from == best.from {
        true => **votes == most,
        false => {
            let is_apart =
                !is_within(&place.from, &best.from) && !is_within(&best.from, &place.from);
            is_apart && (place.to == best.to || votes.files >= most.files)
        }
    };
    let mut rivals: Vec<_> = votes.iter().filter(is_rival).map(|it| it.0.clone()).collect();
    // Of the ways to read one option, the outermost is enough.
    let all = rivals.clone();
    rivals.retain(|inner| !all.iter().any(|outer| is_within(&inner.from, &outer.from)));
    if rivals.len() > 1 { Fit::Several(rivals) } else { Fit::At(best.clone()) }
}

/// How to ask for each of these places in `layer`.
pub fn spell_all(layer: &Layer, places: &[Place]) -> String {
    let mut list: Vec<_> =
        places.iter().take(MOST_LISTED).map(|it| it.spelt(layer.path())).collect();
    list.extend(
        (places.len() > MOST_LISTED).then(|| format!("and {} more", places.len() - MOST_LISTED)),
    );
    list.join(", ")
}

/// The folders in a loose layer in which the user keeps mods, whether or not they are in use.
pub fn mod_folders_in(layer: &Layer, layers: &[Layer]) -> Vec<Vec<u8>> {
    let Some(own) = layer.loose().filter(|it| !layer.is_mod() && it.real().has_root()) else {
        return Vec::new();
    };
    let reals = layers.iter().filter(|it| it.id() != layer.id()).filter_map(|other| match other {
        Layer::Loose(other) => Some(other.real()),
        Layer::Archive(archive) => archive.stamps().real_paths().next().filter(|_| other.is_mod()),
    });
    let inner = reals
        .filter_map(|real| Some(path::normalise(path::bytes(real.strip_prefix(own.real()).ok()?))));
    let holder = |inner: Vec<u8>| {
        Some(path::split(&inner).0.to_vec()).filter(|it| !it.is_empty()).unwrap_or(inner)
    };
    inner.map(holder).filter(|it| !it.is_empty()).collect::<HashSet<_>>().into_iter().collect()
}

/// Gives each of the layers in `unplaced` its place. A failure comes with the layer that it is about.
pub fn place(
    context: &Arc<Context>,
    layers: &mut [Layer],
    unplaced: &HashSet<LayerId>,
) -> Result<(), (LayerId, Error)> {
    let is_free = |layer: &&Layer| {
        let is_fixed = |archive: &Arc<Archive>| archive.is_patch() || archive.volume().is_some();
        unplaced.contains(&layer.id())
            && !layer.archive().map(|it| it.archive()).is_some_and(is_fixed)
    };
    let mut paths: HashMap<_, _> =
        layers.iter().filter(is_free).map(|it| (it.id(), assets_of(it))).collect();
    let mut beneath = Beneath::for_paths(paths.values().flatten());
    for at in 0..layers.len() {
        let (id, layer) = (layers[at].id(), &mut layers[at]);
        let own = paths.remove(&id);
        match own.as_ref().map(|paths| beneath.fit(paths)) {
            Some(Fit::At(found)) => {
                let outside = own.iter().flatten().filter(|path| !is_within(path, &found.from));
                let left_out = match &Vec::from_iter(outside)[..] {
                    [] => String::new(),
                    [only] => format!("; {} is left out", Escaped(only)),
                    [first, rest @ ..] => {
                        format!("; {} and {} more are left out", Escaped(first), rest.len())
                    }
                };
                log::info!("{}: {found}{left_out}", escaped(layer.path()));
                let from = path::normalise(&path::join(&layer.place().from, &found.from));
                layer.set_place(context, Place { from, ..found }).map_err(|error| (id, error))?;
            }
            Some(Fit::Several(places)) => {
                let hint = format!("name one or more of {}", spell_all(layer, &places));
                let error = Error::refused("it fits in several ways, and arcfs does not guess");
                return Err((id, error.hint(hint).at(layer.path())));
            }
            _ => {}
        }
        if paths.is_empty() {
            break;
        }
        beneath.add(&layers[at], &mod_folders_in(&layers[at], layers));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const GAME: &str = "assets/ui/a.png assets/ui/b.png assets/audio/c.ogg assets/ui/init.lua old/x/d.png new/x/d.png README.txt";

    fn fit(paths: &str) -> String {
        let paths: Vec<Vec<u8>> =
            paths.split(' ').map(Into::into).filter(|it: &Vec<u8>| !is_paperwork(it)).collect();
        let mut beneath = Beneath::for_paths(paths.iter());
        for path in GAME.split(' ').map(str::as_bytes) {
            beneath.files.entry(last_name(path)).or_default().push(path.into());
            folders_above(path).for_each(|folder| _ = beneath.add_folder(folder));
        }
        let spell =
            |place: &Place| format!("{}>{}", path::text(&place.from), path::text(&place.to));
        match beneath.fit(&paths) {
            Fit::AsItStands => "stands".into(),
            Fit::Nowhere => "nowhere".into(),
            Fit::At(place) => spell(&place),
            Fit::Several(places) => places.iter().map(spell).collect::<Vec<_>>().join(" or "),
        }
    }

    #[test]
    fn mods_as_people_lay_them_out() {
        for (paths, expected) in [
            ("Assets/UI/A.png", "stands"),
            ("assets/winter/ui/a.png", "stands"),
            ("assets/new.png Optional/assets/ui/a.png", "stands"),
            ("Red/assets/ui/a.png README.txt", "Red>"),
            ("Red/Red/ASSETS/new/e.png", "Red/Red>"),
            ("ui/a.png audio/new.ogg", ">assets"),
            ("ui/new.png", ">assets"),
            ("Red/ui/a.png Red/README.txt", "Red>assets"),
            ("a.png", ">assets/ui"),
            ("Red/assets/ui/a.png Red/Extra/assets/ui/a.png Red/Extra/assets/ui/b.png", "Red>"),
            ("Red/assets/ui/a.png Source/ui/a.psd", "Red>"),
            ("quest/init.lua quest/1.lua quest/2.lua", "nowhere"),
            ("quest/ui/new.png quest/main.lua", "nowhere"),
            ("Dark/ui/a.png Light/ui/a.png Light/ui/b.png", "Dark>assets or Light>assets"),
            ("M/0/assets/e.png M/1/assets/ui/a.png M/fomod/info.xml", "M/0> or M/1>"),
            ("x/d.png", ">new or >old"),
        ] {
            assert_eq!(fit(paths), expected, "{paths}");
        }
    }
}
