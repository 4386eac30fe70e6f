//! The decoder for each of zip's compression methods.

use std::io::{BufReader, Read};

use rawzip::CompressionMethod as Method;

use crate::containers::zstd::Frames;
use crate::error::{Error, Result};
use crate::format::decoded::{self, Cursor, Decoder};
use crate::limits::DECODER_BYTES;

/// In an LZMA entry's flags: its data has a mark at its end.
const HAS_END_MARK: u16 = 2;

/// The methods that can be read.
pub const METHODS: [Method; 9] = [
    Method::STORE,
    Method::DEFLATE,
    Method::DEFLATE64,
    Method::BZIP2,
    Method::XZ,
    Method::LZMA,
    Method::ZSTD,
    Method::ZSTD_DEPRECATED,
    Method::PPMD,
];

pub fn unknown(method: Method) -> Error {
    decoded::unknown_method(format_args!("method {method}"))
}

/// Makes the decoder for one entry. `size` is that of its content, and `flags` are from its record.
pub fn decoder(
    method: Method,
    flags: u16,
    size: u64,
    mut input: BufReader<Cursor>,
) -> Result<Decoder> {
    Ok(match method {
        Method::DEFLATE => Box::new(flate2::bufread::DeflateDecoder::new(input)),
        Method::DEFLATE64 => Box::new(deflate64::Deflate64Decoder::with_buffer(input)),
        Method::BZIP2 => Box::new(bzip2::bufread::BzDecoder::new(input)),
        Method::XZ => Box::new(lzma_rust2::XzReader::new_mem_limit(
            input,
            false,
            (DECODER_BYTES >> 10) as u32,
        )),
        Method::LZMA => {
            // The encoder's version and the length of the rest come first.
            let mut header = [0; 9];
            input.read_exact(&mut header).map_err(decoded::failure)?;
            let [.., properties, a, b, c, d] = header;
            let dictionary = u64::from(u32::from_le_bytes([a, b, c, d])).min(size.max(4096));
            if dictionary > DECODER_BYTES {
                return Err(decoded::too_much_memory());
            }
            let size = if flags & HAS_END_MARK == 0 { size } else { u64::MAX };
            let reader = lzma_rust2::LzmaReader::new_with_props(
                input,
                size,
                properties,
                dictionary as u32,
                None,
            );
            Box::new(reader.map_err(decoded::failure)?)
        }
        Method::ZSTD | Method::ZSTD_DEPRECATED => Box::new(Frames::new(input)),
        Method::PPMD => {
            // Two bytes hold the model's order, its memory in MiB, and how it starts afresh.
            let mut header = [0; 2];
            input.read_exact(&mut header).map_err(decoded::failure)?;
            let settings = u32::from(u16::from_le_bytes(header));
            let order = (settings & 0xf) + 1;
            let memory = ((settings >> 4 & 0xff) + 1) << 20;
            let decoder = ppmd_rust::Ppmd8Decoder::new(
                input,
                order,
                memory,
                ((settings >> 12) as u16).into(),
            );
            let decoder =
                decoder.map_err(|error| decoded::failure(std::io::Error::other(error)))?;
            Box::new(decoder.take(size))
        }
        other => return Err(unknown(other)),
    })
}
