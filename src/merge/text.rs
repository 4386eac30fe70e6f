//! Text apart from the way in which it was saved.

use encoding_rs::{Encoding, UTF_8, UTF_16BE};

/// A larger file is never merged.
pub const LARGEST_TEXT: u64 = 16 << 20;

/// A text file without its byte order mark. UTF-16 is turned into UTF-8, and line ends of a lone CR
/// into LF. Any other bytes stay.
#[derive(Clone)]
pub struct Text {
    pub bytes: Vec<u8>,
    /// The encoding that its byte order mark named.
    marked_as: Option<&'static Encoding>,
    /// Its lines ended with a lone CR, as in a spreadsheet's Macintosh CSV.
    has_cr_ends: bool,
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
        let has_cr_ends = !bytes.contains(&b'\n') && bytes.contains(&b'\r');
        if has_cr_ends {
            replace_byte(&mut bytes, b'\r', b'\n');
        }
        memchr::memchr(0, &bytes).is_none().then_some(Self { bytes, marked_as, has_cr_ends })
    }

    /// The end of its first line.
    pub fn line_end(&self) -> &'static [u8] {
        match memchr::memchr(b'\n', &self.bytes) {
            Some(at) if self.bytes[..at].ends_with(b"\r") => b"\r\n",
            _ => b"\n",
        }
    }

    /// Other bytes, which are to be saved as this file was.
    pub fn with_bytes(&self, bytes: Vec<u8>) -> Self {
        Self { bytes, ..*self }
    }

    /// The bytes with the encoding, the byte order mark and the line ends that the file had.
    pub fn into_saved(self) -> Vec<u8> {
        let mut bytes = self.bytes;
        if self.has_cr_ends {
            replace_byte(&mut bytes, b'\n', b'\r');
        }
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

fn replace_byte(bytes: &mut [u8], old: u8, new: u8) {
    for byte in bytes.iter_mut().filter(|byte| **byte == old) {
        *byte = new;
    }
}

/// Joins lines in the style of an original text.
pub struct LineWriter {
    line_end: &'static [u8],
    has_last_line_end: bool,
    written: Vec<u8>,
}

impl LineWriter {
    pub fn new(original: &Text) -> Self {
        let has_last_line_end = original.bytes.last().is_none_or(|&last| last == b'\n');
        Self { line_end: original.line_end(), has_last_line_end, written: Vec::new() }
    }

    /// Writes a line with its own end, if it has one.
    pub fn keep(&mut self, line: &[u8]) {
        if line.ends_with(b"\n") {
            self.written.extend(line);
        } else {
            self.add(line);
        }
    }

    /// Writes a line with the original's line end.
    pub fn add(&mut self, line: &[u8]) {
        self.written.extend(without_line_end(line));
        self.written.extend(self.line_end);
    }

    pub fn finish(mut self) -> Vec<u8> {
        if !self.has_last_line_end {
            self.written.truncate(without_line_end(&self.written).len());
        }
        self.written
    }
}
