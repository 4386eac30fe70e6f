//! Decides whether two different file names were probably meant to be the same, and says how they differ.

use unicode_normalization::UnicodeNormalization;

use crate::engine::reporting;
use crate::path::{self, Case, Escaped};
use crate::tree::EngineRules;

/// The extensions of images, of sounds and of models. A file may be meant to replace one that has another
/// extension from the same list. `oct` is in each list, since Polyphase gives every asset that extension.
const RELATED_EXTENSIONS: [&str; 3] =
    ["png jpg jpeg tga bmp gif dds webp oct", "wav ogg mp3 flac oct", "obj gltf glb fbx iqm oct"];

/// Whether a path has one of the extensions, which are separated by spaces.
pub fn has_one_of(path: &[u8], extensions: &str) -> bool {
    extensions.split(' ').any(|extension| path::has_extension(path, extension))
}

/// Reduces a name to what all its near misses share. This drops the letter case, the extensions, stray
/// spaces, and the ` (1)` or ` - Copy` that a browser or a file manager adds.
pub fn stem(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name).to_lowercase();
    let mut stem = name.trim().split('.').find(|piece| !piece.is_empty()).unwrap_or_default();
    stem = stem.trim_end();
    if let Some((before, number)) = stem.strip_suffix(')').and_then(|rest| rest.rsplit_once('('))
        && number.parse::<u8>().is_ok()
    {
        stem = before;
    }
    stem = stem.trim_end().trim_end_matches(" copy").trim_end_matches(" -");
    if stem.is_ascii() { stem.into() } else { stem.nfc().collect() }
}

/// Splits a name before its first dot. The extensions are returned in lower case.
fn split_extensions(name: &[u8]) -> (&[u8], Vec<u8>) {
    let (base, extensions) = name.split_at(memchr::memchr(b'.', name).unwrap_or(name.len()));
    (base, extensions.to_ascii_lowercase())
}

/// Says how a mod's name `ours` differs from the name `theirs` beneath it, which has the same [`stem`]. The result is `None` if the
/// difference looks deliberate, as that between `wall.png` and `wall.json` does.
pub fn describe_difference(
    engines: &dyn EngineRules,
    ours: &[u8],
    theirs: &[u8],
    is_folder: bool,
) -> Option<String> {
    let same = |left: &[u8], right: &[u8]| Case::Insensitive.same(left, right);
    let composed = |name| String::from_utf8_lossy(name).nfc().collect::<String>().into_bytes();
    // A name such as `a.svg.png` replaces the asset `a.svg`, but only where arcfs converts a mod's files.
    let stands_for_theirs =
        |name: &[u8]| engines.asset_replaced_by(name).is_some_and(|own| same(own, theirs));
    let (our_base, our_extensions) = split_extensions(ours);
    let (their_base, their_extensions) = split_extensions(theirs);
    let trimmed = ours.trim_ascii();
    let is_surplus =
        |extra: &[u8]| extra == their_extensions || extra == b".txt" || their_extensions.is_empty();
    let is_related = |list: &&str| has_one_of(ours, list) && has_one_of(theirs, list);
    let [our_type, their_type] =
        [ours, theirs].map(|name| path::extension(name).unwrap_or_default());

    let difference = if same(ours, theirs) {
        "they differ in letter case; --case insensitive makes them one"
    } else if same(&composed(ours), &composed(theirs)) {
        "they spell their accents in different Unicode forms, as macOS may"
    } else if same(trimmed.strip_suffix(b".").unwrap_or(trimmed), theirs)
        || our_base.ends_with(b" ")
    {
        "it has a stray space or dot"
    } else if our_extensions == their_extensions {
        if ours.len() < theirs.len() {
            return None;
        }
        "it is named like a copy"
    } else if is_folder || !same(our_base, their_base) {
        return None;
    } else if our_extensions.strip_prefix(&their_extensions[..]).is_some_and(is_surplus) {
        "it has an extension too many"
    } else if stands_for_theirs(ours) {
        "it replaces that only under `arcfs play`, or with --previews"
    } else if let Some(advice) = reporting::advice_on_name(ours, theirs) {
        advice
    } else if !same(our_type, their_type) && RELATED_EXTENSIONS.iter().any(is_related) {
        // An engine may take a file of another type under a double extension, such as `a.wav.ogg`.
        let doubled = [theirs, &our_extensions].concat();
        if stands_for_theirs(&doubled) {
            let doubled = Escaped(&doubled);
            return Some(format!(
                "it has another extension, and must be named {doubled} to replace that"
            ));
        }
        "it has another extension"
    } else {
        return None;
    };
    Some(difference.into())
}
