//! A texture or a sound as a file that ordinary tools open.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk::disk_file::ReadAt;
use crate::engine::polyphase::asset::Asset;
use crate::error::Result;
use crate::format::Payload;
use crate::image::png;
use crate::pak::media::{Content, Media};
use crate::sound::wav;

/// The bytes of one preview: a head, a body that is read from the asset on demand, and a tail.
struct Preview {
    asset: Asset,
    media: Media,
    head: Vec<u8>,
    body_size: u64,
    /// Set by the first read, once the asset has passed its check. The lock is held meanwhile.
    tail: Mutex<Option<Vec<u8>>>,
}

/// Makes the preview of an asset without reading it. It returns `None` if the asset is too large for
/// the preview's format.
pub fn preview(asset: &Asset, media: Media) -> Option<Payload> {
    let size = asset.size() - media.start as u64;
    let (head, body_size, tail_size) = match media.content {
        Content::Pixels(dimensions) => {
            (png::Stored(dimensions).head()?, png::Stored(dimensions).body_size(), png::TAIL_SIZE)
        }
        Content::Samples(pcm) => (wav::head(pcm, size)?, size, size % 2),
        Content::Ogg => (Vec::new(), size, 0),
    };
    let size = head.len() as u64 + body_size + tail_size;
    let preview = Preview { asset: asset.clone(), media, head, body_size, tail: Mutex::default() };
    Some(Payload::new(Arc::new(preview), 0, size, None))
}

impl Preview {
    /// Checks the asset, and works out the tail in the same pass.
    fn check(&self, asset: &Payload) -> Result<Vec<u8>> {
        let Content::Pixels(dimensions) = self.media.content else {
            // A WAV pads its samples to an even length.
            return asset.verify().map(|()| vec![0]);
        };
        let mut check = asset.start_check();
        check.update(&asset.head(self.media.start)?);
        let tail = png::Stored(dimensions).tail(&mut |at, buffer| {
            asset.read_at(self.media.start as u64 + at, buffer).map(|()| check.update(buffer))
        })?;
        asset.finish_check(&check).map(|()| tail)
    }
}

impl ReadAt for Preview {
    fn read_at(&self, position: u64, buffer: &mut [u8]) -> Result<()> {
        let asset = self.asset.open()?;
        let mut known = self.tail.lock();
        let tail = known.clone().map_or_else(|| self.check(&asset), Ok)?;
        known.get_or_insert_with(|| tail.clone());
        drop(known);

        let body_start = self.head.len() as u64;
        let body_end = body_start + self.body_size;
        let within = |at: u64| at.saturating_sub(position).min(buffer.len() as u64) as usize;
        let first = within(body_start);
        let last = within(body_end);
        self.head.read_at(position.min(body_start), &mut buffer[..first])?;
        tail.read_at(position.saturating_sub(body_end), &mut buffer[last..])?;

        let at = position.clamp(body_start, body_end) - body_start;
        let body = &mut buffer[first..last];
        let data: png::Fill = &mut |at, buffer| asset.read_at(self.media.start as u64 + at, buffer);
        match self.media.content {
            _ if body.is_empty() => Ok(()),
            Content::Pixels(dimensions) => png::Stored(dimensions).read_body(at, body, data),
            _ => data(at, body),
        }
    }

    fn path(&self) -> &Path {
        self.asset.path()
    }
}
