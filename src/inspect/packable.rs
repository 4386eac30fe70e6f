//! Decides which loose files go into an archive. `pack`, `diff --packable` and `verify
//! --references` all use these rules, so that they agree.
//!
//! An engine's own packer takes certain types of file. `--all`, `--include` and a source's
//! `.arcfsinclude` add other files. But some names are *guarded*, such as `obj`, `.git` and the
//! archive of an earlier build. A file at or below a guarded name is taken only by a pattern that
//! has that very name as one of its components, so that a broad pattern cannot leak it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use ignore::gitignore::Gitignore;

use crate::disk;
use crate::disk::text::read_text;
use crate::error::Result;
use crate::format::{Format, Payload};
use crate::glob::Globs;
use crate::junk;
use crate::layer::{Context, File, Filter, INCLUDE_FILE, LayerId, Place, formats, parse_patterns};
use crate::path::{self, Case};
use crate::tree::Stack;

/// The first bytes of the manifest that `pack` writes beside an archive.
const MANIFEST_START: &[u8] = br#"{"arcfs_manifest""#;
/// A manifest's name is its archive's name with this suffix.
pub const MANIFEST_SUFFIX: &str = ".manifest.json";
pub const LFS_PROBLEM: &str = "a Git LFS pointer, not the asset itself; run `git lfs pull`";
/// The sizes that a Git LFS pointer can have.
const LFS_POINTER_SIZES: std::ops::Range<u64> = 100..1024;

/// What the user has said on the command line about which files to take.
#[derive(Clone, Default)]
pub struct Choice {
    pub all: bool,
    pub include: Vec<String>,
}

/// Why a file is left out.
pub struct Skipped {
    pub rule: Cow<'static, str>,
    pub kind: SkipKind,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum SkipKind {
    /// The file may be an asset that the user wants, though the engine's packer does not know its type.
    OtherType,
    /// The file lies in a folder of this name, which the packer does not enter.
    InFolder(String),
    /// The file was left by version control, an editor, a file manager or an earlier build.
    Junk,
}

/// The rules that decide which files go into one archive.
pub struct PackRules {
    /// The format whose own packer's rules apply. With `None`, every type of file is taken.
    format: Option<&'static Format>,
    /// The names of the output's own files. A file of such a name in another folder is taken for an earlier
    /// build, as `bin/Debug/game.zip` is when `bin/Release/game.zip` is packed.
    output_names: HashSet<Vec<u8>>,
    /// The real paths of the archives in the source that have a manifest beside them.
    earlier_archives: HashSet<PathBuf>,
    /// Each pattern of `--include`, with its text.
    options: Vec<(String, Globs)>,
    include_files: Vec<IncludeFile>,
    subdir: Vec<u8>,
}

/// The patterns of one `.arcfsinclude`.
struct IncludeFile {
    /// The layer whose files the patterns apply to. With `None`, they apply to the files of every
    /// layer.
    layer: Option<LayerId>,
    /// The layer's place, with `from` counted from the folder that has this file.
    place: Place,
    patterns: Gitignore,
    /// Each line's text, with that line alone as a pattern. These show which line has matched a
    /// path.
    lines: Vec<(String, Gitignore)>,
}

impl IncludeFile {
    fn read(
        context: &Context,
        folder: &Path,
        layer: Option<LayerId>,
        place: Place,
    ) -> Result<Option<Self>> {
        let file = folder.join(path::to_os(INCLUDE_FILE));
        let text = match read_text(&context.disk, &file) {
            Err(error) if error.is_absence() => return Ok(None),
            text => text?,
        };
        let patterns = parse_patterns(context, &file, &text);
        // The bad lines have been warned about just above, so this second parse is given a context
        // whose warnings are dropped.
        let quiet = Context::default();
        let lines =
            text.split(['\r', '\n']).map(|line| (line.into(), parse_patterns(&quiet, &file, line)));
        Ok(Some(Self { layer, place, patterns, lines: lines.collect() }))
    }

    /// Whether this `.arcfsinclude` names the tree's file at `path`, on a line for which
    /// `is_specific` holds.
    fn takes(&self, path: &[u8], is_specific: impl Fn(&str) -> bool) -> bool {
        let Some(rest) = path::strip_folder(Case::Insensitive, path, &self.place.to) else {
            return false;
        };
        let own_path = path::join(&self.place.from, rest);
        let matches = |patterns: &Gitignore| {
            patterns.matched_path_or_any_parents(path::to_os(&own_path), false).is_ignore()
        };
        matches(&self.patterns)
            && self.lines.iter().any(|(line, pattern)| is_specific(line) && matches(pattern))
    }
}

impl PackRules {
    /// The rules for packing the loose files of `stack` in `format`.
    pub fn new(stack: &Stack, format: Option<&'static Format>, choice: &Choice) -> Result<Self> {
        let mut include_files = Vec::new();
        for layer in stack.layers().iter().filter_map(|layer| layer.loose()) {
            for top in Filter::tops(layer.place()) {
                let from = layer.place().from[top.len()..].to_vec();
                let place = Place { from, ..layer.place().clone() };
                let folder = layer.real().join(path::to_os(top));
                include_files.extend(IncludeFile::read(
                    stack.context(),
                    &folder,
                    // The rules of the lowest layer, which is the project, also apply to the mods
                    // that are packed with it.
                    Some(layer.id()).filter(|id| *id != stack.layers()[0].id()),
                    place,
                )?);
            }
        }
        let mut options = Vec::new();
        for pattern in &choice.include {
            options.push((
                pattern.clone(),
                Globs::new(std::slice::from_ref(pattern), stack.rules().case)?,
            ));
        }
        let format = format.filter(|_| !choice.all);
        Ok(Self {
            format,
            output_names: HashSet::default(),
            earlier_archives: HashSet::default(),
            options,
            include_files,
            subdir: stack.subdir().into(),
        })
    }

    /// The rules by which a folder would be packed, for a folder that has not been opened as a
    /// layer.
    pub fn of_folder(folder: &Path, format: &'static Format) -> Result<Self> {
        let include_file = IncludeFile::read(&Context::default(), folder, None, Place::default())?;
        Ok(Self {
            format: Some(format),
            output_names: HashSet::default(),
            earlier_archives: HashSet::default(),
            options: Vec::new(),
            include_files: include_file.into_iter().collect(),
            subdir: Vec::new(),
        })
    }

    /// Also guards the archives that earlier runs of `pack` have left in the source. `output_names`
    /// are the names of the files that this run will write.
    pub fn guard_earlier_outputs(&mut self, stack: &Stack, output_names: Vec<Vec<u8>>) {
        self.output_names.extend(output_names);
        for layer in stack.layers().iter().filter_map(|layer| layer.loose()) {
            layer.root().visit(b"", &mut |_, file| {
                let Some(real) =
                    file.loose().map(|file| &*file.real).filter(|real| is_manifest(real))
                else {
                    return;
                };
                let archive =
                    path::bytes(real).strip_suffix(MANIFEST_SUFFIX.as_bytes()).unwrap_or_default();
                self.earlier_archives.insert(PathBuf::from(&*path::to_os(archive)));
            });
        }
    }

    pub fn has_include_file(&self) -> bool {
        !self.include_files.is_empty()
    }

    /// Why the loose file at `path` is left out, if it is.
    pub fn why_skipped(&self, path: &[u8], file: Option<&File>) -> Option<Skipped> {
        let path = path::without_self(path);
        let guarded = self.guarded_names(path, file);
        let type_rule = self.format.and_then(|format| (format.skips)(path));
        if guarded.is_empty() && type_rule.is_none() {
            return None;
        }
        let is_specific = |pattern: &str| {
            let spells_out = |name: &[u8]| {
                path::components(pattern.trim().as_bytes())
                    .any(|part| part.eq_ignore_ascii_case(name))
            };
            guarded.iter().all(|(name, _)| spells_out(name))
        };
        let in_tree = path::join(&self.subdir, path);
        let is_for_file = |include: &&IncludeFile| {
            include.layer.is_none() || include.layer == file.map(File::layer)
        };
        if self.options.iter().any(|(pattern, globs)| globs.covers(path) && is_specific(pattern))
            || self
                .include_files
                .iter()
                .filter(is_for_file)
                .any(|include| include.takes(&in_tree, is_specific))
        {
            return None;
        }
        match guarded.into_iter().next() {
            Some((_, skipped)) => Some(skipped),
            None if junk::rule(path).is_some() => {
                Some(Skipped { rule: type_rule?, kind: SkipKind::Junk })
            }
            None => Some(Skipped { rule: type_rule?, kind: SkipKind::OtherType }),
        }
    }

    /// Whether any file in this folder could be taken. If none could, it does not matter that the
    /// folder is unreadable.
    pub fn may_enter(&self, folder: &[u8]) -> bool {
        let inner = path::join(folder, b"file");
        let guarded = self.guarded_names(&inner, None);
        let lines =
            self.include_files.iter().flat_map(|include| &include.lines).map(|(line, _)| line);
        let patterns: Vec<_> =
            self.options.iter().map(|(pattern, _)| pattern).chain(lines).collect();
        guarded.iter().all(|(name, _)| {
            patterns.iter().any(|pattern| {
                path::components(pattern.trim().as_bytes())
                    .any(|part| part.eq_ignore_ascii_case(name))
            })
        })
    }

    /// The guarded names in a path, from the top down, each with the reason.
    fn guarded_names<'p>(&self, path: &'p [u8], file: Option<&File>) -> Vec<(&'p [u8], Skipped)> {
        let junk = |rule: Cow<'static, str>| Skipped { rule, kind: SkipKind::Junk };
        let (folders, name) = path::split(path);
        let mut guarded = Vec::new();
        for folder in path::components(folders) {
            if let Some(format) = self.format.filter(|format| !(format.enters)(folder)) {
                let rule = (format.skips)(path).unwrap_or_default();
                let kind = if junk::is_junk(folder) {
                    SkipKind::Junk
                } else {
                    SkipKind::InFolder(path::text(folder))
                };
                guarded.push((folder, Skipped { rule, kind }));
            } else if junk::is_version_control(folder) {
                guarded.push((folder, junk("in a folder of version control".into())));
            }
        }
        let real = file.and_then(File::loose).map(|file| &*file.real);
        if junk::is_version_control(name) {
            guarded.push((name, junk("a file of version control".into())));
        } else if junk::is_archive_manifest(name) || real.is_some_and(is_manifest) {
            guarded.push((name, junk("an archive's manifest".into())));
        } else if self.output_names.contains(name)
            || real.is_some_and(|real| self.earlier_archives.contains(real))
        {
            guarded.push((name, junk("the output of an earlier pack".into())));
        }
        guarded
    }
}

fn is_manifest(real: &Path) -> bool {
    path::bytes(real).ends_with(MANIFEST_SUFFIX.as_bytes())
        && disk::open(real)
            .and_then(|source| source.head(MANIFEST_START.len()))
            .is_ok_and(|head| head == MANIFEST_START)
}

/// Whether a file of `size` bytes is the text that Git LFS leaves in place of a file that it has not fetched.
pub fn is_lfs_pointer(size: u64, open: impl FnOnce() -> Result<Payload>) -> bool {
    LFS_POINTER_SIZES.contains(&size)
        && open()
            .and_then(|payload| payload.head(formats::LFS_POINTER.len()))
            .is_ok_and(|head| head == formats::LFS_POINTER)
}
