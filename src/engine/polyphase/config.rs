//! Keeps a Polyphase game on its asset registry while its pak is hidden.
//!
//! An open pak turns the registry on. With no pak, the engine opens every asset at each start, and
//! misses those outside `Assets/`, unless both its `Config.ini` files say `UseAssetRegistry=1`. So the
//! game is shown those two with that line, and the real ones keep their own.

use std::time::UNIX_EPOCH;

use parking_lot::Mutex;

use crate::format::Payload;
use crate::layer::{DerivedFile, File, Input};
use crate::path::{self, Case};
use crate::tree::{Derived, Deriver, Stack};

const FILE_NAME: &[u8] = b"Config.ini";
const KEY: &[u8] = b"UseAssetRegistry";
const TURNED_ON: &[u8] = b"UseAssetRegistry=1";
const BOM: &[u8] = b"\xef\xbb\xbf";
/// No settings are this large, so such a file is left as it is.
const LARGEST: u64 = 16 << 20;

/// The files that are served with the registry turned on.
pub struct RegistryConfig(Vec<(Vec<u8>, Mutex<Altered>)>);

/// What is known of one `Config.ini`.
#[derive(Default)]
struct Altered {
    /// The real file's own setting, as it was last seen.
    own_line: Option<Vec<u8>>,
    /// The serial of the real file, if there is one, and what is served for it.
    last: Option<(Option<u64>, File)>,
}

impl RegistryConfig {
    /// Alters the `Config.ini` in the root and the one in the project's folder. With no `project`,
    /// nothing is altered.
    pub fn new(project: Option<&[u8]>) -> Self {
        let mut folders = project.map(|project| vec![&[][..], project]).unwrap_or_default();
        folders.dedup();
        Self(
            folders
                .iter()
                .map(|folder| (path::join(folder, FILE_NAME), Mutex::default()))
                .collect(),
        )
    }

    fn state_of(&self, path: &[u8]) -> Option<&Mutex<Altered>> {
        let found = self.0.iter().find(|(known, _)| Case::Insensitive.same(known, path));
        found.map(|(_, state)| state)
    }
}

impl Deriver for RegistryConfig {
    fn alters(&self, path: &[u8]) -> bool {
        self.state_of(path).is_some()
    }

    /// What the game has written, with the real file's own setting put back.
    fn unaltered(&self, path: &[u8], content: &[u8]) -> Vec<u8> {
        match self.state_of(path) {
            Some(state) => with_setting(content, state.lock().own_line.as_deref()),
            None => content.into(),
        }
    }

    fn derive(&self, stack: &Stack) -> Derived {
        let mut edits = Vec::new();
        for (path, state) in &self.0 {
            if let Some(served) = state.lock().serve(stack, path) {
                edits.push((path.clone(), Some(served)));
            }
        }
        Derived::by_edits(stack.root(), edits)
    }
}

impl Altered {
    fn serve(&mut self, stack: &Stack, path: &[u8]) -> Option<File> {
        let real = stack.find_file(path);
        let serial = real.as_ref().map(File::serial);
        if let Some((_, served)) = self.last.as_ref().filter(|(last, _)| *last == serial) {
            return Some(served.clone());
        }
        let text = match &real {
            Some(file) if file.rough_size() > LARGEST => return None,
            Some(file) => match file.open().and_then(|payload| payload.read()) {
                Ok(text) => text,
                // It is being written, and its event will bring us back.
                Err(_) => return self.last.as_ref().map(|(_, served)| served.clone()),
            },
            None => Vec::new(),
        };
        if let Some(line) = lines(&text).map(|(line, _)| line).rfind(|line| is_setting(line)) {
            self.own_line = Some(line.into());
        }
        let layer = real.as_ref().map(File::layer).or(stack.roles().game_folder)?;
        let modified = real.as_ref().map_or(UNIX_EPOCH, File::modified);
        let derived = DerivedFile::new(
            Payload::in_memory(turned_on(&text)),
            Input::new(layer, path),
            Vec::new(),
            modified,
        );
        let served = File::from(derived);
        self.last = Some((serial, served.clone()));
        Some(served)
    }
}

/// Splits the text into lines, each with its line end. A byte order mark is left out.
fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = (&[u8], &[u8])> {
    let lines = text.strip_prefix(BOM).unwrap_or(text).split_inclusive(|&byte| byte == b'\n');
    lines.map(|line| {
        let content = line.strip_suffix(b"\n").unwrap_or(line);
        line.split_at(content.strip_suffix(b"\r").unwrap_or(content).len())
    })
}

fn is_setting(line: &[u8]) -> bool {
    line.trim_ascii_start()
        .strip_prefix(KEY)
        .is_some_and(|rest| rest.trim_ascii_start().starts_with(b"="))
}

/// The text with `setting` in place of each line that has the key, or with those lines left out.
fn with_setting(text: &[u8], setting: Option<&[u8]>) -> Vec<u8> {
    let mut changed = if text.starts_with(BOM) { BOM.to_vec() } else { Vec::new() };
    for (line, end) in lines(text) {
        if let Some(line) = if is_setting(line) { setting } else { Some(line) } {
            changed.extend([line, end].concat());
        }
    }
    changed
}

pub fn turned_on(text: &[u8]) -> Vec<u8> {
    let mut changed = with_setting(text, Some(TURNED_ON));
    // The engine would take a byte order mark for a part of the first key.
    let is_set = lines(text).skip(text.starts_with(BOM).into()).any(|(line, _)| is_setting(line));
    if !is_set {
        let end: &[u8] = if lines(text).any(|(_, end)| end == b"\r\n") { b"\r\n" } else { b"\n" };
        if !changed.is_empty() && !changed.ends_with(b"\n") {
            changed.extend(end);
        }
        changed.extend([TURNED_ON, end].concat());
    }
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_setting_is_turned_on_and_back_with_all_else_as_it_was() {
        let on = |text: &str| String::from_utf8(turned_on(text.as_bytes())).unwrap();
        assert_eq!(on(""), "UseAssetRegistry=1\n");
        assert_eq!(on("A=1\r\nB=2"), "A=1\r\nB=2\r\nUseAssetRegistry=1\r\n");
        assert_eq!(on("UseAssetRegistry = 0\r\nA=1"), "UseAssetRegistry=1\r\nA=1");
        assert_eq!(on("UseAssetRegistryToo=0\n"), "UseAssetRegistryToo=0\nUseAssetRegistry=1\n");

        let written = b"A=2\nUseAssetRegistry=1\n";
        assert_eq!(with_setting(written, None), b"A=2\n");
        assert_eq!(
            with_setting(written, Some(b"UseAssetRegistry=0")),
            b"A=2\nUseAssetRegistry=0\n"
        );
    }
}
