//! An asset with the pixels or samples of an ordinary file.

use std::sync::Arc;

use super::export;
use crate::engine::polyphase::asset::Asset;
use crate::error::{Error, Result};
use crate::format::decoded::on_demand;
use crate::format::{Payload, composed};
use crate::image::png;
use crate::layer::File;
use crate::pak::media::{Content, HEAD_SIZE, Media};
use crate::sound::wav;

/// What `asset` becomes with the content of `file`, whose name ends in `suffix`.
pub fn import(asset: &Asset, file: &File, suffix: &[u8]) -> Result<Payload> {
    let old = asset.open()?;
    let new = file.open()?;
    let head = old.head(HEAD_SIZE)?;
    let unfit = || {
        Error::unsupported("its asset is of another type, or has a layout that arcfs does not know")
    };
    let media = Media::parse(&head, old.size()).ok_or_else(unfit)?;
    // Whatever the outcome, this has checked the asset.
    if export::preview(asset, media).ok_or_else(unfit)?.same_content(&new)? {
        return Ok(Payload::new(Arc::new(asset.clone()), 0, old.size(), None));
    }
    old.verify()?;

    // The file is decoded now to find its faults, and again whenever the asset is read.
    let stored = file.self_checking()?;
    let (content, data) = match &*suffix.to_ascii_lowercase() {
        b".png" => {
            let dimensions = png::check(&new.read()?)?;
            let decode = |stored: &Payload| Ok(png::decode(&stored.read()?)?.1);
            (Content::Pixels(dimensions), on_demand(stored, 4 * dimensions.pixel_count(), decode))
        }
        b".wav" => {
            let (pcm, samples) = wav::decode(&new.read()?)?;
            let decode = |stored: &Payload| Ok(wav::decode(&stored.read()?)?.1);
            (Content::Samples(pcm), on_demand(stored, samples.len() as u64, decode))
        }
        _ => {
            return Err(
                Error::unsupported("an Ogg file is not imported").hint("save it as .oct.wav")
            );
        }
    };
    // Odd values in the other fields are the engine's own, as long as the data keeps its shape.
    let head = if content == media.content && media.start as u64 + data.size() == old.size() {
        head[..media.start].to_vec()
    } else {
        media.head_for(&head, content, data.size()).ok_or_else(unfit)?
    };
    Ok(composed::joined(Payload::in_memory(head), data))
}
