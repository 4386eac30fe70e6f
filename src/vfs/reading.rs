//! Reading a file's content.

use std::io::{self, ErrorKind as IoKind};
use std::time::Instant;

use super::inodes::MARKER;
use super::lookup_read_ahead::LookupReadAhead;
use super::settings::CHECKED_AT_ONCE;
use super::{Ino, Verify, Vfs};
use crate::error::{Error, ErrorKind, Result};
use crate::inspect::trace::Event;
use crate::layer::{File, Opening};

/// The memory that one worker thread keeps from one request to the next.
#[derive(Default)]
pub struct WorkerBuffers {
    reply: Vec<u8>,
    ahead: LookupReadAhead,
}

impl Vfs {
    pub fn note_open(&self, ino: Ino) {
        if let Some(trace) = &self.live.trace
            && let Some(path) = self.listed_path(ino)
        {
            trace.record(Event::Open, &path);
        }
    }

    /// Uses the time after a lookup's answer. It is for a worker that is sure to get the read too.
    pub fn read_ahead(&self, ino: Ino, buffers: &mut WorkerBuffers) {
        if let Some(file) = self.prefetch.as_ref().and_then(|_| self.file(ino)) {
            buffers.ahead.note_lookup(&file);
        }
    }

    /// Whether a read may have to wait for a check of unbounded length.
    pub fn is_slow_to_read(&self, ino: Ino) -> bool {
        let is_slow = |file: File| {
            file.rough_size() > CHECKED_AT_ONCE
                && file.is_unchecked()
                && file.open().is_ok_and(|payload| payload.has_checksum())
        };
        self.settings.verify == Verify::Always && self.file(ino).is_some_and(is_slow)
    }

    /// Reads for the thread `reader`. Fewer than `length` bytes come only at the end of the file.
    pub fn read<'a>(
        &self,
        ino: Ino,
        offset: u64,
        length: u32,
        reader: u32,
        WorkerBuffers { reply, ahead }: &'a mut WorkerBuffers,
    ) -> io::Result<&'a [u8]> {
        if ino == MARKER {
            return Ok(&[]);
        }
        let mut inodes = self.live.inodes.lock();
        if let Some(upper) = inodes.upper(ino).cloned() {
            drop(inodes);
            return read_upper(&self.open_upper(ino, &upper, false)?.file, offset, length, reply);
        }
        self.prefetch
            .iter()
            .for_each(|prefetch| prefetch.note_read(&mut inodes, ino, offset, reader));
        let inode = inodes.file(ino).ok_or(IoKind::StaleNetworkFileHandle)?;
        let (file, parent) = (inode.file.clone(), inode.parent);
        drop(inodes);
        if let Some(piece) = ahead.note_read(&file, offset, length) {
            return Ok(piece);
        }
        if let Some(Ok(descriptor)) = file.loose().map(|file| file.descriptor(Opening::Exact)) {
            self.leases.grant(ino, Some(parent), &descriptor, Instant::now());
        }
        self.read_file(ino, &file, offset, length, reply)
            .map_err(|error| self.report(ino, &file, error))
    }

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
        let (offset, piece) = (offset.min(payload.size()), &mut buffer[..length]);
        match self.settings.verify {
            Verify::Auto if payload.size() > CHECKED_AT_ONCE && payload.has_checksum() => {
                payload.read_at(offset, piece)?;
                let path = || self.listed_path(ino).unwrap_or_default();
                self.streaming.admit(file, path, &payload, offset, piece)?;
            }
            Verify::Never => payload.read_at(offset, piece)?,
            _ => file.read_checked(&payload, offset, piece)?,
        }
        Ok(piece)
    }

    fn report(&self, ino: Ino, file: &File, error: Error) -> io::Error {
        let path = self.listed_path(ino).unwrap_or_default();
        let kind = error.io_kind().filter(|kind| *kind == IoKind::PermissionDenied);
        match error.kind() {
            ErrorKind::Corrupt => self.damage.record(file.serial(), path, error),
            ErrorKind::Changed => {
                log::debug!("{}", error.about(&path));
                self.live.recheck(file);
            }
            _ => log::warn!("{}", error.about(&path)),
        }
        kind.unwrap_or(IoKind::Other).into()
    }
}

fn read_upper<'a>(
    file: &std::fs::File,
    offset: u64,
    length: u32,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    #[cfg(unix)]
    let read = std::os::unix::fs::FileExt::read_at;
    #[cfg(windows)]
    let read = std::os::windows::fs::FileExt::seek_read;
    let (length, mut done) = (length as usize, 0);
    buffer.resize(buffer.len().max(length), 0);
    while done < length
        && let count @ 1.. = read(file, &mut buffer[done..length], offset + done as u64)?
    {
        done += count;
    }
    Ok(&buffer[..done])
}
