//! The small text files that an export leaves in place of sources, and what marks a tree as an export.
//!
//! To load `P`, the engine follows `P.remap` or `P.import` to a *target*, which is the converted file.

use crate::error::{Error, Result};
use crate::godot::{self, Pack, layout::PATH_PREFIX};
use crate::layer::{File, Layer};
use crate::tree::Stack;
use crate::{limits, path};

pub const IMPORT: &[u8] = b".import";
pub const REMAP: &[u8] = b".remap";
/// An export's settings.
pub const PROJECT: &[u8] = b"project.binary";
const LARGEST_STUB: u64 = 1 << 20;

/// The lowest pack in a stack.
pub fn first_pack(stack: &Stack) -> Option<(&Layer, &Pack)> {
    stack.layers().iter().find_map(|layer| Some((layer, pack_of(layer)?)))
}

pub fn pack_of(layer: &Layer) -> Option<&Pack> {
    godot::as_pack(&*layer.archive()?.archive().reader)
}

/// The major version of the Godot that exported the stack's game, if one did.
pub fn major_version(stack: &Stack) -> Option<u32> {
    if let Some((_, pack)) = first_pack(stack) {
        return Some(pack.dialect.engine[0]);
    }
    let root = stack.root();
    root.get(PROJECT).map(|_| if root.get(b".godot").is_some() { 4 } else { 3 })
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
pub fn source_of(path: &[u8]) -> Option<&[u8]> {
    let source = path.strip_suffix(IMPORT).or_else(|| path.strip_suffix(REMAP))?;
    Some(source).filter(|source| !path::split(source).1.is_empty())
}

/// The paths that a stub leads to. A texture for the graphics card has one for each kind of card.
pub fn targets(stub: &File) -> Vec<Vec<u8>> {
    let payload = stub.open().ok().filter(|payload| payload.size() <= LARGEST_STUB);
    let text = payload.and_then(|payload| payload.read().ok()).unwrap_or_default();
    parse(&encoding_rs::UTF_8.decode(&text).0)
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
            && path::parts(&target).all(path::is_safe)
            && path::parts(&target).count() <= limits::DEPTH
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
    if major_version(stack).is_some() {
        stack.tree_of(|_| true).walk(b"", &mut |path, node| {
            if let (Some(source), Some(stub)) = (source_of(path), node.file()) {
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
