//! One folder of the tree.
//!
//! A tree may have millions of files, and a mount replaces it after every edit while readers still
//! use the old one. So a `Folder` is immutable and compact: its names lie in one buffer, and its
//! children in chunks that are shared with the folder's earlier versions. A change copies the
//! folders on the way to the changed file, and shares all others. Two trees can therefore be
//! compared quickly, by skipping the folders that have the same address.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::chunked::ChunkedVec;
use crate::layer::{File, LayerId, LooseFolder};
use crate::path::{self, Case, SELF};

/// One entry of a folder: a file or a subfolder.
#[derive(Clone)]
pub enum Node {
    File(File),
    Folder(Arc<Folder>),
}

impl Node {
    pub fn file(&self) -> Option<&File> {
        match self {
            Self::File(file) => Some(file),
            Self::Folder(_) => None,
        }
    }

    pub fn folder(&self) -> Option<&Arc<Folder>> {
        match self {
            Self::File(_) => None,
            Self::Folder(folder) => Some(folder),
        }
    }

    /// Whether this is a preview whose conversion has failed. Such a node stays in the tree, so
    /// whoever lists or looks up a name must skip it.
    pub fn is_absent(&self) -> bool {
        self.file().is_some_and(|file| file.why_absent().is_some())
    }

    /// Returns the file at this node's path. Some archives use one path for both a file and a
    /// folder. The tree then has the file as the folder's child `@self`, and this returns that
    /// child.
    pub fn own_file(&self) -> Option<&File> {
        self.file().or_else(|| self.folder()?.get(SELF)?.own_file())
    }

    /// Whether a dentry that the kernel has cached for `self` is still right for `other`. That is
    /// so if both are the same version of a file, or if both are folders.
    pub fn stands_for(&self, other: &Self) -> bool {
        self.file().map(File::version_id) == other.file().map(File::version_id)
    }
}

/// The names of a folder's children, packed into one buffer.
///
/// The names are listed in bytewise order, but are searched by the tree's case rule, which may sort
/// them in another way. A name's *position* is its index in the bytewise order, and its *rank* is
/// its index in the order of the case rule.
#[derive(PartialEq)]
pub struct Names {
    case: Case,
    text: Vec<u8>,
    /// For each name, the offset in `text` at which it ends.
    ends: Vec<u32>,
    /// For each rank, this has the position of that name. It is empty if the two orders are the
    /// same.
    folded: Vec<u32>,
}

impl Names {
    pub(super) fn with_capacity(case: Case, count: usize, bytes: usize) -> Self {
        Self {
            case,
            text: Vec::with_capacity(bytes),
            ends: Vec::with_capacity(count),
            folded: vec![],
        }
    }

    /// Appends a name. The name must sort after all others, both bytewise and by the case rule.
    pub(super) fn push(&mut self, name: &[u8]) {
        self.text.extend_from_slice(name);
        self.ends.push(self.text.len() as u32);
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, at: usize) -> &[u8] {
        let start = at.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.text[start as usize..self.ends[at] as usize]
    }

    /// Returns the position of the name that has this rank.
    fn by_rank(&self, rank: usize) -> usize {
        self.folded.get(rank).map_or(rank, |&at| at as usize)
    }

    /// Searches by bisection for the first index for which `is_before` is false.
    fn partition(&self, is_before: impl Fn(usize) -> bool) -> usize {
        let mut low = 0;
        let mut high = self.len();
        while low < high {
            let middle = low.midpoint(high);
            if is_before(middle) { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The position of the name that equals `name` by the case rule.
    pub fn find(&self, name: &[u8]) -> Option<usize> {
        let compare = |rank| self.case.compare(self.get(self.by_rank(rank)), name);
        let rank = self.partition(|rank| compare(rank).is_lt());
        (rank < self.len() && compare(rank).is_eq()).then(|| self.by_rank(rank))
    }

    /// The position of the first name that sorts after `name`, bytewise. An interrupted listing
    /// resumes there.
    pub fn after(&self, name: &[u8]) -> usize {
        self.partition(|at| self.get(at) <= name)
    }
}

/// How many files and folders lie below a folder, at any depth. A mount reports these in `statfs`.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub files: u64,
    pub folders: u64,
    /// The files' sizes in blocks of 512 bytes, rounded up for each file.
    pub blocks: u64,
}

impl Totals {
    fn of(node: &Node) -> Self {
        match node {
            // A preview takes no room, and asking for its size would convert it.
            Node::File(file) if file.is_preview() => Self { files: 1, ..Self::default() },
            Node::File(file) => {
                Self { files: 1, folders: 0, blocks: file.rough_size().div_ceil(512) }
            }
            Node::Folder(folder) => Self { folders: folder.totals.folders + 1, ..folder.totals },
        }
    }

    fn add(&mut self, node: &Node) {
        let Self { files, folders, blocks } = Self::of(node);
        self.files += files;
        self.folders += folders;
        self.blocks = self.blocks.saturating_add(blocks);
    }

    fn remove(&mut self, node: &Node) {
        let Self { files, folders, blocks } = Self::of(node);
        self.files -= files;
        self.folders -= folders;
        self.blocks = self.blocks.saturating_sub(blocks);
    }
}

/// One folder of the tree, with all that is below it. A folder never changes, so it needs no lock,
/// and many trees can share it.
pub struct Folder {
    pub names: Arc<Names>,
    nodes: ChunkedVec<Node>,
    pub modified: SystemTime,
    pub mode: u16,
    pub totals: Totals,
    pub subfolders: u32,
    /// Whether this folder exists only to hold derived files. That happens in the lower tree, if
    /// the files are derived from those in the game's folder or the write folder.
    pub is_synthetic: bool,
    /// The layers' folders that this one is the union of. It is empty for a folder of an archive's
    /// own tree.
    pub(super) layer_folders: Vec<LayerFolder>,
    /// The names that have whiteouts, in the order of the case rule. Each comes with the highest layer
    /// that has one.
    pub(super) whiteouts: Vec<(Box<[u8]>, LayerId)>,
}

impl Folder {
    pub fn empty() -> Self {
        Self::new(Case::Sensitive, Vec::<(&[u8], _)>::new(), UNIX_EPOCH)
    }

    /// Returns an empty folder that always has the same address. It stands for any missing folder,
    /// so that two missing folders compare as unchanged.
    pub fn shared_empty() -> Arc<Self> {
        static EMPTY: LazyLock<Arc<Folder>> = LazyLock::new(|| Arc::new(Folder::empty()));
        EMPTY.clone()
    }

    /// Makes an empty folder that no layer has, into which derived files can be put.
    pub(super) fn synthetic(case: Case, is_synthetic: bool) -> Arc<Self> {
        Arc::new(Self { is_synthetic, ..Self::new(case, Vec::<(&[u8], _)>::new(), UNIX_EPOCH) })
    }

    /// Makes a folder of `children`. Their names must be sorted by the rule `case`, and no two may
    /// be equal by it.
    pub(super) fn new<N: AsRef<[u8]>>(
        case: Case,
        children: Vec<(N, Node)>,
        modified: SystemTime,
    ) -> Self {
        let name = |at: u32| children[at as usize].0.as_ref();
        let mut listed: Vec<u32> = (0..children.len() as u32).collect();
        listed.sort_by_key(|&rank| name(rank));

        let bytes = listed.iter().map(|&rank| name(rank).len()).sum();
        let mut names = Names::with_capacity(case, children.len(), bytes);
        for &rank in &listed {
            names.push(name(rank));
        }
        if listed.is_sorted() {
            let mut nodes = Vec::with_capacity(children.len());
            nodes.extend(children.into_iter().map(|(_, node)| node));
            return Self::from_listing(names, nodes, modified);
        }
        names.folded = vec![0; listed.len()];
        for (at, &rank) in (0..).zip(&listed) {
            names.folded[rank as usize] = at;
        }
        let nodes = listed.iter().map(|&rank| children[rank as usize].1.clone()).collect();
        Self::from_listing(names, nodes, modified)
    }

    /// Makes a folder whose names are already packed. `nodes` are in the same order.
    pub(super) fn from_listing(mut names: Names, nodes: Vec<Node>, modified: SystemTime) -> Self {
        names.text.shrink_to_fit();
        let mut totals = Totals::default();
        for node in &nodes {
            totals.add(node);
        }
        Self {
            names: Arc::new(names),
            subfolders: nodes.iter().filter_map(Node::folder).count() as u32,
            nodes: nodes.into(),
            modified,
            mode: 0o755,
            totals,
            is_synthetic: false,
            layer_folders: vec![],
            whiteouts: vec![],
        }
    }

    /// Returns a copy of this folder in which the children at the given positions are replaced.
    pub(super) fn with_versions(&self, children: Vec<(usize, Node)>) -> Self {
        let mut nodes = self.nodes.clone();
        let mut totals = self.totals;
        for (at, node) in children {
            totals.remove(&nodes[at]);
            totals.add(&node);
            nodes.set(at, node);
        }
        let whiteouts = self.whiteouts.clone();
        Self { names: self.names.clone(), nodes, totals, layer_folders: vec![], whiteouts, ..*self }
    }

    /// Returns a copy of this folder with each edit applied. An edit puts a node under a name, or with
    /// `None` removes that name. No name may occur twice.
    pub fn with_children(self: &Arc<Self>, edits: Vec<(Vec<u8>, Option<Node>)>) -> Arc<Self> {
        if edits.is_empty() {
            return self.clone();
        }
        let replacement =
            |(name, node): &(Vec<u8>, Option<Node>)| self.names.find(name).zip(node.clone());
        let folder = match edits.iter().map(replacement).collect() {
            // No name comes or goes, so the names can be shared.
            Some(replacements) => self.with_versions(replacements),
            None => self.with_new_names(&edits),
        };
        Arc::new(Self {
            mode: self.mode,
            is_synthetic: self.is_synthetic,
            layer_folders: self.layer_folders.clone(),
            whiteouts: self.whiteouts.clone(),
            ..folder
        })
    }

    /// Applies edits that add or remove a name, which means packing all the names anew.
    fn with_new_names(&self, edits: &[(Vec<u8>, Option<Node>)]) -> Self {
        let mut slots: Vec<_> = self.children().map(|(name, node)| (name, Some(node))).collect();
        for (name, node) in edits {
            match self.names.find(name) {
                Some(at) => slots[at].1 = node.as_ref(),
                None => slots.push((name, node.as_ref())),
            }
        }
        let mut children: Vec<_> =
            slots.into_iter().filter_map(|(name, node)| Some((name, node?.clone()))).collect();
        let case = self.names.case;
        children.sort_by(|(left, _), (right, _)| case.compare(left, right));
        Self::new(case, children, self.modified)
    }

    /// Returns a copy of this tree in which each path has the given file, or no file for `None`.
    /// Missing folders are made. An edit is skipped if a folder has its path, or if a file lies
    /// where it needs a folder. Of two edits for one path, the later counts.
    pub(super) fn with_files(self: &Arc<Self>, files: Vec<(Vec<u8>, Option<File>)>) -> Arc<Self> {
        let case = self.names.case;
        let mut edits = BTreeMap::new();
        let mut below = BTreeMap::<Vec<u8>, (Vec<u8>, Vec<_>)>::new();
        for (path, file) in files {
            match path.iter().position(|&byte| byte == b'/') {
                Some(at) => {
                    let folder = below.entry(case.key(&path[..at]).into());
                    let (_, inner) = folder.or_insert_with(|| (path[..at].into(), Vec::new()));
                    inner.push((path[at + 1..].into(), file));
                }
                None if self.get(&path).is_some_and(|node| node.folder().is_some()) => {}
                None => {
                    _ = edits.insert(case.key(&path).into_owned(), (path, file.map(Node::File)));
                }
            }
        }
        for (key, (name, files)) in below {
            let folder = match self.get(&name) {
                Some(Node::Folder(folder)) => folder.with_files(files),
                None if files.iter().any(|(_, file)| file.is_some()) => {
                    Arc::new(Self::new(case, Vec::<(&[u8], _)>::new(), self.modified))
                        .with_files(files)
                }
                _ => continue,
            };
            edits.insert(key, (name, Some(Node::Folder(folder))));
        }
        self.with_children(edits.into_values().collect())
    }

    /// The layers' folders that this one is the union of. The list is empty for a folder of an
    /// archive's own tree.
    pub fn layer_folders(&self) -> &[LayerFolder] {
        &self.layer_folders
    }

    /// Returns a copy of this tree that has all its folders and none of its files.
    pub(super) fn without_files(&self) -> Arc<Self> {
        let mut children = Vec::new();
        for (name, node) in self.children_by_rank() {
            if let Node::Folder(inner) = node {
                children.push((name, Node::Folder(inner.without_files())));
            }
        }
        Arc::new(Self::new(self.names.case, children, self.modified))
    }

    /// The highest layer that has a whiteout for this name, and so hides it in all layers beneath.
    pub fn whiteout_layer(&self, name: &[u8]) -> Option<LayerId> {
        let found =
            self.whiteouts.binary_search_by(|(hidden, _)| self.names.case.compare(hidden, name));
        found.ok().map(|index| self.whiteouts[index].1)
    }

    /// Whether any layer has a whiteout in this folder, at any depth.
    pub fn hides_any(&self) -> bool {
        let mut has_whiteout = false;
        self.whiteouts_not_in(&Self::empty(), b"", &mut |_| has_whiteout = true);
        has_whiteout
    }

    /// Calls `changed` with the path of each whiteout that this tree has and `other` lacks.
    pub fn whiteouts_not_in(&self, other: &Self, prefix: &[u8], changed: &mut dyn FnMut(&[u8])) {
        // An archive's own folder has no whiteout at any depth.
        if std::ptr::eq(self, other) || self.layer_folders.is_empty() {
            return;
        }
        for (name, _) in &self.whiteouts {
            if other.whiteout_layer(name).is_none() {
                changed(&path::join(prefix, name));
            }
        }
        if self.subfolders == 0 {
            return;
        }
        let empty = Self::shared_empty();
        for (name, node) in self.children() {
            if let Node::Folder(inner) = node {
                let theirs = other.get(name).and_then(Node::folder).unwrap_or(&empty);
                inner.whiteouts_not_in(theirs, &path::join(prefix, name), changed);
            }
        }
    }

    /// Finds a child as `find` does. If there is none, and `name` has backslashes, this takes them
    /// as separators and follows the path. A game from Windows may ask for `data\a.png` as one
    /// name.
    pub fn find_with_backslashes(&self, name: &[u8]) -> Option<(&[u8], &Node)> {
        let found = self.find(name);
        if found.is_some() || !name.contains(&b'\\') {
            return found;
        }
        let mut names = path::components(name);
        let first = self.find(names.next()?)?;
        names.try_fold(first, |(_, node), name| node.folder()?.find(name))
    }

    /// Returns the positions in `range` of the files that `new` has removed, or has replaced with
    /// another version. `new` is a later version of this folder.
    pub fn replaced_files(&self, new: &Self, range: Range<usize>) -> Vec<usize> {
        let is_replaced = |at: usize, there: usize| {
            let (name, node) = self.child(at);
            let is_kept = there < new.len()
                && new.names.get(there) == name
                && node.stands_for(&new.nodes[there]);
            node.file().is_some() && !is_kept
        };
        if Arc::ptr_eq(&self.names, &new.names) {
            return self
                .nodes
                .unshared(&new.nodes)
                .filter(|&at| range.contains(&at) && is_replaced(at, at))
                .collect();
        }
        // Both listings are in order, so one pass over each finds the pairs.
        let Some(first) = range.clone().next() else { return Vec::new() };
        let mut there = new.names.after(self.names.get(first)).saturating_sub(1);
        let is_replaced = |&at: &usize| {
            while there < new.len() && new.names.get(there) < self.names.get(at) {
                there += 1;
            }
            is_replaced(at, there)
        };
        range.filter(is_replaced).collect()
    }

    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn child(&self, at: usize) -> (&[u8], &Node) {
        (self.names.get(at), &self.nodes[at])
    }

    /// The children, in bytewise order of their names.
    pub fn children(&self) -> impl Iterator<Item = (&[u8], &Node)> {
        (0..self.len()).map(|at| self.child(at))
    }

    /// The children that are not absent previews. This converts the previews among them.
    pub fn present_children(&self) -> impl Iterator<Item = (&[u8], &Node)> {
        self.children().filter(|(_, node)| !node.is_absent())
    }

    /// The children, in the order of the case rule.
    pub(super) fn children_by_rank(&self) -> impl Iterator<Item = (&[u8], &Node)> {
        (0..self.len()).map(|rank| self.child(self.names.by_rank(rank)))
    }

    /// The child of that name, with the spelling in which it is listed.
    pub fn find(&self, name: &[u8]) -> Option<(&[u8], &Node)> {
        self.names.find(name).map(|at| self.child(at))
    }

    pub fn get(&self, name: &[u8]) -> Option<&Node> {
        self.find(name).map(|(_, node)| node)
    }

    /// The folder at `path` below this one. The path must be normalised, with `/` as its only
    /// separator.
    pub fn folder_at(&self, path: &[u8]) -> Option<&Self> {
        let mut folder = self;
        for layer_folder in
            path.split(|&byte| byte == b'/').filter(|layer_folder| !layer_folder.is_empty())
        {
            folder = folder.get(layer_folder)?.folder()?;
        }
        Some(folder)
    }

    /// The file at `path` below this folder. The path must be normalised, with `/` as its only
    /// separator.
    pub fn file_at(&self, path: &[u8]) -> Option<&File> {
        let (folders, name) = path::split(path);
        self.folder_at(folders)?.get(name)?.file()
    }

    /// Follows `names` from this folder down. Returns the node that they lead to, and its path as
    /// the tree spells it.
    pub fn descend<'a>(
        self: &Arc<Self>,
        names: impl IntoIterator<Item = &'a [u8]>,
    ) -> Option<(Vec<u8>, Node)> {
        let mut listed = Vec::new();
        let mut node = &Node::Folder(self.clone());
        for name in names {
            let (spelling, child) = node.folder()?.find(name)?;
            if !listed.is_empty() {
                listed.push(b'/');
            }
            listed.extend_from_slice(spelling);
            node = child;
        }
        Some((listed, node.clone()))
    }

    /// Looks up a path that a user typed, which may have `\`, `./` or another letter case. Returns
    /// the path as the tree spells it, and its node.
    pub fn find_path(self: &Arc<Self>, path: &[u8]) -> Option<(Vec<u8>, Node)> {
        // A loose file's name can have a `\` in it, so the path is first tried with `/` as the only
        // separator.
        let literal = path.split(|&byte| byte == b'/').filter(|name| !matches!(*name, b"" | b"."));
        let found = self.descend(literal).or_else(|| self.descend(path::components(path)));
        found.filter(|(_, node)| !node.is_absent())
    }

    /// Calls `visitor` for every node at any depth, with `prefix` joined to its path. A folder
    /// comes before its children.
    pub fn walk(&self, prefix: &[u8], visitor: &mut dyn FnMut(&[u8], &Node)) {
        self.walk_in(&mut prefix.to_vec(), visitor);
    }

    fn walk_in(&self, path: &mut Vec<u8>, visitor: &mut dyn FnMut(&[u8], &Node)) {
        let length = path.len();
        for (name, node) in self.children() {
            if length != 0 {
                path.push(b'/');
            }
            path.extend_from_slice(name);
            visitor(path, node);
            if let Node::Folder(folder) = node {
                folder.walk_in(path, visitor);
            }
            path.truncate(length);
        }
    }

    /// Lists every file at any depth, with `prefix` joined to its path. The list is sorted bytewise
    /// by path.
    pub fn files(&self, prefix: &[u8]) -> Vec<(Vec<u8>, File)> {
        let mut files = Vec::with_capacity(self.totals.files as usize);
        self.walk(prefix, &mut |path, node| {
            let file = node.file().filter(|_| !node.is_absent());
            files.extend(file.map(|file| (path.to_vec(), file.clone())));
        });
        files.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        files
    }

    /// Calls `changed` with the path of each file that the tree `new` adds, removes or replaces.
    /// Folders that both trees share are skipped.
    pub fn changes(&self, new: &Self, prefix: &[u8], changed: &mut dyn FnMut(&[u8])) {
        if std::ptr::eq(self, new) {
            return;
        }
        let is_same_listing = self.names == new.names;
        for (at, (name, node)) in self.children().enumerate() {
            let new_node = if is_same_listing { Some(&new.nodes[at]) } else { new.get(name) };
            compare_children(prefix, name, Some(node), new_node, changed);
        }
        if !is_same_listing {
            for (name, node) in new.children().filter(|(name, _)| self.get(name).is_none()) {
                compare_children(prefix, name, None, Some(node), changed);
            }
        }
    }
}

/// Calls `changed` for each file that differs between what two folders have under one name.
fn compare_children(
    prefix: &[u8],
    name: &[u8],
    old: Option<&Node>,
    new: Option<&Node>,
    changed: &mut dyn FnMut(&[u8]),
) {
    let old_folder = old.and_then(Node::folder);
    let new_folder = new.and_then(Node::folder);
    if old_folder.map(Arc::as_ptr) != new_folder.map(Arc::as_ptr) {
        let empty = Folder::shared_empty();
        let path = path::join(prefix, name);
        old_folder.unwrap_or(&empty).changes(new_folder.unwrap_or(&empty), &path, changed);
    }
    let version_id = |node: Option<&Node>| node.and_then(Node::file).map(File::version_id);
    if version_id(old) != version_id(new) {
        changed(&path::join(prefix, name));
    }
}

/// One layer's share in a folder of the tree. A loose layer can have several for one folder, such
/// as `Data` and `data` where case is ignored.
#[derive(Clone)]
pub enum LayerFolder {
    Packed(LayerId, Arc<Folder>),
    Loose(LayerId, Arc<LooseFolder>),
    /// A file that has the same path as the folder. It appears in the folder as `@self`.
    Own(File),
}

impl LayerFolder {
    pub fn layer(&self) -> LayerId {
        match self {
            Self::Packed(layer, _) | Self::Loose(layer, _) => *layer,
            Self::Own(file) => file.layer(),
        }
    }

    /// Whether this is an archive's folder with a file at `path` below it.
    pub fn has_packed(&self, path: &[u8]) -> bool {
        let Self::Packed(_, folder) = self else { return false };
        folder.descend(path::components(path)).is_some_and(|(_, node)| node.own_file().is_some())
    }

    /// Whether both are the very same version, so that a union of them need not be made again.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Packed(_, a), Self::Packed(_, b)) => Arc::ptr_eq(a, b),
            (Self::Loose(_, a), Self::Loose(_, b)) => Arc::ptr_eq(a, b),
            (Self::Own(a), Self::Own(b)) => a.version_id() == b.version_id(),
            _ => false,
        }
    }
}
