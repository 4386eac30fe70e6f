//! Sends a small real file's content while it is being opened, which saves its reader a round trip.
//!
//! This is the one notification that a request handler makes and that can wait. It waits only for a read of
//! the same file, and one worker at a time may send, so another is always free to answer that read.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::vfs::Ino;
use crate::vfs::write::real::Status;
use crate::vfs::write::tree::WritableTree;

/// The kernel's own read-ahead would fetch as much.
const LARGEST_FILE: u64 = 128 << 10;

impl WritableTree {
    /// Sends the content of a file that had this `status` when it was opened, if that is safe and likely to
    /// pay. Returns whether what the client has cached is still right.
    pub(crate) fn send_content(&self, ino: Ino, file: &File, status: &Status) -> io::Result<bool> {
        let is_wanted = self.vfs.prefetch.is_some() && (1..=LARGEST_FILE).contains(&status.size);
        let (Some(client), true) = (self.client.get(), status.is_settled() && is_wanted) else {
            return Ok(true);
        };
        let Some(mut buffer) = self.try_lock_send_buffer() else { return Ok(true) };

        // A program that opens the file for writing from now on waits until this has been sent.
        let _sending = self.vfs.sending.enter();
        if self.nodes().opens(ino).for_writing != 0 {
            return Ok(true);
        }
        buffer.resize(LARGEST_FILE as usize, 0);
        let content = &mut buffer[..status.size as usize];
        if file.read_exact_at(content, 0).is_ok() {
            client.store(ino, 0, content);
        }
        // The event of a change from outside may have been acted on before the old bytes were stored.
        Ok(Status::of(file)?.same_state(status))
    }
}
