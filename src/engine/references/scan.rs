//! Lists the files that one asset names.

use foldhash::HashSet;

use super::strings::{
    self, Quoted, Syntax, could_be_path, has_one_of, hints_at_optional, quoted, unescaped,
};
use crate::engine::godot::stubs;
use crate::godot::layout::PATH_PREFIX;
use crate::junk::is_one_of;
use crate::pak::asset::{REGISTRY_NAME, Registry};
use crate::path;

/// How a name in an asset leads to a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The format says that it is a path from the asset's own folder.
    Relative,
    /// It is a path from the top of a Godot project, which the engine will load.
    Resource,
    /// It is a path from the top of the build, in a list of all the assets.
    Listed,
    /// It is one of the variants of a Godot texture, of which an export has at least one.
    Variant,
    /// It is a string that looks like a path. Only the game knows from where it counts.
    Loose,
}

pub struct Reference {
    pub path: Vec<u8>,
    /// Where it stands in the asset.
    pub offset: usize,
    pub kind: Kind,
}

type Scan = fn(&[u8]) -> Vec<Reference>;

/// The function that lists the references in a file of this name, if arcfs has one.
pub fn scanner(path: &[u8]) -> Option<Scan> {
    if path == stubs::PROJECT {
        return Some(godot_settings);
    }
    if path::split(path).1 == REGISTRY_NAME {
        return Some(registry);
    }
    Some(match &*path::extension(path)?.to_ascii_lowercase() {
        b"gltf" => gltf,
        b"glb" => glb,
        b"obj" => obj,
        b"mtl" => mtl,
        b"json" | b"pgpscn" | b"scene" | b"tmj" | b"tsj" | b"ldtk" => {
            |text| data(text, &strings::JSON)
        }
        b"tscn" | b"tres" => godot_scene,
        b"scn" | b"res" => godot_binary,
        b"import" | b"remap" => godot_stub,
        b"csv" | b"tsv" => table,
        b"gd" => gdscript,
        b"lua" => |text| script(text, &strings::LUA),
        b"js" | b"nut" => |text| script(text, &strings::JAVASCRIPT),
        _ => return None,
    })
}

fn gltf(text: &[u8]) -> Vec<Reference> {
    let mut found = Vec::new();
    for pair in quoted(text, &strings::JSON).windows(2) {
        let [key, value] = pair else { continue };
        // An address with a scheme, such as `data:`, is no file.
        if key.content == b"uri" && key.after.starts_with(b":") && !value.content.contains(&b':') {
            let Some(uri) = unescaped(value.content).filter(|uri| !uri.starts_with(b"/")) else {
                continue;
            };
            let path = percent_encoding::percent_decode(&uri).collect();
            found.push(Reference { path, offset: value.offset, kind: Kind::Relative });
        }
    }
    found
}

/// A binary glTF starts with a header of 20 bytes, which ends in the length and the tag of its JSON.
fn glb(bytes: &[u8]) -> Vec<Reference> {
    let Some((header, rest)) = bytes.split_first_chunk::<20>() else { return Vec::new() };
    let length = u32::from_le_bytes([header[12], header[13], header[14], header[15]]);
    gltf(rest.get(..length as usize).unwrap_or_default())
}

/// For each line that starts with a wanted word: its offset, and the rest of it.
fn statements(text: &[u8], is_wanted: fn(&[u8]) -> bool) -> Vec<(usize, &[u8])> {
    let mut found = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive(|&byte| byte == b'\n') {
        let code = line.split(|&byte| byte == b'#').next().unwrap_or_default().trim_ascii();
        if let Some(space) = code.iter().position(u8::is_ascii_whitespace)
            && is_wanted(&code[..space])
        {
            found.push((offset, code[space..].trim_ascii()));
        }
        offset += line.len();
    }
    found
}

/// An exporter may leave a path on the artist's own disk, which no game uses.
fn relative(path: &[u8], offset: usize) -> Option<Reference> {
    let is_relative =
        !path.contains(&b':') && !path.first().is_some_and(|&first| path::is_separator(first));
    (is_relative && path::extension(path).is_some()).then(|| Reference {
        path: path.into(),
        offset,
        kind: Kind::Relative,
    })
}

fn obj(text: &[u8]) -> Vec<Reference> {
    let mut found = Vec::new();
    // Blender names a library even for a model that has no material.
    let used = statements(text, |word| word == b"usemtl");
    if !used.is_empty()
        && used.iter().all(|(_, name)| name.starts_with(b"None") || *name == b"(null)")
    {
        return found;
    }
    for (offset, names) in statements(text, |word| word == b"mtllib") {
        // Spaces divide several names, or are part of one.
        let words: Vec<_> =
            names.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let names =
            if words.iter().all(|word| has_one_of(word, "mtl")) { words } else { vec![names] };
        found.extend(names.into_iter().filter_map(|name| relative(name, offset)));
    }
    found
}

fn mtl(text: &[u8]) -> Vec<Reference> {
    let is_map =
        |word: &[u8]| word.starts_with(b"map_") || matches!(word, b"bump" | b"disp" | b"norm");
    let mut found = Vec::new();
    for (offset, rest) in statements(text, is_map) {
        found.extend(relative(without_map_options(rest), offset));
    }
    found
}

/// Skips the options that come before the name of an MTL map, such as `-bm 1` and `-clamp on`.
fn without_map_options(mut rest: &[u8]) -> &[u8] {
    let mut option: &[u8] = b"";
    while let Some(space) = rest.iter().position(u8::is_ascii_whitespace) {
        let word = &rest[..space];
        let is_number = str::from_utf8(word).is_ok_and(|text| text.parse::<f32>().is_ok());
        let is_value = !option.is_empty()
            && (is_number
                || is_one_of(word, "on off")
                || is_one_of(option, "-imfchan -type -colorspace"));
        if !is_value && !word.starts_with(b"-") {
            break;
        }
        // Only these options take more than one value.
        let takes_more = is_value && is_one_of(option, "-o -s -t -mm");
        option = if takes_more {
            option
        } else if is_value {
            b""
        } else {
            word
        };
        rest = rest[space..].trim_ascii_start();
    }
    rest
}

/// Polyphase's list of assets. The engine reads it up to the first blank line.
fn registry(text: &[u8]) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut offset = 0;
    for line in
        text.split_inclusive(|&byte| byte == b'\n').take_while(|line| !line.trim_ascii().is_empty())
    {
        found.extend(Registry(line.into()).entries().map(|(_, path)| Reference {
            path,
            offset,
            kind: Kind::Listed,
        }));
        offset += line.len();
    }
    found
}

/// A string as a reference, if it could be a path.
fn loose(content: &[u8], offset: usize) -> Option<Reference> {
    let path = content.strip_prefix(PATH_PREFIX).unwrap_or(content);
    could_be_path(path).then(|| Reference { path: path.into(), offset, kind: Kind::Loose })
}

fn resource(content: &[u8], offset: usize) -> Option<Reference> {
    let path = content.strip_prefix(PATH_PREFIX)?;
    let is_whole =
        path::extension(path).is_some() && !path.iter().any(|byte| b"%{*:".contains(byte));
    is_whole.then(|| Reference { path: path.into(), offset, kind: Kind::Resource })
}

fn data(text: &[u8], syntax: &Syntax) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut key: &[u8] = b"";
    for Quoted { offset, content, after, .. } in quoted(text, syntax) {
        // A key may be a path, such as the name of a frame in an atlas, but nothing loads it.
        if after.starts_with(b":") {
            key = content;
        } else if let Some(reference) =
            unescaped(content).and_then(|content| loose(&content, offset))
            && !is_about_origin(key)
            && !hints_at_optional(key)
        {
            found.push(reference);
        }
    }
    found
}

/// Whether a key's value only says what something was made from or is called.
fn is_about_origin(key: &[u8]) -> bool {
    let key = key.to_ascii_lowercase();
    let has = |word: &str| memchr::memmem::find(&key, word.as_bytes()).is_some();
    key == b"filename"
        || ["comment", "description", "origin", "editor", "example", "note"].into_iter().any(has)
}

fn table(text: &[u8]) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut offset = 0;
    for cell in text.split(|byte| b",;\t\n".contains(byte)) {
        let content = match cell.trim_ascii() {
            [b'"', inner @ .., b'"'] => inner,
            plain => plain,
        };
        found.extend(loose(content, offset));
        offset += cell.len() + 1;
    }
    found
}

/// Whether a string is a value of its own, and not a piece that is joined to others or compared.
fn stands_alone(string: &Quoted) -> bool {
    let operators: [&[u8]; 7] = [b"..", b"+", b"%", b"==", b"!=", b"~=", b"."];
    !operators
        .iter()
        .any(|operator| string.before.ends_with(operator) || string.after.starts_with(operator))
}

/// The strings of a script that it neither builds on nor treats, anywhere, as a file that may be absent.
fn required_strings<'a>(text: &'a [u8], syntax: &Syntax) -> Vec<Quoted<'a>> {
    let mut strings = quoted(text, syntax);
    strings.retain(|string| path::extension(string.content).is_some());
    let is_optional =
        |string: &&Quoted| hints_at_optional(string.before) || hints_at_optional(string.after);
    let optional: HashSet<_> =
        strings.iter().filter(is_optional).map(|string| string.content).collect();
    strings.retain(|string| stands_alone(string) && !optional.contains(string.content));
    strings
}

fn script(text: &[u8], syntax: &Syntax) -> Vec<Reference> {
    let strings = required_strings(text, syntax).into_iter();
    strings.filter_map(|string| loose(&unescaped(string.content)?, string.offset)).collect()
}

/// A script may test for a file before it reads it, so only what it loads as a resource counts.
fn gdscript(text: &[u8]) -> Vec<Reference> {
    let is_loaded =
        |string: &Quoted| string.before.ends_with(b"load(") || string.before.ends_with(b"extends");
    let strings = required_strings(text, &strings::GDSCRIPT).into_iter().filter(is_loaded);
    strings.filter_map(|string| resource(string.content, string.offset)).collect()
}

fn godot_scene(text: &[u8]) -> Vec<Reference> {
    let mut found = Vec::new();
    for Quoted { offset, content, before, .. } in quoted(text, &strings::GODOT_TEXT) {
        if before.starts_with(b"[ext_resource") {
            found.extend(resource(content, offset));
        } else if content.starts_with(PATH_PREFIX)
            && !hints_at_optional(before)
            && !before.starts_with(b"load_path")
        {
            found.extend(loose(content, offset));
        }
    }
    found
}

/// The strings of a binary file that have their length before them, and start with `res://`.
fn counted_strings(bytes: &[u8]) -> Vec<(usize, &[u8])> {
    let string_at = |offset: usize| {
        // The path of a script that is loaded at the start has a star before it.
        let start = offset - usize::from(bytes[..offset].ends_with(b"*"));
        let length = u32::from_le_bytes(*bytes[..start].last_chunk()?) as usize;
        let string =
            bytes.get(offset..start.checked_add(length)?).filter(|string| string.len() <= 1024)?;
        Some((offset, string.strip_suffix(b"\0").unwrap_or(string)))
    };
    memchr::memmem::find_iter(bytes, PATH_PREFIX).filter_map(string_at).collect()
}

fn godot_binary(bytes: &[u8]) -> Vec<Reference> {
    let strings = if bytes.starts_with(b"RSRC") { counted_strings(bytes) } else { Vec::new() };
    let is_resource =
        |(_, string): &(usize, &[u8])| strings::is_media(string) || has_one_of(string, "gd");
    strings
        .into_iter()
        .filter(is_resource)
        .filter_map(|(offset, string)| resource(string, offset))
        .collect()
}

/// Of a project's settings, the main scene and the scripts that load at the start must be there.
fn godot_settings(bytes: &[u8]) -> Vec<Reference> {
    let is_needed = |(offset, _): &(usize, &[u8])| {
        // Between a key and its text lie the value's length, its type, and the text's length.
        let before = &bytes[..offset.saturating_sub(12)];
        before.ends_with(b"run/main_scene") || bytes[..*offset].ends_with(b"*")
    };
    counted_strings(bytes)
        .into_iter()
        .filter(is_needed)
        .filter_map(|(offset, string)| resource(string, offset))
        .collect()
}

fn godot_stub(text: &[u8]) -> Vec<Reference> {
    let variant = |path: Vec<u8>| {
        let offset = memchr::memmem::find(text, &path).unwrap_or(0);
        Reference { path, offset, kind: Kind::Variant }
    };
    stubs::parse(&String::from_utf8_lossy(text)).into_iter().map(variant).collect()
}
