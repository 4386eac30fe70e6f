//! Text apart from the way in which it was saved.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// A larger file is never merged.
pub const LARGEST_TEXT: u64 = 16 << 20;

/// A text file without its byte order mark. UTF-16 is turned into UTF-8, and any other bytes stay.
#[derive(Clone)]
pub struct Text {
    pub bytes: Vec<u8>,
    /// The encoding that its byte order mark named.
    marked_as: Option<&'static Encoding>,
}

impl Text {
    /// It returns `None` for a binary file.
    pub fn new(mut bytes: Vec<u8>) -> Option<Self> {
        let mark = Encoding::for_bom(&bytes);
        match mark {
            Some((encoding, length)) if encoding == UTF_8 => _ = bytes.drain(..length),
            Some((encoding, length)) => {
                let text = encoding
                    .decode_without_bom_handling_and_without_replacement(&bytes[length..])?;
                bytes = text.into_owned().into();
            }
            None => {}
        }
        let marked_as = mark.map(|(encoding, _)| encoding);
        memchr::memchr(0, &bytes).is_none().then_some(Self { bytes, marked_as })
    }

    /// The end of its first line.
    pub fn line_end(&self) -> &'static [u8] {
        match memchr::memchr(b'\n', &self.bytes) {
            Some(at) if self.bytes[..at].ends_with(b"\r") => b"\r\n",
            _ => b"\n",
        }
    }

    /// Encodes other bytes as this file was encoded.
    pub fn save_alike(&self, bytes: Vec<u8>) -> Vec<u8> {
        match self.marked_as {
            None => bytes,
            Some(encoding) if encoding == UTF_8 => ["\u{feff}".as_bytes(), &bytes].concat(),
            Some(encoding) => {
                let order = if encoding == UTF_16BE { u16::to_be_bytes } else { u16::to_le_bytes };
                let text = format!("\u{feff}{}", String::from_utf8_lossy(&bytes));
                text.encode_utf16().flat_map(order).collect()
            }
        }
    }
}

pub fn without_line_end(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}
