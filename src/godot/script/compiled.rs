//! Reads a `.gdc` file. `docs/formats.md` has its layout.

use super::tokens::{Script, Token};
use super::{literals, tables};
use crate::error::{Error, Result, ensure};
use crate::godot::bytes::{Bytes, LARGEST_DECOMPRESSED, decompress, text};

const MAGIC: &[u8] = b"GDSC";
const OLD_VERSION: u32 = 13;
/// Every byte of a name is stored XOR this.
const NAME_MASK: u8 = 0xB6;
/// A token whose first byte has this bit takes four bytes, and has an argument in the upper three.
const LONG_TOKEN: u8 = 0x80;
/// In a constant's type, this bit marks a number of 64 bits.
const WIDE: u32 = 1 << 16;

fn damaged() -> Error {
    Error::corrupt("its tokens are damaged")
}

/// What the numbers in a script's tokens refer to.
struct Tables {
    kinds: Vec<&'static str>,
    names: Vec<String>,
    constants: Vec<String>,
}

impl Script {
    pub fn from_compiled(file: &[u8]) -> Result<Self> {
        let mut bytes = Bytes(file);
        ensure!(
            bytes.take(MAGIC.len())? == MAGIC,
            unsupported,
            "it is encrypted, or is no compiled script"
        );
        match bytes.u32()? {
            OLD_VERSION => Ok(Self { major_version: 3, tokens: old_tokens(bytes)? }),
            version @ (100 | 101) => {
                let size = bytes.length()?;
                let mut plain = Vec::new();
                if size != 0 {
                    decompress(bytes.0, size, &mut plain)?;
                }
                let bytes = if size == 0 { bytes } else { Bytes(&plain) };
                Ok(Self { major_version: 4, tokens: tokens(bytes, version)? })
            }
            version => Err(Error::unsupported(format!(
                "it is a compiled script of version {version}, which arcfs does not read"
            ))),
        }
    }
}

fn old_tokens(mut bytes: Bytes) -> Result<Vec<Token>> {
    let [name_count, constant_count, line_count, token_count] = [(); 4].map(|()| bytes.length());
    let names = bytes.repeat(name_count?, |bytes| {
        let length = bytes.length()?;
        text(&unmasked(bytes.take(length)?))
    })?;
    let constants = bytes.repeat(constant_count?, |bytes| constant(bytes, 3))?;
    let tables =
        Tables { kinds: tables::OLD_TOKENS.split_whitespace().collect(), names, constants };
    bytes.repeat(line_count?, Bytes::u64)?;

    let mut tokens = TokenList::default();
    let mut line = 1;
    let mut indent = Some(0);
    for _ in 0..token_count? {
        match tables.read_token(&mut bytes)? {
            ("<end>", _) => break,
            ("<newline>", tabs) => {
                line += 1;
                indent = Some(tabs as u32);
            }
            (kind, argument) => tokens.push(Token {
                text: tables.spell(kind, argument)?,
                line,
                indent: indent.take(),
            })?,
        }
    }
    Ok(tokens.list)
}

fn tokens(mut bytes: Bytes, version: u32) -> Result<Vec<Token>> {
    let name_count = bytes.length()?;
    let constant_count = bytes.length()?;
    let line_count = bytes.length()?;
    if version == 100 {
        let _unused = bytes.u32()?;
    }
    let token_count = bytes.length()?;
    let names = bytes.repeat(name_count, |bytes| {
        let letters = bytes.list(|bytes| {
            char::from_u32(bytes.u32()? ^ u32::from_le_bytes([NAME_MASK; 4])).ok_or_else(damaged)
        })?;
        Ok(String::from_iter(letters))
    })?;
    let constants = bytes.repeat(constant_count, |bytes| constant(bytes, 4))?;
    let kinds =
        tables::TOKENS.split_whitespace().filter(|kind| version > 100 || *kind != "...").collect();
    let tables = Tables { kinds, names, constants };
    let _lines = bytes.repeat(line_count, Bytes::u64)?;
    let columns = bytes.repeat(line_count, |bytes| Ok((bytes.length()?, bytes.u32()?)))?;
    let columns = foldhash::HashMap::from_iter(columns);

    let mut tokens = TokenList::default();
    for index in 0..token_count {
        let (kind, argument) = tables.read_token(&mut bytes)?;
        let line = bytes.u32()?;
        let column = columns.get(&index).copied().or((index == 0).then_some(1));
        if kind != "<end>" {
            tokens.push(Token {
                text: tables.spell(kind, argument)?,
                line,
                indent: column.map(|column| column.saturating_sub(1)),
            })?;
        }
    }
    Ok(tokens.list)
}

/// The tokens that have been read. Many can share one long constant, so their total size is limited.
#[derive(Default)]
struct TokenList {
    list: Vec<Token>,
    size: usize,
}

impl TokenList {
    fn push(&mut self, token: Token) -> Result<()> {
        self.size += token.text.len() + size_of::<Token>();
        ensure!(
            self.size <= LARGEST_DECOMPRESSED,
            unsupported,
            "its text is over the limit of 512 MiB"
        );
        self.list.push(token);
        Ok(())
    }
}

impl Tables {
    /// Returns a token's word in the table of kinds, and its argument.
    fn read_token(&self, bytes: &mut Bytes) -> Result<(&'static str, usize)> {
        let is_long = bytes.0.first().is_some_and(|first| first & LONG_TOKEN != 0);
        let number = if is_long { bytes.u32()? } else { bytes.take(1)?[0].into() };
        let kind = self.kinds.get(usize::from(number as u8 & !LONG_TOKEN)).ok_or_else(damaged)?;
        Ok((kind, number as usize >> 8))
    }

    fn spell(&self, kind: &str, argument: usize) -> Result<String> {
        let text = match kind {
            "<name>" => self.names.get(argument).map(String::as_str),
            "<constant>" => self.constants.get(argument).map(String::as_str),
            "<type>" => tables::OLD_TYPES.split_whitespace().nth(argument),
            "<function>" => tables::OLD_FUNCTIONS.split_whitespace().nth(argument),
            "<none>" => None,
            spelling => Some(spelling),
        };
        text.filter(|text| !text.is_empty()).map(Into::into).ok_or_else(damaged)
    }
}

fn unmasked(name: &[u8]) -> Vec<u8> {
    name.iter().map(|byte| byte ^ NAME_MASK).collect()
}

/// Reads a constant, and returns how a script writes it.
fn constant(bytes: &mut Bytes, major_version: u32) -> Result<String> {
    let string = |bytes: &mut Bytes| {
        let length = bytes.length()?;
        String::from_utf8(bytes.take_padded(length)?.into()).map_err(|_| damaged())
    };
    let header = bytes.u32()?;
    let is_wide = header & WIDE != 0;
    Ok(match (header & 0xFF, major_version) {
        (0, _) => "null".into(),
        (1, _) => (bytes.u32()? != 0).to_string(),
        (2, _) if is_wide => (bytes.u64()? as i64).to_string(),
        (2, _) => (bytes.u32()? as i32).to_string(),
        (3, _) if is_wide => literals::float(f64::from_bits(bytes.u64()?)),
        (3, _) => literals::float(f32::from_bits(bytes.u32()?).into()),
        (4, _) => literals::string(&string(bytes)?),
        (21, 4) => format!("&{}", literals::string(&string(bytes)?)),
        (15, 3) | (22, 4) => {
            let name_count = bytes.length()? & (u32::MAX >> 1) as usize;
            let subname_count = bytes.length()?;
            let mut path = if bytes.u32()? & 1 != 0 { "/".to_string() } else { String::new() };
            path += &bytes.repeat(name_count, string)?.join("/");
            for subname in bytes.repeat(subname_count, string)? {
                path += &format!(":{subname}");
            }
            format!("{}{}", if major_version == 3 { '@' } else { '^' }, literals::string(&path))
        }
        (kind, _) => {
            return Err(Error::unsupported(format!(
                "it has a constant of the unknown type {kind}"
            )));
        }
    })
}
