//! Turns a library that writes all its output in one call into a decoder that can be read from.

use std::io::{self, Read, Write};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use crate::error::Result;
use crate::format::decoded::Decoder;

/// The thread hands over pieces of at most this size, and runs a few of them ahead.
const PIECE: usize = 256 << 10;
const PIECES_AHEAD: usize = 8;

/// Where the library writes to. A write fails once the reader is gone, which ends the thread.
#[derive(Clone)]
pub struct Output(SyncSender<Result<Vec<u8>>>);

/// Runs `decode` on a thread of its own, and returns what it writes.
pub fn start(
    name: &str,
    decode: impl FnOnce(Output) -> Result<()> + Send + 'static,
) -> Result<Decoder> {
    let (sender, pieces) = sync_channel(PIECES_AHEAD);
    std::thread::Builder::new().name(name.into()).spawn(move || {
        if let Err(error) = decode(Output(sender.clone())) {
            _ = sender.send(Err(error));
        }
    })?;
    Ok(Box::new(Input { pieces, piece: io::Cursor::default() }))
}

impl Output {
    /// Gathers small writes into whole pieces. Dropping it hands over the rest.
    pub fn buffered(self) -> impl Write {
        io::BufWriter::with_capacity(PIECE, self)
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE)];
        self.0.send(Ok(piece.into())).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Input {
    pieces: Receiver<Result<Vec<u8>>>,
    piece: io::Cursor<Vec<u8>>,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.piece.position() == self.piece.get_ref().len() as u64 {
            let Ok(next) = self.pieces.recv() else { return Ok(0) };
            self.piece = io::Cursor::new(next?);
        }
        self.piece.read(buffer)
    }
}
