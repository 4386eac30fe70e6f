//! `project.binary`, which holds an export's settings. Each value stays in the engine's own encoding, so that
//! a list can be added to without knowing every type.

use super::bytes::{Bytes, text};
use crate::error::{Result, ensure};

const MAGIC: &[u8] = b"ECFG";
const BOOL: u32 = 1;
const INT: u32 = 2;
const FLOAT: u32 = 3;
const STRING: u32 = 4;
/// These three are the numbers of Godot 3.
const OLD_DICTIONARY: u32 = 18;
pub const OLD_ARRAY: u32 = 19;
pub const OLD_STRING_ARRAY: u32 = 23;
pub const STRING_ARRAY: u32 = 34;

/// Each setting's key and encoded value, in the file's order.
pub struct Settings(Vec<(String, Vec<u8>)>);

impl Settings {
    pub fn read(file: &[u8]) -> Result<Self> {
        let mut bytes = Bytes(file);
        ensure!(bytes.take(MAGIC.len())? == MAGIC, corrupt, "it is no project.binary");
        let counted = |bytes: &mut Bytes| {
            bytes.length().and_then(|length| bytes.take(length)).map(<[u8]>::to_vec)
        };
        bytes.list(|bytes| Ok((text(&counted(bytes)?)?, counted(bytes)?))).map(Self)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut file = [MAGIC, &(self.0.len() as u32).to_le_bytes()].concat();
        for part in self.0.iter().flat_map(|(key, value)| [key.as_bytes(), value]) {
            file.extend((part.len() as u32).to_le_bytes());
            file.extend(part);
        }
        file
    }

    pub fn get(&self, wanted: &str) -> Option<&[u8]> {
        self.0.iter().find(|(key, _)| key == wanted).map(|(_, value)| &value[..])
    }

    /// Whether a setting's encoded value has these bytes in it.
    pub fn has_within(&self, key: &str, encoded: &[u8]) -> bool {
        self.get(key).is_some_and(|value| memchr::memmem::find(value, encoded).is_some())
    }

    /// Appends an encoded element to a list. The list is made, with the type `list_type`, if it is missing.
    pub fn push(&mut self, key: &str, list_type: u32, element: &[u8]) -> Result<()> {
        let index = self.0.iter().position(|(known, _)| known == key).unwrap_or_else(|| {
            self.0.push((key.into(), [list_type.to_le_bytes(), [0; 4]].concat()));
            self.0.len() - 1
        });
        let mut old = Bytes(&self.0[index].1);
        ensure!(old.u32()? == list_type, unsupported, "the setting {key} is no list");
        let count = old.u32()?.wrapping_add(1);
        self.0[index].1 = [&list_type.to_le_bytes(), &count.to_le_bytes(), old.0, element].concat();
        Ok(())
    }

    /// One line for each setting, sorted, for a person to compare. A complex value is shown by its texts and a hash.
    pub fn describe(&self, is_wanted: impl Fn(&str) -> bool) -> String {
        let wanted = self.0.iter().filter(|(key, _)| is_wanted(key));
        let mut lines: Vec<_> =
            wanted.map(|(key, value)| format!("{key} = {}\n", describe(value))).collect();
        lines.sort();
        lines.concat()
    }
}

fn describe(value: &[u8]) -> String {
    let mut bytes = Bytes(value);
    let simple = bytes.u32().and_then(|kind| {
        Ok(match kind {
            BOOL => Some((bytes.u32()? != 0).to_string()),
            INT => Some((bytes.u32()? as i32).to_string()),
            FLOAT => Some(f32::from_bits(bytes.u32()?).to_string()),
            STRING => {
                Some(format!("{:?}", text(bytes.length().and_then(|length| bytes.take(length))?)?))
            }
            _ => None,
        })
    });
    simple.ok().flatten().unwrap_or_else(|| {
        let texts = value
            .split(u8::is_ascii_control)
            .filter(|piece| piece.len() > 3)
            .filter_map(|piece| str::from_utf8(piece).ok());
        format!("{:?} ({:08x})", Vec::from_iter(texts), crc32fast::hash(value))
    })
}

fn padded(content: &[u8]) -> Vec<u8> {
    let mut encoded = [&(content.len() as u32).to_le_bytes(), content].concat();
    encoded.resize(encoded.len().next_multiple_of(4), 0);
    encoded
}

pub fn encode_string(text: &str) -> Vec<u8> {
    [STRING.to_le_bytes().to_vec(), padded(text.as_bytes())].concat()
}

/// Encodes one element of an array of strings.
pub fn encode_array_string(text: &str) -> Vec<u8> {
    padded(&[text.as_bytes(), b"\0"].concat())
}

/// Encodes a dictionary of strings for Godot 3.
pub fn encode_old_dictionary(pairs: &[(&str, &str)]) -> Vec<u8> {
    let mut encoded = [OLD_DICTIONARY, pairs.len() as u32].map(u32::to_le_bytes).concat();
    for (key, value) in pairs {
        encoded.extend(encode_string(key));
        encoded.extend(encode_string(value));
    }
    encoded
}
