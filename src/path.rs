//! Asset paths: how they split, the one case fold, and how they are shown.
//!
//! A path is bytes with `/` between its parts. It is usually UTF-8, but a pak does not promise so.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ffi::OsStr;
use std::fmt::{self, Write};
use std::path::Path;

/// The name under which a file appears when its path is also a folder.
pub const SELF: &[u8] = b"@self";
/// An empty loose file with this before its name hides that name in the layers below.
pub const WHITEOUT: &[u8] = b".wh.";
/// A folder with this file in it hides the folders of its name in the layers below.
pub const OPAQUE: &[u8] = b".wh..wh..opq";
/// A patch keeps what its files replaced under this name, which no tree shows.
pub const PATCH_RECORD: &[u8] = b".arcfs-patch";
/// The folder in which arcfs keeps its own files, at the top of a game or a write folder. No tree
/// shows it.
pub const STATE_DIRECTORY: &[u8] = b".arcfs";
/// The longest name that a file system takes.
pub const NAME_MAX: usize = 255;

/// Whether letter case tells two names apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Case {
    /// Names are compared byte for byte.
    Sensitive,
    /// Names are compared as .NET's `OrdinalIgnoreCase` compares them.
    Insensitive,
}

impl Case {
    /// An order in which the spellings of one name are equal.
    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        if self == Self::Sensitive {
            return a.cmp(b);
        }
        // Neighbours in a listing mostly start alike.
        let words = a.as_chunks::<4>().0.iter().zip(b.as_chunks::<4>().0);
        let alike = 4 * words
            .take_while(|(x, y)| x == y && u32::from_ne_bytes(**x) & 0x8080_8080 == 0)
            .count();
        let a = &a[alike..];
        let b = &b[alike..];
        for (at, (x, y)) in a.iter().zip(b).enumerate() {
            if !(x | y).is_ascii() {
                return folded_units(&a[at..]).cmp(folded_units(&b[at..]));
            }
            if !x.eq_ignore_ascii_case(y) {
                return x.to_ascii_uppercase().cmp(&y.to_ascii_uppercase());
            }
        }
        a.len().cmp(&b.len())
    }

    pub(crate) fn same(self, a: &[u8], b: &[u8]) -> bool {
        self.compare(a, b).is_eq()
    }

    /// The bytes that all spellings of `name` share.
    pub(crate) fn key(self, name: &[u8]) -> Cow<'_, [u8]> {
        if self == Self::Sensitive {
            return name.into();
        }
        if name.is_ascii() {
            return name.to_ascii_uppercase().into();
        }
        let mut key = Vec::with_capacity(name.len());
        for chunk in name.utf8_chunks() {
            key.extend(chunk.valid().chars().map(fold).collect::<String>().bytes());
            key.extend(chunk.invalid());
        }
        key.into()
    }
}

/// Unicode's simple upper-case mapping, less the two letters that .NET keeps apart from ASCII.
fn fold(letter: char) -> char {
    let shifted = |by| char::from_u32(u32::from(letter) + by).unwrap_or(letter);
    match u32::from(letter) {
        0x131 | 0x17F => letter,
        // Rust knows only the full mapping of these, which has two letters.
        0x1F80..=0x1F87 | 0x1F90..=0x1F97 | 0x1FA0..=0x1FA7 => shifted(8),
        0x1FB3 | 0x1FC3 | 0x1FF3 => shifted(9),
        _ => {
            let mut upper = letter.to_uppercase();
            if upper.len() == 1 { upper.next().unwrap_or(letter) } else { letter }
        }
    }
}

/// Folded characters, with bytes that are not UTF-8 placed above them all.
fn folded_units(name: &[u8]) -> impl Iterator<Item = u32> {
    name.utf8_chunks().flat_map(|chunk| {
        let letters = chunk.valid().chars().map(|letter| u32::from(fold(letter)));
        letters.chain(chunk.invalid().iter().map(|&byte| 0x11_0000 + u32::from(byte)))
    })
}

pub fn is_separator(byte: u8) -> bool {
    byte == b'/' || byte == b'\\'
}

/// The parts of a stored or requested path: `\` separates too, and `.` and empty parts mean nothing.
pub fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| is_separator(byte)).filter(|part| !matches!(*part, b"" | b"."))
}

pub fn normalise(path: &[u8]) -> Vec<u8> {
    components(path).collect::<Vec<_>>().join(&b'/')
}

/// Does what [`normalise`] does, but does not copy a path that is in that form already.
pub fn tidy(path: &[u8]) -> Cow<'_, [u8]> {
    let is_tidy = !path.contains(&b'\\')
        && path.split(|&byte| byte == b'/').all(|part| !matches!(part, b"" | b"."));
    if is_tidy { path.into() } else { normalise(path).into() }
}

/// The rest of a tidy path that lies below `folder`.
pub fn strip_folder<'a>(case: Case, path: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    components(folder).try_fold(path, |rest, name| {
        let at = memchr::memchr(b'/', rest)?;
        case.same(&rest[..at], name).then_some(&rest[at + 1..])
    })
}

/// Whether a file system can hold this part, and it stays inside its folder.
pub fn is_safe(part: &[u8]) -> bool {
    part != b".." && part.len() <= NAME_MAX && !part.contains(&0)
}

pub fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() { name.into() } else { [folder, b"/", name].concat() }
}

/// The folder and the last part.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    match path.iter().rposition(|&byte| byte == b'/') {
        Some(at) => (&path[..at], &path[at + 1..]),
        None => (b"", path),
    }
}

/// What follows the last dot of the last part.
pub fn extension(path: &[u8]) -> Option<&[u8]> {
    let name = split(path).1;
    name.iter().rposition(|&byte| byte == b'.').map(|at| &name[at + 1..])
}

/// Whether the extension is `wanted`, in any case.
pub fn has_extension(path: &[u8], wanted: &str) -> bool {
    extension(path).is_some_and(|found| found.eq_ignore_ascii_case(wanted.as_bytes()))
}

/// Returns `path` without `suffix`, if it ends in that in any letter case.
pub fn strip_suffix<'a>(path: &'a [u8], suffix: &[u8]) -> Option<&'a [u8]> {
    let (start, end) = path.split_at(path.len().checked_sub(suffix.len())?);
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

/// The path that a shown one stands for: `x/@self` is `x`.
pub fn without_self(path: &[u8]) -> &[u8] {
    match split(path) {
        (folder, SELF) if !folder.is_empty() => folder,
        _ => path,
    }
}

pub fn bytes(text: &(impl AsRef<OsStr> + ?Sized)) -> &[u8] {
    text.as_ref().as_encoded_bytes()
}

#[cfg(unix)]
pub fn to_os(path: &[u8]) -> Cow<'_, OsStr> {
    Cow::Borrowed(std::os::unix::ffi::OsStrExt::from_bytes(path))
}

#[cfg(not(unix))]
pub fn to_os(path: &[u8]) -> Cow<'_, OsStr> {
    Cow::Owned(String::from_utf8_lossy(path).into_owned().into())
}

/// A name as a string for JSON: unchanged, but for `\xNN` in place of bytes that are not UTF-8.
pub fn text(name: &[u8]) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

/// Undoes [`text`]. `None` if there is nothing to undo.
pub fn from_text(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split(r"\x");
    let mut name = Vec::from(pieces.next()?);
    for piece in pieces {
        let byte = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        match byte.filter(|byte| !byte.is_ascii()) {
            Some(byte) => name.extend([byte].into_iter().chain(piece[2..].bytes())),
            None => name.extend(br"\x".iter().copied().chain(piece.bytes())),
        }
    }
    (name != text.as_bytes()).then_some(name)
}

/// Shows a name on one line, with nothing in it that a terminal would act on.
pub struct Escaped<'a>(pub &'a [u8]);

pub fn escaped(path: &Path) -> Escaped<'_> {
    // Windows' real paths start so, which means nothing to a reader.
    Escaped(
        bytes(path)
            .strip_prefix(br"\\?\")
            .filter(|rest| cfg!(windows) && rest.get(1) == Some(&b':'))
            .unwrap_or(bytes(path)),
    )
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            for letter in chunk.valid().chars() {
                match letter {
                    '\0'..='\x1f' | '\x7f' => write!(f, "{}", (letter as u8).escape_ascii())?,
                    // C1 controls, line separators, and the marks that reorder text.
                    '\u{80}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                        write!(f, "{}", letter.escape_unicode())?;
                    }
                    _ => f.write_char(letter)?,
                }
            }
            write!(f, "{}", chunk.invalid().escape_ascii())?;
        }
        Ok(())
    }
}

/// Follows `path` from `folder`. It returns `None` if that leaves the tree.
pub fn follow(folder: &[u8], path: &[u8]) -> Option<Vec<u8>> {
    let mut followed: Vec<_> = components(folder).collect();
    for part in components(path) {
        if part == b".." { _ = followed.pop()? } else { followed.push(part) }
    }
    Some(followed.join(&b'/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn same(a: &str, b: &str) -> bool {
        let a = a.as_bytes();
        let b = b.as_bytes();
        let case = Case::Insensitive;
        assert_eq!(case.same(a, b), case.key(a) == case.key(b));
        case.same(a, b)
    }

    #[test]
    fn the_fold_agrees_with_dotnet() {
        let alike =
            [("é", "É"), ("i", "I"), ("ÿ", "Ÿ"), ("σ", "ς"), ("ς", "Σ"), ("\u{b5}", "\u{3bc}")];
        for (a, b) in alike.into_iter().chain([("𐐨", "𐐀"), ("\u{1f80}", "\u{1f88}")]) {
            assert!(same(a, b), "{a} {b}");
        }
        let apart = [("ß", "SS"), ("ß", "ẞ"), ("ı", "I"), ("İ", "i"), ("\u{212a}", "k")];
        for (a, b) in apart.into_iter().chain([("ſ", "S"), ("\u{e9}", "e\u{301}")]) {
            assert!(!same(a, b), "{a} {b}");
        }
    }

    #[test]
    fn the_folded_order_is_that_of_the_folded_units() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces: [&[u8]; 8] =
            [b"a", b"A", b"_", b"z", "é".as_bytes(), "É".as_bytes(), b"\xff", b"\xc3"];
        let mut name =
            || (0..random.usize(..8)).flat_map(|_| pieces[random.usize(..8)]).copied().collect();
        for _ in 0..5000 {
            let a: Vec<u8> = name();
            let b = name();
            assert_eq!(Case::Insensitive.compare(&a, &b), folded_units(&a).cmp(folded_units(&b)));
        }
    }

    #[test]
    fn meaningless_parts_go() {
        assert_eq!(normalise(br"./a\\b//./c/"), b"a/b/c");
        assert_eq!(without_self(b"a/@self"), b"a");
        assert_eq!(without_self(b"@self"), b"@self");
    }

    #[test]
    fn names_stay_text() {
        let name = b"a\n\x1b[2J\xff\xc2\x9b\xc3\xa9";
        assert_eq!(Escaped(name).to_string(), r"a\n\x1b[2J\xff\u{9b}é");
        assert_eq!(text(b"a\n\xff"), "a\n\\xff");
    }
}
