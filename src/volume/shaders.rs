//! The shader index. Compiled shaders have no path at all; this entry says what each one is.

use zerocopy::little_endian::{U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::{NameHash, Volume, fnv64};
use crate::disk::disk_file::ReadAt;
use crate::error::{Error, Result, ensure};
use crate::limits;

pub const INDEX_PATH: &[u8] = b"shader/index.bin";
pub const STAGES: [&str; 11] =
    ["vs", "ps", "cs", "mesh", "mesh_compute", "rgen", "rmiss", "rchit", "rahit", "rint", "rcall"];
const MAGIC: &[u8; 8] = b"NWBSDX1\0";
const SPIRV_MAGIC: &[u8; 4] = b"\x03\x02\x23\x07";

/// The fixed part of one shader's record in the index.
#[derive(Clone, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Record {
    pub shader: NameHash,
    pub stage: NameHash,
    /// The hash under which the volume holds it.
    pub entry: NameHash,
    source_checksum: U64,
    code_checksum: U64,
    variant_length: U32,
}

/// One compiled variant of one stage of a shader.
#[derive(Clone, PartialEq, Eq)]
pub struct Shader {
    pub record: Record,
    pub variant: Vec<u8>,
}

impl Shader {
    /// The index ascends by this.
    pub fn order(&self) -> (&NameHash, &[u8], &NameHash) {
        (&self.record.shader, &self.variant, &self.record.stage)
    }

    pub fn follows_the_formula(&self) -> bool {
        self.record.entry == entry_hash(&self.record.shader, &self.variant, &self.record.stage)
    }

    /// Whether the payload holds SPIR-V other than that which the index describes.
    pub fn contradicts(&self, payload: &[u8]) -> bool {
        let code = payload.get(8..).and_then(|rest| {
            let (entry_point_length, rest) = U32::read_from_prefix(rest).ok()?;
            rest.get(entry_point_length.get() as usize..)
        });
        let expected = self.record.code_checksum.get();
        expected != 0
            && code.is_some_and(|code| code.starts_with(SPIRV_MAGIC) && fnv64(&[code]) != expected)
    }
}

pub fn entry_hash(shader: &NameHash, variant: &[u8], stage: &NameHash) -> NameHash {
    NameHash(std::array::from_fn(|lane| {
        let shader = shader.0[lane].as_bytes();
        let stage = stage.0[lane].as_bytes();
        fnv64(&[b"nwb/shader/archive/path", shader, variant, stage]).into()
    }))
}

pub fn check_size(size: u64) -> Result<()> {
    ensure!(
        size <= limits::SHADER_INDEX_BYTES,
        unsupported,
        "{size} bytes are over the limit of 1 GiB"
    );
    Ok(())
}

/// The shaders of a volume: none if it has no index.
pub fn read(volume: &Volume) -> Result<Vec<Shader>> {
    let Some(entry) = volume.find(&NameHash::of(INDEX_PATH)) else { return Ok(Vec::new()) };
    let record = &volume.records()[entry];
    let read = || {
        check_size(record.size.get())?;
        let mut bytes = crate::disk::disk_file::index_memory(record.size.get())?;
        volume.data().read_at(
            record.offset.get(),
            &mut bytes[..MAGIC.len().min(record.size.get() as usize)],
        )?;
        ensure!(bytes.starts_with(MAGIC), corrupt, "not a shader index");
        volume.data().read_at(record.offset.get(), &mut bytes)?;
        parse(&bytes)
    };
    read().map_err(|error| error.at(volume.data().path()).about(INDEX_PATH))
}

pub fn parse(bytes: &[u8]) -> Result<Vec<Shader>> {
    let cut_off = || Error::corrupt("the shader index is cut off");
    let rest = bytes.strip_prefix(MAGIC).ok_or_else(|| Error::corrupt("not a shader index"))?;
    let (count, mut rest) = U32::read_from_prefix(rest).map_err(|_| cut_off())?;
    let mut shaders = Vec::new();
    for _ in 0..count.get() {
        let (record, after) = Record::read_from_prefix(rest).map_err(|_| cut_off())?;
        let length = record.variant_length.get() as usize;
        let (variant, after) = after.split_at_checked(length).ok_or_else(cut_off)?;
        ensure!(length != 0, corrupt, "a record of the shader index has no variant");
        shaders.push(Shader { record, variant: variant.into() });
        rest = after;
    }
    ensure!(rest.is_empty(), corrupt, "{} bytes follow the shader index's records", rest.len());
    Ok(shaders)
}

/// The index that holds the records of several, as the engine's gatherer makes it.
pub fn unite(mut shaders: Vec<Shader>) -> Result<Vec<u8>> {
    for shader in &shaders {
        let entry = shader.record.entry;
        ensure!(
            shader.follows_the_formula(),
            corrupt,
            "the shader record {entry} has a wrong hash"
        );
    }
    shaders.sort_by(|a, b| a.order().cmp(&b.order()));
    shaders.dedup();
    for pair in shaders.windows(2) {
        let entry = pair[0].record.entry;
        ensure!(entry != pair[1].record.entry, refused, "two shader indexes differ about {entry}");
    }
    let mut bytes = [&MAGIC[..], &(shaders.len() as u32).to_le_bytes()].concat();
    for shader in &shaders {
        bytes.extend_from_slice(shader.record.as_bytes());
        bytes.extend_from_slice(&shader.variant);
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_entry_hash_matches_the_engine() {
        let shader = NameHash::of(b"project/shaders/glow");
        let stage = NameHash::of(b"ps");
        let hash = entry_hash(&shader, b"Fog=on;QUALITY=0", &stage);
        assert_eq!([hash.0[0], hash.0[7]], [0x7ea8_f65b_c89d_b7e3, 0xd641_8ea7_26cc_6ab2]);
    }
}
