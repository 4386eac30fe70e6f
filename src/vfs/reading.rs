//! Answers READ for the files of the snapshot, and verifies their checksums as `--verify` asks.

use std::io::{self, ErrorKind as IoKind};
use std::time::Instant;

use super::ahead::after_lookup::LookupReadAhead;
use super::inodes::MARKER;
use super::settings::CHECKED_AT_ONCE;
use super::{Ino, Verify, Vfs};
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{File, Opening};
use crate::trace::Event;

/// The buffers that one worker thread reuses from one request to the next, so that a read allocates
/// nothing.
#[derive(Default)]
pub struct WorkerBuffers {
    reply: Vec<u8>,
    ahead: LookupReadAhead,
}

impl WorkerBuffers {
    /// Returns a buffer of this length for a reply.
    pub(super) fn room(&mut self, length: usize) -> &mut [u8] {
        self.reply.resize(self.reply.len().max(length), 0);
        &mut self.reply[..length]
    }
}

/// The file that a read is for, with its inode number.
pub(super) struct Wanted {
    ino: Ino,
    file: File,
}

impl Vfs {
    /// Writes an open to the file of `--trace`, if there is one. The open of a virtual archive is
    /// left out, because the trace names each entry that is read from that archive instead.
    pub fn note_open(&self, ino: Ino) {
        if let Some(trace) = &self.live.trace
            && !self.file(ino).is_some_and(|file| file.is_virtual_archive())
            && let Some(path) = self.listed_path(ino)
        {
            trace.record(Event::Open, &path);
        }
    }

    /// Reads a file that has just been looked up into this worker's buffers, in the expectation
    /// that a READ will follow. This pays only if the same worker is sure to receive that READ.
    pub fn read_ahead(&self, ino: Ino, buffers: &mut WorkerBuffers) {
        if let Some(file) = self.prefetch.as_ref().and_then(|_| self.file(ino)) {
            buffers.ahead.note_lookup(&file);
        }
    }

    /// Whether a read of this file may first have to verify a large checksum, which can take
    /// seconds. The caller gives such a read a thread of its own.
    pub fn is_slow_to_read(&self, ino: Ino) -> bool {
        let is_slow = |file: File| {
            file.rough_size() > CHECKED_AT_ONCE
                && file.is_unchecked()
                && file.open().is_ok_and(|payload| payload.has_checksum())
        };
        self.settings.verify == Verify::Always && self.file(ino).is_some_and(is_slow)
    }

    /// Reads part of a file for the program thread with the id `reader`. The result is shorter than
    /// `length` only at the end of the file.
    pub fn read<'a>(
        &self,
        ino: Ino,
        offset: u64,
        length: u32,
        reader: u32,
        buffers: &'a mut WorkerBuffers,
    ) -> io::Result<&'a [u8]> {
        self.finish_read(self.start_read(ino, offset, reader)?, offset, length, buffers)
    }

    /// Finds the file that a read is for, without touching the disk. The result is `None` for the
    /// empty marker file `.ciopfs`.
    ///
    /// A read has two halves so that a writable tree can do this half under its own lock, and the
    /// slow half without it.
    pub(super) fn start_read(
        &self,
        ino: Ino,
        offset: u64,
        reader: u32,
    ) -> io::Result<Option<Wanted>> {
        if ino == MARKER {
            return Ok(None);
        }
        let mut inodes = self.live.inodes();
        if let Some(prefetch) = &self.prefetch {
            prefetch.note_read(&mut inodes, ino, offset, reader);
        }
        let inode = inodes.file(ino).ok_or(IoKind::StaleNetworkFileHandle)?;
        Ok(Some(Wanted { ino, file: inode.file.clone() }))
    }

    /// Reads from the file that [`Self::start_read`] found.
    pub(super) fn finish_read<'a>(
        &self,
        wanted: Option<Wanted>,
        offset: u64,
        length: u32,
        WorkerBuffers { reply, ahead }: &'a mut WorkerBuffers,
    ) -> io::Result<&'a [u8]> {
        let Some(Wanted { ino, file }) = wanted else { return Ok(&[]) };
        if let Some(piece) = ahead.note_read(&file, offset, length) {
            return Ok(piece);
        }
        if let Some(Ok(descriptor)) = file.loose().map(|file| file.descriptor(Opening::Exact)) {
            self.leases.renew(ino, &descriptor, Instant::now());
        }
        self.read_file(ino, &file, offset, length, reply)
            .map_err(|error| self.report(ino, &file, error))
    }

    /// Reads a piece of a file, and checks it as `--verify` asks.
    pub(super) fn read_file<'a>(
        &self,
        ino: Ino,
        file: &File,
        offset: u64,
        length: u32,
        buffer: &'a mut Vec<u8>,
    ) -> Result<&'a [u8]> {
        let payload = file.open()?;
        let length = payload.size().saturating_sub(offset).min(length.into()) as usize;
        buffer.resize(buffer.len().max(length), 0);
        let offset = offset.min(payload.size());
        let piece = &mut buffer[..length];
        let is_large = payload.size() > CHECKED_AT_ONCE;
        match self.settings.verify {
            Verify::Auto if is_large && payload.has_checksum() => {
                payload.read_at(offset, piece)?;
                let path = || self.listed_path(ino).unwrap_or_default();
                self.checks.admit(file, path, &payload, offset, piece)?;
            }
            Verify::Never => payload.read_at(offset, piece)?,
            _ if !payload.has_checksum() => payload.read_at(offset, piece)?,
            _ => file.read_checked(&payload, offset, piece)?,
        }
        Ok(piece)
    }

    /// Logs why a read failed, and returns the error for the kernel. If the cause is that a loose
    /// file has changed on disk, the file is scanned again, so that the next open finds its new
    /// version.
    fn report(&self, ino: Ino, file: &File, error: Error) -> io::Error {
        let path = self.listed_path(ino).unwrap_or_default();
        let kind = error.io_kind().filter(|kind| *kind == IoKind::PermissionDenied);
        match error.kind() {
            ErrorKind::Corrupt => self.damage.record(file.version_id(), path, error),
            ErrorKind::Changed => {
                log::debug!("{}", error.about(&path));
                self.live.recheck(file);
            }
            _ => log::warn!("{}", error.about(&path)),
        }
        kind.unwrap_or(IoKind::Other).into()
    }
}
