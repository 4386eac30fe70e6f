//! The header of a Polyphase `.oct` asset, and the lines of `AssetRegistry.txt`.

use crate::path;

pub const REGISTRY_NAME: &[u8] = b"AssetRegistry.txt";

const MAGIC: &[u8; 4] = b"!TCO";
const FIRST_VERSION_WITH_UUID: u32 = 12;
/// The engine's own types. A game may define more.
const TYPES: &str = "BoneMaskAsset DataAsset Font HumanoidAvatarAsset InputPromptMap \
    InputPromptStyle Material MaterialBase MaterialInstance MaterialLite NodeGraphAsset \
    ParticleSystem ParticleSystemInstance Scene SkeletalAnimationAsset SkeletalMesh SoundWave \
    SpriteAnimation StaticMesh Texture TileMap TileSet Timeline TinyLLMAsset \
    TinyLLMTokenizerAsset TransformAnimationAsset UIDocument";

/// What the first bytes of an asset say about it.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Header {
    pub version: u32,
    type_hash: u32,
    uuid: Option<u64>,
}

fn type_hash(name: &[u8]) -> u32 {
    name.iter().fold(0, |state: u32, &byte| state.rotate_left(5) ^ u32::from(byte))
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let (version, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (type_hash, rest) = rest.split_first_chunk()?;
        let version = u32::from_le_bytes(*version);
        let uuid = if version >= FIRST_VERSION_WITH_UUID {
            Some(u64::from_le_bytes(*rest.get(1..)?.first_chunk()?))
        } else {
            None
        };
        Some(Self {
            version,
            type_hash: u32::from_le_bytes(*type_hash),
            uuid: uuid.filter(|&uuid| uuid != 0),
        })
    }

    /// Where the asset's name starts.
    pub fn size(&self) -> usize {
        if self.version >= FIRST_VERSION_WITH_UUID { 21 } else { 13 }
    }

    /// It returns `None` if its type is neither the engine's nor one of `more`.
    pub fn type_name<'a>(&self, more: impl IntoIterator<Item = &'a [u8]>) -> Option<&'a [u8]> {
        let mut names = TYPES.split(' ').map(str::as_bytes).chain(more);
        names.find(|name| type_hash(name) == self.type_hash)
    }

    /// The asset's line in a registry.
    pub fn registry_line(&self, name: &[u8], key: &[u8]) -> Vec<u8> {
        let uuid = self.uuid.map(|uuid| format!(",{uuid:016x}")).unwrap_or_default();
        [name, b",", key, uuid.as_bytes()].concat()
    }
}

/// The text of a registry: one `Type,key` or `Type,key,uuid` a line, up to the first blank line.
pub struct Registry(pub Vec<u8>);

impl Registry {
    /// The part that the engine reads.
    fn read_part(&self) -> &[u8] {
        let lines = self.0.split_inclusive(|&byte| byte == b'\n');
        let is_blank = |line: &[u8]| matches!(line, b"\n" | b"\r\n");
        &self.0[..lines.take_while(|line| !is_blank(line)).map(<[u8]>::len).sum()]
    }

    /// The type and the key of each line.
    pub fn entries(&self) -> impl Iterator<Item = (&[u8], Vec<u8>)> {
        self.read_part().split(|&byte| byte == b'\n').filter_map(|line| {
            let mut fields = line.trim_ascii_end().split(|&byte| byte == b',');
            Some((fields.next()?, path::normalise(fields.next()?)))
        })
    }

    /// The text with these lines after the last that the engine reads. All else stays as it is.
    pub fn with_lines(&self, lines: &[Vec<u8>]) -> Vec<u8> {
        let (read, rest) = self.0.split_at(self.read_part().len());
        let end: &[u8] =
            if memchr::memmem::find(&self.0, b"\r\n").is_some() { b"\r\n" } else { b"\n" };
        let mut text = read.to_vec();
        if !read.is_empty() && !read.ends_with(b"\n") {
            text.extend(end);
        }
        for line in lines {
            text.extend([line, end].concat());
        }
        [&text, rest].concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_type_hash_is_the_engines() {
        assert_eq!([type_hash(b"Texture"), type_hash(b"SoundWave")], [0xCDBB_DA30, 0x9A6A_5AC0]);
    }

    #[test]
    fn lines_go_in_before_the_first_blank_one_with_the_files_own_line_ends() {
        let add = |text: &str| {
            String::from_utf8(Registry(text.into()).with_lines(&[b"T,n".into()])).unwrap()
        };
        assert_eq!(add("T,a"), "T,a\nT,n\n");
        assert_eq!(add("T,a\r\n\r\nT,b\r\n"), "T,a\r\nT,n\r\n\r\nT,b\r\n");
        assert_eq!(add(""), "T,n\n");
        assert_eq!(
            Registry(b"T,a\\b,1f\r\n\r\nT,c".into()).entries().collect::<Vec<_>>(),
            [(&b"T"[..], b"a/b".to_vec())]
        );
    }
}
