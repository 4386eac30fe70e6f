//! Decodes Zstandard, whose data may be any number of frames. The library takes one at a time.

use std::io::{self, BufRead, Read};

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::format::decoded;
use crate::limits::DECODER_BYTES;

/// Passes over the zeros with which a compressed file may be padded. Returns whether any input is left.
pub fn skip_zeros(input: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffer = input.fill_buf()?;
        match buffer.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffer.is_empty()),
            zeros => input.consume(zeros),
        }
    }
}

/// The content of all the frames in `input`, one after the other.
pub struct Frames<R> {
    input: R,
    frame: FrameDecoder,
    is_in_frame: bool,
}

impl<R: BufRead> Frames<R> {
    pub fn new(input: R) -> Self {
        let mut frame = FrameDecoder::new();
        frame.set_max_window_size(DECODER_BYTES);
        Self { input, frame, is_in_frame: false }
    }

    /// Returns `false` at the end of the input.
    fn start_frame(&mut self) -> io::Result<bool> {
        while skip_zeros(&mut self.input)? {
            match self.frame.reset(&mut self.input) {
                Ok(()) => return Ok(true),
                Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                    length,
                    ..
                })) => {
                    io::copy(&mut self.input.by_ref().take(length.into()), &mut io::sink())?;
                }
                Err(FrameDecoderError::WindowSizeTooBig { .. }) => {
                    return Err(decoded::too_much_memory().into());
                }
                Err(error) => return Err(io::Error::other(error)),
            }
        }
        Ok(false)
    }
}

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !buffer.is_empty() {
            if !self.is_in_frame && !self.start_frame()? {
                break;
            }
            self.is_in_frame = true;
            if self.frame.can_collect() != 0 {
                return self.frame.read(buffer);
            }
            if !self.frame.is_finished() {
                let amount = BlockDecodingStrategy::UptoBytes(buffer.len());
                if self.frame.decode_blocks(&mut self.input, amount).is_err() {
                    let is_cut_off = self.input.fill_buf()?.is_empty();
                    let kind = if is_cut_off {
                        io::ErrorKind::UnexpectedEof
                    } else {
                        io::ErrorKind::InvalidData
                    };
                    return Err(kind.into());
                }
                continue;
            }
            let stated = self.frame.get_checksum_from_data();
            if stated.is_some() && stated != self.frame.get_calculated_checksum() {
                return Err(io::Error::other("its checksum is wrong"));
            }
            self.is_in_frame = false;
        }
        Ok(0)
    }
}
