//! Answers READDIR and READDIRPLUS for the snapshot, one reply buffer at a time.
//!
//! The sizes of the files are read with no lock held, because that can touch the disk. If the
//! folder has got a new snapshot in the meantime, the listing starts again from that one.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::inodes::Inodes;
use super::lookup::Opened;
use super::offsets::{self, ListingOffsets};
use super::{Attributes, Ino, Vfs};
use crate::layer::Opening;

const DOTS: [&[u8]; 2] = [b".", b".."];

/// One directory entry in the reply to a listing.
pub struct ListingLine<'a> {
    pub name: &'a [u8],
    pub next_offset: u64,
    pub attributes: Attributes,
    /// How long the kernel may cache the dentry.
    pub ttl: Duration,
}

impl Vfs {
    /// Lists a folder from `offset` on, by calling `emit` for each entry that fits in the reply.
    ///
    /// The reply has `room` bytes, and `cost` gives the bytes that a name takes in it. `keeps` is
    /// set for READDIRPLUS, where the kernel takes a reference to each listed inode as if it had
    /// looked the name up.
    pub fn list(
        &self,
        ino: Ino,
        offset: u64,
        (room, cost): (usize, impl Fn(&[u8]) -> usize),
        keeps: bool,
        mut emit: impl FnMut(ListingLine),
    ) -> io::Result<()> {
        let dots = &DOTS[offset.min(2) as usize..];
        loop {
            let folder = self.snapshot(ino)?;
            let start =
                match self.live.inodes().folder(ino).and_then(|inode| inode.offsets.as_ref()) {
                    _ if offset < offsets::FIRST.into() => 0,
                    Some(offsets) => offsets.resume(&folder.names, offset),
                    None => ListingOffsets::new(&folder.names).resume(&folder.names, offset),
                };
            let mut room = room.saturating_sub(dots.iter().map(|dot| cost(dot)).sum());
            let present = (start..folder.len()).filter(|&at| !folder.child(at).1.is_absent());
            let fitting = present.map_while(|at| {
                let (name, node) = folder.child(at);
                room = room.checked_sub(cost(name))?;
                let file = node.file().filter(|_| keeps);
                let opened = file.and_then(|file| self.open_version(file, Opening::Exact).ok());
                Some((at, opened.unwrap_or_default()))
            });
            let opened: Vec<(usize, Opened)> = fitting.collect();

            let mut inodes = self.live.inodes();
            if !inodes.has_snapshot(ino, &folder) {
                continue;
            }
            inodes.note_reply(ino);
            let inode = inodes.folder(ino).ok_or(ErrorKind::StaleNetworkFileHandle)?;
            let mut offsets =
                inode.offsets.take().unwrap_or_else(|| ListingOffsets::new(&folder.names));
            let own = [ino, inode.parent]
                .map(|ino| inodes.folder(ino).map_or(ino, |inode| inode.stat_ino));
            for (at, name) in (offset..).zip(dots) {
                let attributes = Attributes::of_folder(&self.settings, own[at as usize], &folder);
                emit(ListingLine { name, next_offset: at + 1, attributes, ttl: attributes.ttl });
            }
            for &(at, ref opened) in &opened {
                let (name, node) = folder.child(at);
                let (attributes, ttl) = self.acquire(&mut inodes, ino, name, node, opened);
                if !keeps {
                    inodes.forget(attributes.ino, 1);
                }
                emit(ListingLine {
                    name,
                    next_offset: offsets.after(&folder.names, at).into(),
                    attributes,
                    ttl,
                });
            }
            let inode = inodes.folder(ino).ok_or(ErrorKind::StaleNetworkFileHandle)?;
            inode.offsets = Some(offsets);
            if keeps {
                self.note_listing(&mut inodes, ino);
            }
            return Ok(());
        }
    }

    /// Notes that READDIRPLUS has given the kernel the inodes of a folder's files. The kernel
    /// accepts prefetched content only for inodes that it has.
    pub(super) fn note_listing(&self, inodes: &mut Inodes, ino: Ino) {
        let Some(inode) = inodes.folder(ino) else { return };
        let is_first = !std::mem::replace(&mut inode.prefetch.is_listed, true);
        let has_files = inode.folder.len() > inode.folder.subfolders as usize;
        if is_first
            && has_files
            && let Some(prefetch) = &self.prefetch
        {
            prefetch.note_listing(ino);
        }
    }
}
