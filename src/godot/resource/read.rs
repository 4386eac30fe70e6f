//! Reads a binary resource.

use super::model::{External, NO_UID, Object, Resource, Value};
use super::tags::{self, Number, Numeric};
use crate::error::{Error, Result, ensure};
use crate::godot::bytes::{Bytes, decompress, text};

const ZSTD_MODE: u32 = 2;
const NEWEST_FORMAT: u32 = 6;
const DEEPEST: usize = 200;
/// In a count or a name's index, this bit has a meaning of its own.
const TOP_BIT: u32 = 1 << 31;
const ABSOLUTE_PATH: u16 = 1 << 15;
/// Names are shared, so a small file could otherwise stand for far more text than it holds.
const LONGEST_NAME: usize = 4096;

pub fn is_resource(head: &[u8]) -> bool {
    head.starts_with(tags::MAGIC) || head.starts_with(tags::COMPRESSED_MAGIC)
}

impl Resource {
    pub fn read(file: &[u8]) -> Result<Self> {
        ensure!(is_resource(file), unsupported, "it is no binary resource");
        if file.starts_with(tags::MAGIC) {
            return read_plain(file, tags::MAGIC.len());
        }
        read_plain(&decompress_blocks(&file[tags::COMPRESSED_MAGIC.len()..])?, 0)
    }
}

fn decompress_blocks(file: &[u8]) -> Result<Vec<u8>> {
    let mut bytes = Bytes(file);
    ensure!(bytes.u32()? == ZSTD_MODE, unsupported, "it is compressed by another method than zstd");
    let block_size = bytes.length()?;
    let size = bytes.length()?;
    ensure!(block_size != 0, corrupt, "its blocks have no size");
    let mut plain = Vec::new();
    for stored_size in bytes.repeat(size / block_size + 1, Bytes::length)? {
        let wanted = block_size.min(size - plain.len());
        let frame = bytes.take(stored_size)?;
        if wanted != 0 {
            decompress(frame, wanted, &mut plain)?;
        }
    }
    Ok(plain)
}

fn string(bytes: &mut Bytes) -> Result<String> {
    let length = bytes.length()?;
    text(bytes.take(length)?)
}

/// The header starts at `start`. The offsets of the objects count from the start of `file`.
fn read_plain(file: &[u8], start: usize) -> Result<Resource> {
    let mut bytes = Bytes::at(file, start as u64)?;
    let is_big_endian = bytes.u32()? != 0;
    let has_old_doubles = bytes.u32()? != 0;
    let engine = [bytes.u32()?, bytes.u32()?];
    let format = bytes.u32()?;
    let is_known = !is_big_endian && matches!(engine[0], 3 | 4) && format <= NEWEST_FORMAT;
    ensure!(
        is_known,
        unsupported,
        "it is in format {format} of Godot {}, which arcfs does not read",
        engine[0]
    );
    let _main_class = string(&mut bytes)?;
    let _import_offset = bytes.u64()?;

    let mut resource = Resource { engine, ..Resource::new(0, Vec::new()) };
    let mut flags = 0;
    if engine[0] == 3 {
        bytes.take(tags::OLD_RESERVED)?;
    } else {
        flags = bytes.u32()?;
        resource.uid = Some(bytes.u64()?).filter(|_| flags & tags::HAS_UIDS != 0).unwrap_or(NO_UID);
        if flags & tags::HAS_SCRIPT_CLASS != 0 {
            resource.script_class = string(&mut bytes)?;
        }
        bytes.take(tags::RESERVED)?;
    }
    ensure!(
        !has_old_doubles && flags & tags::HAS_DOUBLES == 0,
        unsupported,
        "it is from an engine built with double precision"
    );
    let names = bytes.list(string)?;
    ensure!(
        names.iter().all(|name| name.len() <= LONGEST_NAME),
        unsupported,
        "it has a name of over 4096 bytes"
    );
    resource.externals = bytes.list(|bytes| {
        let (class, path) = (string(bytes)?, string(bytes)?);
        Ok(External {
            class,
            path,
            uid: if flags & tags::HAS_UIDS != 0 { bytes.u64()? } else { NO_UID },
        })
    })?;
    let places = bytes.list(|bytes| Ok((string(bytes)?, bytes.u64()?)))?;
    ensure!(!places.is_empty(), corrupt, "it holds no object");

    let reader = ValueReader { names };
    for (path, offset) in places {
        // Objects that overlapped could make a small file take any amount of memory.
        ensure!(offset >= (file.len() - bytes.0.len()) as u64, corrupt, "its objects overlap");
        bytes = Bytes::at(file, offset)?;
        let id = path.strip_prefix(tags::LOCAL_PREFIX).unwrap_or_default().into();
        let class = string(&mut bytes)?;
        let properties = bytes.list(|bytes| Ok((reader.name(bytes)?, reader.value(bytes, 0)?)))?;
        resource.objects.push(Object { id, class, properties });
    }
    Ok(resource)
}

/// Reads values, given the file's table of names.
struct ValueReader {
    names: Vec<String>,
}

impl ValueReader {
    fn name(&self, bytes: &mut Bytes) -> Result<String> {
        match bytes.u32()? {
            length if length & TOP_BIT != 0 => text(bytes.take((length & !TOP_BIT) as usize)?),
            index => self
                .names
                .get(index as usize)
                .cloned()
                .ok_or_else(|| Error::corrupt("it uses a name that it lacks")),
        }
    }

    fn value(&self, bytes: &mut Bytes, depth: usize) -> Result<Value> {
        ensure!(depth <= DEEPEST, unsupported, "its values nest over {DEEPEST} deep");
        let inner = |bytes: &mut Bytes| self.value(bytes, depth + 1);
        let count = |bytes: &mut Bytes| bytes.u32().map(|count| (count & !TOP_BIT) as usize);
        Ok(match bytes.u32()? {
            // A callable or a signal is never stored with any content.
            tags::NIL | tags::CALLABLE | tags::SIGNAL => Value::Nil,
            tags::RID => bytes.u32().map(|_| Value::Nil)?,
            tags::BOOL => Value::Bool(bytes.u32()? != 0),
            tags::INT32 => Value::Int((bytes.u32()? as i32).into()),
            tags::INT64 => Value::Int(bytes.u64()? as i64),
            tags::FLOAT32 => Value::Float(f32::from_bits(bytes.u32()?).into()),
            tags::FLOAT64 => Value::Float(f64::from_bits(bytes.u64()?)),
            tags::STRING => Value::String(string(bytes)?),
            tags::STRING_NAME => Value::StringName(string(bytes)?),
            tags::NODE_PATH => Value::NodePath(self.node_path(bytes)?),
            tags::BYTE_ARRAY => {
                Value::Bytes(bytes.length().and_then(|length| bytes.take_padded(length))?.into())
            }
            tags::STRING_ARRAY => Value::Strings(bytes.list(string)?),
            tags::ARRAY => Value::Array(count(bytes).and_then(|count| bytes.repeat(count, inner))?),
            tags::DICTIONARY => {
                let count = count(bytes)?;
                Value::Dictionary(bytes.repeat(count, |bytes| Ok((inner(bytes)?, inner(bytes)?)))?)
            }
            tags::OBJECT => match bytes.u32()? {
                tags::NO_OBJECT => Value::Nil,
                tags::INTERNAL_OBJECT => Value::Internal(bytes.u32()?),
                tags::EXTERNAL_OBJECT => Value::External(bytes.u32()?),
                kind => {
                    return Err(Error::unsupported(format!(
                        "it has an object of the unknown kind {kind}"
                    )));
                }
            },
            tag => {
                let unknown =
                    || Error::unsupported(format!("it has a value of the unknown type {tag}"));
                numbers(bytes, tags::numeric(tag).ok_or_else(unknown)?)?
            }
        })
    }

    fn node_path(&self, bytes: &mut Bytes) -> Result<String> {
        let name_count = u16::from_le_bytes(bytes.array()?);
        let subname_count = u16::from_le_bytes(bytes.array()?);
        let names = bytes.repeat(name_count.into(), |bytes| self.name(bytes))?;
        let mut path =
            if subname_count & ABSOLUTE_PATH != 0 { "/".to_string() } else { String::new() };
        path += &names.join("/");
        for _ in 0..subname_count & !ABSOLUTE_PATH {
            path += &format!(":{}", self.name(bytes)?);
        }
        Ok(path)
    }
}

fn numbers(bytes: &mut Bytes, numeric: &Numeric) -> Result<Value> {
    let elements = if numeric.is_array { bytes.length()? } else { 1 };
    let count = elements.saturating_mul(numeric.width);
    let tag = numeric.tag;
    Ok(match numeric.number {
        Number::I32 => {
            Value::Ints(tag, bytes.repeat(count, |bytes| Ok((bytes.u32()? as i32).into()))?)
        }
        Number::I64 => Value::Ints(tag, bytes.repeat(count, |bytes| Ok(bytes.u64()? as i64))?),
        Number::F32 => Value::Floats(
            tag,
            bytes.repeat(count, |bytes| Ok(f32::from_bits(bytes.u32()?).into()))?,
        ),
        Number::F64 => {
            Value::Floats(tag, bytes.repeat(count, |bytes| bytes.u64().map(f64::from_bits))?)
        }
    })
}
