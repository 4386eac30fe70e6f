//! The small text files that an export leaves in place of sources, and what marks a tree as an export.
//!
//! To load `P`, the engine follows `P.remap` or `P.import` to a *target*, which is the converted file.

use crate::error::{Error, Result};
use crate::godot::layout::{Dialect, PATH_PREFIX};
use crate::godot::{self, Pack};
use crate::junk::is_one_of;
use crate::layer::{File, Layer};
use crate::tree::{Folder, Stack};
use crate::{limits, path};

pub const IMPORT: &[u8] = b".import";
pub const REMAP: &[u8] = b".remap";
/// An export's settings.
pub const PROJECT: &[u8] = b"project.binary";
const LARGEST_STUB: u64 = 1 << 20;

/// The extensions of the images that both the editor and arcfs import as textures.
pub const RASTER_IMAGES: &str = "png jpg jpeg webp tga bmp";
/// The extensions of the images that only the editor imports.
pub const OTHER_IMAGES: &str = "svg exr hdr";
pub const SOUNDS: &str = "wav ogg mp3";
pub const FONTS: &str = "ttf otf woff woff2 ttc otc";
pub const MODELS: &str = "glb gltf obj fbx dae blend escn";
/// The extensions under which the editor saves a binary resource other than a scene.
pub const BINARY_RESOURCES: &str = "res mesh material theme anim shape stylebox meshlib multimesh";

/// The version of the Godot that exported a game.
#[derive(Clone, Copy)]
pub struct Version {
    pub major: u32,
    /// An export that has been unpacked no longer tells its minor version.
    pub minor: Option<u32>,
}

impl Version {
    pub fn of(dialect: &Dialect) -> Self {
        Self { major: dialect.engine[0], minor: Some(dialect.engine[1]) }
    }
}

pub fn has_one_of(path: &[u8], extensions: &str) -> bool {
    path::extension(path).is_some_and(|extension| is_one_of(extension, extensions))
}

/// Whether this is the path of a binary scene or resource among the project's own files.
pub fn is_unconverted_resource(path: &[u8]) -> bool {
    let made_by_export = [".godot/", "godot/imported/", "godot/exported/", ".import/"];
    (has_one_of(path, "scn") || has_one_of(path, BINARY_RESOURCES))
        && !made_by_export.iter().any(|folder| path.starts_with(folder.as_bytes()))
        && !path.ends_with(b".converted.res")
}

/// The asset that a path with an extra extension stands for, as `logo.svg.png` does for `logo.svg`.
pub fn asset_behind(path: &[u8]) -> Option<&[u8]> {
    let asset = &path[..path.len().checked_sub(path::extension(path)?.len() + 1)?];
    let is_one = |extensions| has_one_of(asset, extensions);
    let stands_for_it = if has_one_of(path, "png") {
        !is_one("png") && (is_one(RASTER_IMAGES) || is_one(OTHER_IMAGES))
    } else if has_one_of(path, "tscn tres") {
        is_one(MODELS) || is_one("scn") || is_one(BINARY_RESOURCES)
    } else {
        has_one_of(path, SOUNDS) && is_one(SOUNDS)
    };
    stands_for_it.then_some(asset)
}

/// The folder in which Godot 4 keeps what it has made of a project. A setting takes the dot away.
pub fn data_folder(export: &Folder) -> &'static str {
    let marks: [&[u8]; 4] =
        [b"uid_cache.bin", b"global_script_class_cache.cfg", b"imported", b"exported"];
    let is_marked = |folder: &Folder| marks.iter().any(|mark| folder.get(mark).is_some());
    if export.get(b".godot").is_none() && export.folder_at(b"godot").is_some_and(is_marked) {
        "godot"
    } else {
        ".godot"
    }
}

/// A path as Godot's text files write it.
pub fn quoted_path(path: &[u8]) -> String {
    format!("\"res://{}\"", path::text(path).replace('\\', "\\\\").replace('"', "\\\""))
}

/// The path in the pack that the file at `from` means by `written`.
pub fn resolve(from: &[u8], written: &str) -> Vec<u8> {
    let whole = match written.as_bytes().strip_prefix(PATH_PREFIX) {
        Some(absolute) => absolute.to_vec(),
        None => path::join(path::split(from).0, written.as_bytes()),
    };
    let mut names = Vec::new();
    for name in path::components(&whole) {
        if name == b".." {
            names.pop();
        } else {
            names.push(name);
        }
    }
    names.join(&b'/')
}

/// The lowest pack in a stack.
pub fn first_pack(stack: &Stack) -> Option<(&Layer, &Pack)> {
    stack.layers().iter().find_map(|layer| Some((layer, pack_of(layer)?)))
}

pub fn pack_of(layer: &Layer) -> Option<&Pack> {
    godot::as_pack(&*layer.archive()?.archive().reader)
}

/// The version of the Godot that exported the stack's game, if one did.
pub fn version(stack: &Stack) -> Option<Version> {
    if let Some((_, pack)) = first_pack(stack) {
        return Some(Version::of(&pack.dialect));
    }
    let root = stack.root();
    let has_data_folder = root.get(data_folder(root).as_bytes()).is_some();
    root.get(PROJECT).map(|_| Version { major: if has_data_folder { 4 } else { 3 }, minor: None })
}

/// Fails if one of the stack's packs is for another major version of Godot, whose files would crash it.
pub fn check_versions(stack: &Stack, major_version: u32) -> Result<()> {
    for layer in stack.layers() {
        if let Some(own) =
            pack_of(layer).map(|pack| pack.dialect.engine[0]).filter(|own| *own != major_version)
        {
            let cause = format!(
                "it was exported by Godot {own}, and Godot {major_version} cannot load its files"
            );
            return Err(Error::refused(cause).at(layer.path()));
        }
    }
    Ok(())
}

/// The path of the source that a stub stands for.
pub fn source_of_stub(path: &[u8]) -> Option<&[u8]> {
    let source = path.strip_suffix(IMPORT).or_else(|| path.strip_suffix(REMAP))?;
    Some(source).filter(|source| !path::split(source).1.is_empty())
}

/// The paths that a stub leads to. A texture for the graphics card has one for each kind of card.
pub fn targets(stub: &File) -> Vec<Vec<u8>> {
    parse(&text_of(stub))
}

/// The path of the editor's note of what it made a target from. For `a.png-HASH.s3tc.ctex`, that is
/// `a.png-HASH.md5`.
pub fn digests_path(target: &[u8]) -> Vec<u8> {
    let hash_start = memchr::memrchr(b'-', target).unwrap_or(0);
    let hash_length = memchr::memchr(b'.', &target[hash_start..]).unwrap_or(0);
    [&target[..hash_start + hash_length], b".md5"].concat()
}

pub fn has_line(stub: &File, wanted: &str) -> bool {
    text_of(stub).lines().any(|line| line.trim() == wanted)
}

/// A stub that cannot be read has no text, and so leads nowhere.
fn text_of(stub: &File) -> String {
    let payload = stub.open().ok().filter(|payload| payload.size() <= LARGEST_STUB);
    let bytes = payload.and_then(|payload| payload.read().ok()).unwrap_or_default();
    encoding_rs::UTF_8.decode(&bytes).0.into()
}

pub fn parse(text: &str) -> Vec<Vec<u8>> {
    let lines = text.lines().map(|line| line.trim_matches(['\0', ' ', '\t']));
    let section = lines.skip_while(|line| *line != "[remap]").skip(1);
    let mut targets = Vec::new();
    for line in section.take_while(|line| !line.starts_with('[')) {
        let Some((key, value)) = line.split_once('=') else { continue };
        if key.trim() != "path" && !key.starts_with("path.") {
            continue;
        }
        let value = value.trim().trim_matches('"').replace("\\\"", "\"").replace("\\'", "'");
        let target =
            path::normalise(value.as_bytes().strip_prefix(PATH_PREFIX).unwrap_or_default());
        let is_usable = !target.is_empty()
            && path::components(&target).all(path::is_safe)
            && path::components(&target).count() <= limits::DEPTH
            && target.len() <= limits::PATH_BYTES;
        if is_usable {
            targets.push(target);
        }
    }
    targets
}

/// Each target in the stack's layers, with the path of its source.
pub fn source_names(stack: &Stack) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut names = Vec::new();
    if version(stack).is_some() {
        stack.tree_of(|_| true).walk(b"", &mut |path, node| {
            if let (Some(source), Some(stub)) = (source_of_stub(path), node.file()) {
                names.extend(targets(stub).into_iter().map(|target| (target, source.into())));
            }
        });
    }
    names
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_safe_paths_of_the_remap_section_are_targets() {
        let text = "[remap]\r\n\r\npath.s3tc=\"res://a/b\"\r\npath=\"res://../x\"\r\npath = \"res://c\"\0\n[deps]\npath=\"res://d\"";
        assert_eq!(super::parse(text), [&b"a/b"[..], b"c"]);
    }
}
