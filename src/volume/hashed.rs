//! The paths under which a volume's nameless entries appear, and the way back to their hashes.

use super::NameHash;
use super::shaders::{self, STAGES, Shader};
use crate::path;

pub const UNNAMED: &[u8] = b"@unnamed";
const SHADERS: &[u8] = b"@shaders";

/// A file under one of these is an asset, even if the game has none of that name.
pub const TOP_FOLDERS: [&[u8]; 4] = [b"project", b"engine", UNNAMED, SHADERS];

/// `@shaders/<shader>/<stage>.<variant>`, with a hash in place of whatever name is unknown.
pub fn shader_path(shader: &Shader, name: Option<&[u8]>) -> Vec<u8> {
    let record = &shader.record;
    let stage =
        STAGES.iter().map(|word| word.as_bytes()).find(|word| NameHash::of(word) == record.stage);
    let shader_digits = record.shader.digits();
    let stage_digits = record.stage.digits();
    let name = name.unwrap_or(&shader_digits);
    let stage = stage.unwrap_or(&stage_digits);
    [SHADERS, b"/", name, b"/", stage, b".", &shader.variant].concat()
}

/// What a path of the tree means in a volume.
pub struct Identity<'a> {
    pub hash: NameHash,
    /// The text worth recording: the entry's name, or its shader's.
    pub name: Option<&'a [u8]>,
    /// The path is made up, and says nothing of the entry's true one.
    pub is_made_up: bool,
}

pub fn identify(shown: &[u8]) -> Identity<'_> {
    let path = path::without_self(shown);
    let plain = || Identity { hash: NameHash::of(path), name: Some(path), is_made_up: false };
    made_up(path).unwrap_or_else(plain)
}

/// The name that a shown path has within it, as in `NAME/@self` and `@shaders/NAME/ps.default`.
pub fn name_within(shown: &[u8]) -> Option<&[u8]> {
    match path::split(shown) {
        (folder, last) if last.eq_ignore_ascii_case(path::SELF) => identify(folder).name,
        _ => made_up(shown)?.name,
    }
}

fn made_up(path: &[u8]) -> Option<Identity<'_>> {
    let (top, rest) = split_at_first(path, b'/')?;
    if top.eq_ignore_ascii_case(UNNAMED) {
        let digits = split_at_first(rest, b'.').map_or(rest, |(digits, _)| digits);
        let hash = NameHash::parse(digits).filter(|_| !rest.contains(&b'/'))?;
        return Some(Identity { hash, name: None, is_made_up: true });
    }
    let (shader, file) = path::split(rest);
    if !top.eq_ignore_ascii_case(SHADERS) || shader.is_empty() {
        return None;
    }
    let (stage, variant) = split_at_first(file, b'.')?;
    let hash_of = |text| NameHash::parse(text).unwrap_or_else(|| NameHash::of(text));
    Some(Identity {
        hash: shaders::entry_hash(&hash_of(shader), variant, &hash_of(stage)),
        name: NameHash::parse(shader).is_none().then_some(shader),
        is_made_up: true,
    })
}

fn split_at_first(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let at = text.iter().position(|&byte| byte == separator)?;
    Some((&text[..at], &text[at + 1..]))
}

/// Whether an entry that is shown under its name keeps its hash when it is extracted and packed
/// again. To a volume `./` and `//` are part of a name, and `@self` is a name like any other.
pub fn is_faithful(name: &[u8]) -> bool {
    // Most names have no part that starts with any of the bytes in question.
    let is_odd = |byte: &u8| matches!(byte, b'.' | b'@' | b'/' | b'\\');
    let mut starts = memchr::memchr2_iter(b'/', b'\\', name).map(|at| at + 1).chain([0]);
    if starts.all(|at| name.get(at).is_some_and(|byte| !is_odd(byte))) {
        return true;
    }
    let mut parts = name.split(|&byte| path::is_separator(byte));
    let is_ordinary = |part: &[u8]| {
        !matches!(part, b"" | b".")
            && !part.eq_ignore_ascii_case(path::SELF)
            && !part.starts_with(path::WHITEOUT)
    };
    let is_reserved =
        |top: &[u8]| [UNNAMED, SHADERS].iter().any(|word| top.eq_ignore_ascii_case(word));
    parts.clone().all(is_ordinary) && !parts.next().is_some_and(is_reserved)
}
