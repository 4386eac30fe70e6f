//! Merges JSON by key and by item. Whatever no version has changed keeps the original's bytes.

use std::sync::LazyLock;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::hunks::{Step, hunks, in_place, steps};
use super::json_parser::{Document, Kind, Node};
use super::sequence::{Collision, Edits, Merger, Owner, Piece, Refusal};
use super::text::Text;

/// The list whose one item is the top value.
const TOP: usize = usize::MAX;
/// The keys that identify an item of an array. An item can be renamed, but with another id it is another.
static ID_KEYS: LazyLock<[u64; 2]> =
    LazyLock::new(|| ["id", "uuid"].map(|key| xxh3_64(key.as_bytes())));
static NAME_KEY: LazyLock<u64> = LazyLock::new(|| xxh3_64(b"name"));

/// A new value, after its key if it has one.
struct Item {
    text: Vec<u8>,
    hash: (u64, u64),
}

impl PartialEq for Item {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash
    }
}

pub struct Json<'a> {
    original: &'a Document<'a>,
    line_end: &'static [u8],
    /// By the index of the object or array that they change.
    edits: HashMap<usize, Edits<Item>>,
    /// By the index of an object and the hash of a key that was added to it: the hash of the value.
    added_keys: HashMap<(usize, u64), (u64, Owner)>,
}

/// A node's key as it is written, without its quotes.
fn key_of(document: &Document, index: usize) -> String {
    let Node { key_start, start, .. } = document.nodes[index];
    let with_colon = String::from_utf8_lossy(document.slice(key_start, start));
    with_colon.rsplit_once('"').map_or("", |(key, _)| &key[1..]).into()
}

/// The hash of the value that an object has under one of these keys.
fn field(document: &Document, object: usize, keys: &[u64]) -> Option<u64> {
    let mut members = document.children(object).into_iter().map(|child| document.nodes[child]);
    members.find(|member| keys.contains(&member.key_hash)).map(|member| member.hash)
}

/// What an item of an array most likely keeps when it is edited.
fn identity(document: &Document, item: usize) -> u64 {
    let first = || Some(document.nodes[*document.children(item).first()?].hash);
    let named = field(document, item, &*ID_KEYS).or_else(|| field(document, item, &[*NAME_KEY]));
    named.or_else(first).unwrap_or(document.nodes[item].hash)
}

/// For each key of an object, its place among the children. It returns `None` if a key repeats.
fn places_by_key(document: &Document, children: &[usize]) -> Option<HashMap<u64, usize>> {
    let places: HashMap<_, _> =
        children.iter().map(|&child| document.nodes[child].key_hash).zip(0..).collect();
    (places.len() == children.len()).then_some(places)
}

impl<'a> Json<'a> {
    pub fn new(text: &Text, original: &'a Document<'a>) -> Self {
        Self {
            original,
            line_end: text.line_end(),
            edits: HashMap::default(),
            added_keys: HashMap::default(),
        }
    }

    /// Makes an item of a version's node. If it replaces the node `replaced`, it keeps that one's key.
    fn item(&self, version: &Document, index: usize, replaced: Option<usize>) -> Item {
        let node = version.nodes[index];
        let key = match replaced.map(|old| self.original.nodes[old]) {
            Some(old) => self.original.slice(old.key_start, old.start),
            None => version.slice(node.key_start, node.start),
        };
        let text = [key, version.slice(node.start, node.end)].concat();
        let lines: Vec<_> = text
            .split(|&byte| byte == b'\n')
            .map(|line| line.strip_suffix(b"\r").unwrap_or(line))
            .collect();
        Item { text: lines.join(self.line_end), hash: (node.key_hash, node.hash) }
    }

    /// The path from the top to the node `target`, such as `player.items[2]`.
    fn path_to(&self, target: usize) -> String {
        let mut path = String::new();
        let mut parent = 0;
        while parent != target {
            let children = self.original.children(parent);
            let place = children.partition_point(|&child| child <= target) - 1;
            match self.original.nodes[parent].kind {
                Kind::Object => path += &format!(".{}", key_of(self.original, children[place])),
                _ => path += &format!("[{place}]"),
            }
            parent = children[place];
        }
        path
    }

    fn contradiction(&self, node: usize, further_key: &str, earlier: Owner) -> Refusal {
        let place = match (self.path_to(node) + further_key).trim_start_matches('.') {
            "" => "the whole value".into(),
            path => format!("the key {path}"),
        };
        Refusal::Contradiction { place, earlier }
    }

    /// Changes the list of the children of `parent`.
    fn edit_list(
        &mut self,
        parent: usize,
        change: impl FnOnce(&mut Edits<Item>) -> Result<(), Collision>,
    ) -> Result<(), Refusal> {
        change(self.edits.entry(parent).or_default()).map_err(|Collision { index, earlier }| {
            let node = if parent == TOP {
                0
            } else {
                *self.original.children(parent).get(index).unwrap_or(&parent)
            };
            self.contradiction(node, "", earlier)
        })
    }

    /// Takes in the differences between the node `old`, which is at `place` in `parent`, and the
    /// version's node `new`.
    fn compare(
        &mut self,
        (parent, place, old): (usize, usize, usize),
        version: &Document,
        new: usize,
        owner: Owner,
    ) -> Result<(), Refusal> {
        let Node { kind, hash, .. } = self.original.nodes[old];
        if hash == version.nodes[new].hash {
            return Ok(());
        }
        let old_children = self.original.children(old);
        let new_children = version.children(new);
        match (kind, version.nodes[new].kind) {
            (Kind::Array, Kind::Array) => {
                self.edit_list(parent, |edits| edits.edit(place, owner))?;
                return self.compare_items(old, &old_children, version, &new_children, owner);
            }
            (Kind::Object, Kind::Object) => {
                if let Some(places) = places_by_key(self.original, &old_children)
                    && places_by_key(version, &new_children).is_some()
                {
                    self.edit_list(parent, |edits| edits.edit(place, owner))?;
                    return self.compare_members(
                        old,
                        &old_children,
                        places,
                        version,
                        &new_children,
                        owner,
                    );
                }
            }
            _ => {}
        }
        let item = self.item(version, new, Some(old));
        self.edit_list(parent, |edits| edits.replace(place..place + 1, vec![item], owner))
    }

    fn compare_members(
        &mut self,
        object: usize,
        old: &[usize],
        mut unmatched: HashMap<u64, usize>,
        version: &Document,
        new: &[usize],
        owner: Owner,
    ) -> Result<(), Refusal> {
        // A new key follows the one that it followed in the version, unless that has sorted its keys anew.
        let mut added = std::collections::BTreeMap::<usize, Vec<Item>>::new();
        let mut gap = 0;
        let mut is_in_order = true;
        for &member in new {
            let Node { key_hash, hash, .. } = version.nodes[member];
            if let Some(place) = unmatched.remove(&key_hash) {
                is_in_order &= place >= gap;
                gap = place + 1;
                self.compare((object, place, old[place]), version, member, owner)?;
                continue;
            }
            let (first, earlier) =
                *self.added_keys.entry((object, key_hash)).or_insert((hash, owner));
            if first != hash {
                return Err(self.contradiction(
                    object,
                    &format!(".{}", key_of(version, member)),
                    earlier,
                ));
            }
            if earlier == owner {
                added.entry(gap).or_default().push(self.item(version, member, None));
            }
        }
        if !is_in_order {
            added = [(old.len(), added.into_values().flatten().collect())].into();
        }
        let mut removed: Vec<_> = unmatched.into_values().collect();
        removed.sort_unstable();
        self.edit_list(object, |edits| {
            for (gap, items) in added {
                edits.replace(gap..gap, items, owner)?;
            }
            removed
                .into_iter()
                .try_for_each(|place| edits.replace(place..place + 1, Vec::new(), owner))
        })
    }

    fn compare_items(
        &mut self,
        array: usize,
        old: &[usize],
        version: &Document,
        new: &[usize],
        owner: Owner,
    ) -> Result<(), Refusal> {
        let original = self.original;
        let old_hashes: Vec<_> = old.iter().map(|&item| original.nodes[item].hash).collect();
        let new_hashes: Vec<_> = new.iter().map(|&item| version.nodes[item].hash).collect();
        // In a position, a colour or a map of tiles, each number means something by its place.
        let is_numbers = |item: &usize| {
            let first = original.nodes[*item..].iter().find(|node| node.kind != Kind::Array);
            first.is_some_and(|node| node.kind == Kind::Literal)
        };
        if old.len() == new.len() && old.first().is_some_and(is_numbers) {
            for place in in_place(&old_hashes, &new_hashes).into_iter().flat_map(|hunk| hunk.old) {
                self.compare((array, place, old[place]), version, new[place], owner)?;
            }
            return Ok(());
        }
        let is_alike = |from: usize, to: usize| is_same_item(original, old[from], version, new[to]);
        for hunk in hunks(&old_hashes, &new_hashes) {
            for step in steps(
                hunk,
                |at| identity(original, old[at]),
                |at| identity(version, new[at]),
                is_alike,
            ) {
                match step {
                    Step::Edit(place, to) => {
                        self.compare((array, place, old[place]), version, new[to], owner)?;
                    }
                    Step::Replace(hunk) => {
                        let items = new[hunk.new]
                            .iter()
                            .map(|&item| self.item(version, item, None))
                            .collect();
                        self.edit_list(array, |edits| edits.replace(hunk.old, items, owner))?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes a node of the original, with its key and its changes.
    fn write(&self, index: usize, out: &mut Vec<u8>) {
        let original = self.original;
        let node = original.nodes[index];
        let Some(edits) = self.edits.get(&index) else {
            return out.extend(original.slice(node.key_start, node.end));
        };
        let children = original.children(index);
        let nodes: Vec<_> = children.iter().map(|&child| original.nodes[child]).collect();
        let between =
            |before: usize| original.slice(nodes[before].end, nodes[before + 1].key_start);
        let first_start = nodes.first().map_or(node.start + 1, |first| first.key_start);
        let last_end = nodes.last().map_or(node.start + 1, |last| last.end);
        let separator = match nodes.len() {
            0 | 1 => [b",", original.slice(node.start + 1, first_start)].concat(),
            _ => between(0).into(),
        };
        out.extend(original.slice(node.key_start, first_start));
        let pieces = edits.pieces(children.len());
        // This is the place of the original's child that would come next.
        let mut next = 0;
        for (number, piece) in pieces.into_iter().enumerate() {
            let place = if let Piece::Kept(place) = piece { place } else { next };
            next = place + 1;
            match place {
                _ if number == 0 => {}
                1.. if place < children.len() => out.extend(between(place - 1)),
                _ => out.extend(&separator),
            }
            match piece {
                Piece::Kept(place) => self.write(children[place], out),
                Piece::New(item) => out.extend(&item.text),
            }
        }
        out.extend(original.slice(last_end, node.end));
    }
}

/// Whether an item of a version may be an edited item of the original, and not another in its place.
fn is_same_item(original: &Document, old: usize, version: &Document, new: usize) -> bool {
    let differs_in = |keys: &[u64]| {
        field(original, old, keys).zip(field(version, new, keys)).map(|(a, b)| a != b)
    };
    if let Some(differs) = differs_in(&*ID_KEYS) {
        return !differs;
    }
    if differs_in(&[*NAME_KEY]) != Some(true) {
        return true;
    }
    let members = |document: &Document, object| -> foldhash::HashSet<_> {
        let nodes = document.children(object).into_iter().map(|child| document.nodes[child]);
        nodes.map(|node| (node.key_hash, node.hash)).collect()
    };
    let before = members(original, old);
    2 * before.intersection(&members(version, new)).count() >= before.len()
}

impl<'a> Merger<'a> for Json<'a> {
    /// The version is parsed here, so that only one is in memory at a time.
    fn add(&mut self, version: &'a Text, owner: Owner) -> Result<bool, Refusal> {
        let Some(version) = Document::parse(&version.bytes).filter(|document| !document.is_lenient)
        else {
            return Err(Refusal::OtherKind);
        };
        self.compare((TOP, 0, 0), &version, 0, owner)?;
        Ok(version.nodes[0].hash != self.original.nodes[0].hash)
    }

    fn clear(&mut self) {
        self.edits.clear();
        self.added_keys.clear();
    }

    fn render(&self) -> Vec<u8> {
        let Node { start, end, .. } = self.original.nodes[0];
        let mut out = self.original.slice(0, start).to_vec();
        match self.edits.get(&TOP).and_then(|edits| edits.pieces(1).pop()) {
            Some(Piece::New(item)) => out.extend(&item.text),
            _ => self.write(0, &mut out),
        }
        out.extend(&self.original.text[end as usize..]);
        out
    }
}
