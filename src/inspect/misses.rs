//! Finds the layers that miss their target, and says what was probably meant.

use foldhash::{HashMap, HashSet};
use unicode_normalization::UnicodeNormalization;

use crate::layer::{Basis, Layer, LayerId, Place};
use crate::litter::is_paperwork;
use crate::pak::media::asset_of;
use crate::path::{self, Case, Escaped, escaped};
use crate::tree::placement::{self, GamePaths};
use crate::tree::{Candidate, Content, Outcome, Part, Stack};

/// How many of one layer's near misses are named.
const MOST_NAMED: usize = 3;
/// So many names with one stem are a series, not a mistake.
const MOST_ALIKE: usize = 16;
const MOST_STUBS_TRIED: usize = 256;
/// A file of one of these types could be meant for one of another in the same list.
const KINDS: [&str; 3] =
    ["png jpg jpeg tga bmp gif dds webp oct", "wav ogg mp3 flac oct", "obj gltf glb fbx iqm oct"];
const ARCHIVES: &str = "zip 7z rar cecal pak vol pck";

/// What a layer probably meant to do, and does not.
pub struct Miss {
    pub layer: LayerId,
    pub note: String,
    /// The layer may well be meant only to add files.
    pub is_doubtful: bool,
}

/// Logs the misses as notes.
pub fn report(stack: &Stack) {
    if log::log_enabled!(log::Level::Info) {
        log(stack, &find(stack));
    }
}

pub fn log(stack: &Stack, misses: &[Miss]) {
    for Miss { layer, note, .. } in misses {
        if let Some(layer) = stack.layer(*layer) {
            log::info!("note: {}: {note}", escaped(layer.path()));
        }
    }
}

pub fn find(stack: &Stack) -> Vec<Miss> {
    let heights = stack.layers().iter().map(Layer::id).zip(0..).collect();
    let mut walk = Walk { stack, heights, replacing: HashSet::default(), near: HashMap::default() };
    walk.folder(&stack.root_parts(), b"");
    let Walk { replacing, mut near, .. } = walk;

    let roles = stack.roles();
    // No advice is given about what the user has placed.
    let is_examined = |layer: &&Layer| {
        !roles.is_the_games(layer.id())
            && roles.write_folder != Some(layer.id())
            && layer.place().basis != Basis::Directed
    };
    let mut misses = Vec::new();
    let mut game = None;
    for layer in stack.layers().iter().skip(1).filter(is_examined) {
        let mut notes = near.remove(&layer.id()).unwrap_or_default();
        if notes.len() > MOST_NAMED + 1 && !log::log_enabled!(log::Level::Debug) {
            let more = notes.split_off(MOST_NAMED).len();
            notes.push(format!("{more} more of its names nearly match; -v names them"));
        }
        let is_an_engines =
            !layer.is_mod() && layer.format().is_some_and(|format| !format.is_general);
        let is_as_meant = is_an_engines || layer.has_the_games_paths(&stack.context().disk);
        if !is_as_meant && !replacing.contains(&layer.id()) {
            let game = game.get_or_insert_with(|| {
                let own = |other: &&Layer| {
                    other.id() == stack.layers()[0].id()
                        || roles.is_the_games(other.id())
                        || replacing.contains(&other.id())
                        || other.format().is_some_and(|format| !format.is_general)
                };
                GamePaths::of(
                    stack.layers().iter().filter(own).filter(|other| !other.is_mod()),
                    stack.layers(),
                    stack.engines(),
                )
            });
            let whole = why_idle(stack, layer, game)
                .filter(|(_, is_doubtful)| notes.is_empty() || !is_doubtful);
            misses.extend(whole.map(|(note, is_doubtful)| Miss {
                layer: layer.id(),
                note,
                is_doubtful,
            }));
        }
        misses.extend(notes.into_iter().map(|note| Miss {
            layer: layer.id(),
            note,
            is_doubtful: false,
        }));
    }
    misses
}

fn has_one_of(path: &[u8], extensions: &str) -> bool {
    extensions.split(' ').any(|extension| path::has_extension(path, extension))
}

/// Explains why a layer replaces nothing. It returns a note, and whether the layer may be right all the
/// same.
fn why_idle(stack: &Stack, layer: &Layer, game: &GamePaths) -> Option<(String, bool)> {
    let paths = placement::assets_of(layer, stack.engines());
    let has_without_extension = |path: &&Vec<u8>| {
        let end = path::extension(path).map_or(0, |extension| extension.len() + 1);
        game.has_hashed(&path[..path.len() - end])
    };
    if paths.is_empty() {
        return layer.is_mod().then(|| ("it has no assets".into(), false));
    }
    if let Some(path) = paths.iter().find(has_without_extension) {
        let note =
            format!("{} replaces nothing; the volume has it with no extension", Escaped(path));
        return Some((note, false));
    }
    // A mod has had its advice when it was placed, and a build folder needs none.
    if layer.is_mod() || paths.iter().all(|path| has_one_of(path, "nwba list")) {
        return None;
    }
    let suggestions = placement::suggest(layer, game, stack.engines());
    if let Some(archive) =
        paths.iter().find(|path| has_one_of(path, ARCHIVES)).filter(|_| suggestions.is_none())
    {
        let note = format!(
            "it holds {}, which is not opened; give it as a layer of its own",
            Escaped(archive)
        );
        return Some((note, false));
    }
    let spelled = |places: &[Place]| {
        Vec::from_iter(places.iter().take(MOST_ALIKE).map(|place| layer.spell(place))).join(", ")
    };
    match suggestions.as_deref() {
        Some([]) => None,
        Some(only @ [_]) => {
            Some((format!("it replaces nothing; did you mean {}?", spelled(only)), false))
        }
        Some(places) => {
            Some((format!("it replaces nothing; did you mean one of {}?", spelled(places)), false))
        }
        None => Some(("nothing at its top is in the layers beneath, so it only adds".into(), true)),
    }
}

/// Goes through the folders that several layers have.
struct Walk<'a> {
    stack: &'a Stack,
    heights: HashMap<LayerId, usize>,
    /// The layers that replace or hide some asset.
    replacing: HashSet<LayerId>,
    /// For each layer, a note on each name that nearly matches one beneath.
    near: HashMap<LayerId, Vec<String>>,
}

impl Walk<'_> {
    fn folder(&mut self, parts: &[Part], folder: &[u8]) {
        if parts.iter().all(|part| part.layer() == parts[0].layer()) {
            return;
        }
        let rules = self.stack.rules();
        let mut candidates = rules.candidates(parts, folder.is_empty() && !self.stack.has_subdir());
        let mut names = Vec::new();
        for namesakes in rules.by_name(&mut candidates) {
            let first = namesakes[0];
            let last = namesakes[namesakes.len() - 1].layer;
            names.push((first, last));
            if first.layer == last {
                continue;
            }
            let path = path::join(folder, first.name);
            match rules.resolve(namesakes) {
                Outcome::Folder(_, parts) if !namesakes.iter().any(Candidate::is_whiteout) => {
                    self.folder(&parts, &path);
                }
                _ if is_paperwork(&path) => {}
                _ => self.replacing.extend(
                    namesakes
                        .iter()
                        .map(|candidate| candidate.layer)
                        .filter(|layer| *layer != first.layer),
                ),
            }
        }
        if names.iter().any(|(first, _)| first.layer != parts[0].layer()) {
            self.compare(folder, &names);
        }
    }

    /// Looks for names in one folder that nearly match. `names` has the lowest candidate to each name,
    /// and the highest layer that has it.
    fn compare(&mut self, folder: &[u8], names: &[(Candidate, LayerId)]) {
        let mut by_stem = HashMap::<_, Vec<_>>::default();
        for named in names {
            by_stem.entry(stem(named.0.name)).or_default().push(named);
        }
        let stack = self.stack;
        for (ours, _) in names {
            let is_its_stub = |theirs: &Candidate| {
                let is_ours = |source: &[u8]| {
                    let mut own =
                        std::iter::once(ours.name).chain(stack.engines().asset_of(ours.name));
                    own.any(|name| stack.rules().case.same(source, name))
                };
                self.heights[&theirs.layer] < self.heights[&ours.layer]
                    && stack.engines().source_of(theirs.name).is_some_and(is_ours)
            };
            let mut alike = by_stem[&stem(ours.name)].iter().take(MOST_STUBS_TRIED);
            if alike.any(|(theirs, _)| is_its_stub(theirs)) {
                self.replacing.insert(ours.layer);
                if !stack.imports() {
                    let path = path::join(folder, ours.name);
                    let note = "replaces the game's only under `arcfs play`, with --previews, or in a .pck";
                    self.near
                        .entry(ours.layer)
                        .or_default()
                        .push(format!("{} {note}", Escaped(&path)));
                }
                continue;
            }
            let is_its_asset = |theirs: &[u8]| {
                asset_of(ours.name).is_some_and(|asset| self.stack.rules().case.same(asset, theirs))
            };
            if self.stack.imports() && asset_of(ours.name).is_some() {
                // If it has no asset, that is a warning already.
                self.replacing.extend(
                    by_stem[&stem(ours.name)]
                        .iter()
                        .any(|(other, _)| is_its_asset(other.name))
                        .then_some(ours.layer),
                );
                continue;
            }
            let note =
                |cause: String| format!("{} {cause}", Escaped(&path::join(folder, ours.name)));
            let height = self.heights[&ours.layer];
            // A layer that has both names means both.
            let is_beneath = |(theirs, last): &&&(Candidate, LayerId)| {
                self.heights[&theirs.layer] < height
                    && *last != ours.layer
                    && !theirs.is_whiteout()
                    && (ours.is_whiteout() || ours.is_folder() == theirs.is_folder())
            };
            let alike = Some(&by_stem[&stem(ours.name)]).filter(|alike| alike.len() <= MOST_ALIKE);
            let cause = alike.into_iter().flatten().filter(is_beneath).find_map(|(theirs, _)| {
                let how = difference(ours.name, theirs.name, ours.is_folder())?;
                Some(format!("misses {}: {how}", Escaped(theirs.name)))
            });
            let backslash = || {
                ours.name
                    .contains(&b'\\')
                    .then(|| r"has `\` in its name, where a folder was meant".into())
            };
            let is_spoilt =
                ours.name.starts_with(path::WHITEOUT) && matches!(ours.what, Content::File(_));
            let cause = cause.or(is_spoilt.then(|| "hides nothing, since it is not empty".into()));
            if let Some(cause) =
                cause.or_else(backslash).filter(|_| !is_paperwork(&path::join(folder, ours.name)))
            {
                self.near.entry(ours.layer).or_default().push(note(cause));
            }
        }
    }
}

/// What all near misses of one name share.
fn stem(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let stem = name.trim().split('.').find(|part| !part.is_empty()).unwrap_or_default().trim_end();
    let numbered = stem
        .strip_suffix(')')
        .and_then(|stem| stem.rsplit_once('('))
        .filter(|(_, number)| number.parse::<u8>().is_ok());
    let stem = numbered
        .map_or(stem, |(before, _)| before)
        .trim_end()
        .trim_end_matches(" copy")
        .trim_end_matches(" -");
    if stem.is_ascii() { stem.into() } else { stem.nfc().collect() }
}

/// How `ours` goes wrong, if it is meant for `theirs`. They have the same stem.
fn difference(ours: &[u8], theirs: &[u8], is_folder: bool) -> Option<&'static str> {
    let same = |a: &[u8], b: &[u8]| Case::Insensitive.same(a, b);
    let composed = |name| String::from_utf8_lossy(name).nfc().collect::<String>().into_bytes();
    let rest = |name: &[u8]| {
        memchr::memchr(b'.', name).map_or(Vec::new(), |at| name[at..].to_ascii_lowercase())
    };
    let our_rest = rest(ours);
    let their_rest = rest(theirs);
    let is_kin = |kinds: &&str| has_one_of(ours, kinds) && has_one_of(theirs, kinds);
    let is_same_stem =
        same(&ours[..ours.len() - our_rest.len()], &theirs[..theirs.len() - their_rest.len()]);
    Some(if same(ours, theirs) {
        "they differ in letter case; --case insensitive makes them one"
    } else if same(&composed(ours), &composed(theirs)) {
        "they spell their accents in different Unicode forms, as macOS may"
    } else if same(ours.trim_ascii().strip_suffix(b".").unwrap_or(ours.trim_ascii()), theirs) {
        "it has a stray space or dot"
    } else if our_rest == their_rest {
        "it is named like a copy"
    } else if is_folder || !is_same_stem {
        return None;
    } else if our_rest
        .strip_prefix(&their_rest[..])
        .is_some_and(|more| more == their_rest || more == b".txt" || their_rest.is_empty())
    {
        "it has an extension too many"
    } else if asset_of(ours).is_some_and(|asset| same(asset, theirs)) {
        "it replaces that only under `arcfs play`, or with --previews"
    } else if their_rest == b".oct" && KINDS[..2].iter().any(is_kin) {
        "to replace an asset's content, its name must end in .oct.png or .oct.wav"
    } else if KINDS.iter().any(is_kin) {
        "it has another extension"
    } else {
        return None;
    })
}
