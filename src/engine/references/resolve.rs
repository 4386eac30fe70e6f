//! Decides which of the names in a build's assets lead to nothing.

use foldhash::HashSet;
use rayon::prelude::*;
use serde::Serialize;

use super::scan::{Kind, Reference, scanner};
use super::strings::{IMAGES, SOUNDS, has_one_of, hints_at_optional, is_media};
use crate::engine::godot::{project, stubs};
use crate::layer::File;
use crate::merge::Text;
use crate::path::{self, Case};

/// A larger asset is not searched.
const LARGEST: u64 = 256 << 20;

/// A game with more models that lack their materials is taken not to use materials.
const MOST_BROKEN_MODELS: usize = 3;

/// A file that an asset names, and the build lacks.
#[derive(Serialize)]
pub struct Missing {
    pub asset: String,
    /// This is `None` in a binary file.
    pub line: Option<usize>,
    pub path: String,
    /// If the loose file is at hand: why it is not in the build.
    pub rule: Option<String>,
}

impl Missing {
    /// Says what is wrong with the asset.
    pub fn describe(&self) -> String {
        let line = self.line.map(|line| format!("line {line} ")).unwrap_or("it ".into());
        let rule = self.rule.as_ref().map(|rule| format!(" ({rule})")).unwrap_or_default();
        format!("{line}names {}, which the build lacks{rule}", self.path)
    }
}

/// Given an asset's path and another, says why a loose file at that other is not in the build.
pub type WhySkipped<'a> = &'a (dyn Fn(&[u8], &[u8]) -> Option<String> + Sync);

/// The paths of a build, as keys by its case rule.
struct Build {
    case: Case,
    files: HashSet<Vec<u8>>,
    /// Each path, and each of its ends that starts with a name.
    ends: HashSet<Vec<u8>>,
    folder_names: HashSet<Vec<u8>>,
    /// The build has some of the assets that come with the Polyphase engine.
    has_engine_assets: bool,
}

/// Searches all `files`. Damaged ones are passed over.
pub fn find(files: &[(Vec<u8>, File)], case: Case, why_skipped: WhySkipped) -> Vec<Missing> {
    let build = Build::new(files, case);
    let mut missing: Vec<_> = files
        .par_iter()
        .flat_map_iter(|(path, file)| build.check(path, file, why_skipped).unwrap_or_default())
        .collect();
    // Many engines take only the shape from an OBJ, and nobody mends the materials of their games.
    let is_material = |missing: &Missing| {
        missing.rule.is_none() && has_one_of(missing.asset.as_bytes(), "obj mtl")
    };
    let models: HashSet<_> = missing
        .iter()
        .filter(|missing| is_material(missing))
        .map(|missing| &missing.asset)
        .collect();
    if models.len() > MOST_BROKEN_MODELS {
        missing.retain(|missing| !is_material(missing));
    }
    missing
}

impl Build {
    fn new(files: &[(Vec<u8>, File)], case: Case) -> Self {
        let mut build = Self {
            case,
            files: HashSet::default(),
            ends: HashSet::default(),
            folder_names: HashSet::default(),
            has_engine_assets: files
                .iter()
                .any(|(path, _)| path.starts_with(b"Engine/") && path.ends_with(b".oct")),
        };
        for (path, file) in files {
            build.files.extend(
                project::sources_in_godot_2(path, file)
                    .iter()
                    .map(|source| case.key(source).into_owned()),
            );
            // A Godot game has a source by its stub.
            let key = case.key(stubs::source_of_stub(path).unwrap_or(path)).into_owned();
            build.ends.extend(memchr::memchr_iter(b'/', &key).map(|at| key[at + 1..].to_vec()));
            build.folder_names.extend(path::components(path::split(&key).0).map(<[u8]>::to_vec));
            build.ends.insert(key.clone());
            if stubs::source_of_stub(path).is_some() {
                build.files.insert(key);
            }
            build.files.insert(case.key(path).into());
        }
        build
    }

    fn has(&self, path: &[u8]) -> bool {
        self.files.contains(&*self.case.key(path))
    }

    /// Whether some file's path ends so, or would with the extension of another image or sound.
    fn has_ending(&self, path: &[u8]) -> bool {
        let end: Vec<_> = path::components(path).skip_while(|part| *part == b"..").collect();
        let end = end.join(&b'/');
        let has = |end: &[u8]| self.ends.contains(&*self.case.key(end));
        let stem = &end[..end.len() - path::extension(&end).map_or(0, <[u8]>::len)];
        let family = [IMAGES, SOUNDS].into_iter().find(|family| has_one_of(&end, family));
        let others = family
            .into_iter()
            .flat_map(str::split_ascii_whitespace)
            .filter(|other| !path::has_extension(&end, other));
        has(&end) || others.into_iter().any(|other| has(&[stem, other.as_bytes()].concat()))
    }

    /// The folder from which `res://` counts: the nearest one above the asset that holds a project.
    fn project_of<'a>(&self, mut folder: &'a [u8]) -> &'a [u8] {
        while !folder.is_empty()
            && ![&b"project.godot"[..], stubs::PROJECT]
                .iter()
                .any(|name| self.has(&path::join(folder, name)))
        {
            folder = path::split(folder).0;
        }
        folder
    }

    fn check(&self, asset: &[u8], file: &File, why_skipped: WhySkipped) -> Option<Vec<Missing>> {
        let scan = scanner(asset)?;
        let bytes = file.open().ok().filter(|payload| payload.size() <= LARGEST)?.read().ok()?;
        if let Some(loose) = file.loose() {
            loose.close();
        }
        let text = Text::new(bytes.clone()).filter(|_| !path::has_extension(asset, "glb"));
        let content = text.as_ref().map_or(&bytes, |text| &text.bytes);
        let references = scan(content);
        let folder = path::split(asset).0;
        let project = self.project_of(folder);
        let has_variant = references.iter().any(|reference| {
            reference.kind == Kind::Variant && self.has(&path::join(project, &reference.path))
        });
        // In a project, the editor makes the converted files from the source whenever it needs them.
        if has_variant
            || (path::has_extension(asset, "import")
                && self.has(&path::join(project, b"project.godot")))
        {
            return None;
        }
        let is_found = |reference: &&Reference| {
            reference.kind == Kind::Loose && self.has_ending(&reference.path)
        };
        let names_other_files = references
            .iter()
            .filter(is_found)
            .any(|found| path::components(&found.path).count() > 1);

        let mut missing = Vec::new();
        let mut reported = HashSet::default();
        let mut line = 1;
        let mut counted = 0;
        for reference in &references {
            let Some((path, rule)) = self.judge(asset, reference, names_other_files, why_skipped)
            else {
                continue;
            };
            line += memchr::memchr_iter(
                b'\n',
                &content[counted.min(reference.offset)..reference.offset],
            )
            .count();
            counted = reference.offset;
            if reported.insert(path.clone()) {
                let line = text.is_some().then_some(line);
                missing.push(Missing {
                    asset: path::text(asset),
                    line,
                    path: path::text(&path),
                    rule,
                });
            }
        }
        Some(missing)
    }

    /// Returns the path that is missing, and why if that is known. `names_other_files` is whether other
    /// strings of the asset have turned out to be paths.
    fn judge(
        &self,
        asset: &[u8],
        Reference { path, kind, .. }: &Reference,
        names_other_files: bool,
        why_skipped: WhySkipped,
    ) -> Option<(Vec<u8>, Option<String>)> {
        let folder = path::split(asset).0;
        if *kind == Kind::Listed {
            // The engine's own assets may be built into its program, and are then all absent.
            let is_built_in = path.starts_with(b"Engine/") && !self.has_engine_assets;
            // A build may lie in a folder of the tree, above the project's own folder.
            let whole = path::join(path::split(folder).0, path);
            return (!is_built_in && !self.has(&whole))
                .then(|| (whole.clone(), why_skipped(asset, &whole)));
        }
        if *kind != Kind::Loose {
            let whole = path::follow(
                if *kind == Kind::Relative { folder } else { self.project_of(folder) },
                path,
            )?;
            // Not every exporter escapes a path as its format asks.
            let is_there = self.has(&whole)
                || self.has(
                    &whole
                        .iter()
                        .flat_map(|byte| if *byte == b' ' { b"%20".to_vec() } else { vec![*byte] })
                        .collect::<Vec<_>>(),
                );
            return (!is_there).then(|| (whole.clone(), why_skipped(asset, &whole)));
        }
        if self.has_ending(path) {
            return None;
        }
        // The loose file is the best evidence that the string is a path.
        let folders = memchr::memrchr_iter(b'/', asset).map(|at| &asset[..at]).chain([&b""[..]]);
        for whole in folders.filter_map(|folder| path::follow(folder, path)) {
            if let Some(rule) = why_skipped(asset, &whole) {
                return Some((whole, Some(rule)));
            }
        }
        let mut parts = path::components(path);
        let (Some(top), Some(_)) = (parts.next(), parts.next()) else { return None };
        let is_script = has_one_of(asset, "lua js nut");
        let is_into_tree = self.folder_names.contains(&*self.case.key(top))
            || (names_other_files && top != b".." && (is_media(path) || !is_script));
        (is_into_tree && (is_media(path) || !hints_at_optional(path)))
            .then(|| (path::normalise(path), None))
    }
}
