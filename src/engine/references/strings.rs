//! Picks the strings out of JSON, tables and scripts, and judges which of them could be paths.

use crate::junk::is_one_of;
use crate::path;

pub const IMAGES: &str = "png jpg jpeg bmp gif tga dds webp svg ktx exr hdr oct";
pub const SOUNDS: &str = "wav ogg mp3 flac opus xm mod it";
const OTHER_MEDIA: &str = "obj gltf glb fbx iqm vox ttf otf fnt vs fs glsl vert frag shader gdshader \
    pgpscn tscn tres scn res tmx tsx ogv mp4 webm";
/// A game may as well write a file of one of these types as read it.
const DATA: &str = "json csv lua gd txt xml bin dat ini cfg";

/// A string, and the text on its line before and after it.
pub struct Quoted<'a> {
    pub offset: usize,
    pub content: &'a [u8],
    pub before: &'a [u8],
    pub after: &'a [u8],
}

/// How comments and strings are written in one language.
pub struct Syntax {
    pub quotes: &'static [u8],
    /// The start and the end of each kind of comment. The longer of two starts that are alike comes first.
    pub comments: &'static [(&'static [u8], &'static [u8])],
}

pub const JSON: Syntax = Syntax { quotes: b"\"", comments: &[(b"//", b"\n"), (b"/*", b"*/")] };
pub const JAVASCRIPT: Syntax = Syntax { quotes: b"\"'", ..JSON };
pub const GODOT_TEXT: Syntax = Syntax { quotes: b"\"", comments: &[(b";", b"\n")] };
pub const GDSCRIPT: Syntax =
    Syntax { quotes: b"\"'", comments: &[(b"#", b"\n"), (b"\"\"\"", b"\"\"\"")] };
/// A long string is skipped as a comment is.
pub const LUA: Syntax = Syntax {
    quotes: b"\"'",
    comments: &[
        (b"--[[", b"]]"),
        (b"--[=[", b"]=]"),
        (b"--[==[", b"]==]"),
        (b"--", b"\n"),
        (b"[[", b"]]"),
    ],
};

/// The strings of a text, outside its comments.
pub fn quoted<'a>(text: &'a [u8], syntax: &Syntax) -> Vec<Quoted<'a>> {
    /// A minified file is one line, of which no more than this is looked at around a string.
    const CONTEXT: usize = 200;
    let mut found = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        if let Some((start, end)) =
            syntax.comments.iter().find(|(start, _)| text[at..].starts_with(start))
        {
            let rest = &text[at + start.len()..];
            at += start.len()
                + memchr::memmem::find(rest, end).map_or(rest.len(), |to| to + end.len());
            continue;
        }
        at += 1;
        if !syntax.quotes.contains(&byte) {
            continue;
        }
        let offset = at;
        while text.get(at).is_some_and(|&next| next != byte) {
            at += if text[at] == b'\\' { 2 } else { 1 };
        }
        let Some(rest) = text.get(at + 1..) else { break };
        let before =
            text[offset.saturating_sub(CONTEXT)..offset - 1].rsplit(|&byte| byte == b'\n').next();
        let after = rest[..rest.len().min(CONTEXT)].split(|&byte| byte == b'\n').next();
        let before = before.unwrap_or_default().trim_ascii();
        let after = after.unwrap_or_default().trim_ascii();
        found.push(Quoted { offset, content: &text[offset..at], before, after });
        at += 1;
    }
    found
}

/// Undoes the escapes that a path may have. It returns `None` if the string has any other.
pub fn unescaped(content: &[u8]) -> Option<Vec<u8>> {
    if !content.contains(&b'\\') {
        return Some(content.into());
    }
    serde_json::from_slice::<String>(&[b"\"", content, b"\""].concat()).ok().map(Into::into)
}

pub fn has_one_of(path: &[u8], extensions: &str) -> bool {
    path::extension(path).is_some_and(|extension| is_one_of(extension, extensions))
}

pub fn is_media(path: &[u8]) -> bool {
    [IMAGES, SOUNDS, OTHER_MEDIA].iter().any(|extensions| has_one_of(path, extensions))
}

/// Whether a string is a whole relative path to an asset, and no pattern, address or sentence.
pub fn could_be_path(text: &[u8]) -> bool {
    let is_odd = |byte: &u8| byte.is_ascii_control() || b"%{}$*?<>|:#@=~\"[]".contains(byte);
    let name = path::components(text).next_back().unwrap_or_default();
    let has_space_in_top = path::components(text).next().is_some_and(|top| top.contains(&b' '));
    (is_media(text) || has_one_of(text, DATA))
        && text.len() <= 1024
        && !text.iter().any(is_odd)
        && !text.first().is_some_and(|&first| path::is_separator(first))
        && !name.starts_with(b".")
        && !has_space_in_top
}

/// Whether some text speaks of a file that the game writes, or that may well be absent.
pub fn hints_at_optional(text: &[u8]) -> bool {
    let words = "save write exist optional fallback override cache screenshot export output remove delete \
        getinfo isfile pcall config setting pref profile score custom user temp \"w 'w \"a\" 'a'";
    let text = text.to_ascii_lowercase();
    let has = |word: &str| memchr::memmem::find(&text, word.as_bytes()).is_some();
    words.split_ascii_whitespace().any(|word| {
        has(word)
            && !(word == "pref" && has("prefab"))
            && !(word == "temp" && (has("templ") || has("tempest")))
    })
}
