//! An asset with the pixels or samples of an ordinary file.

use std::sync::Arc;

use super::{export, wav};
use crate::engine::polyphase::asset::Asset;
use crate::error::{Error, Result};
use crate::format::Payload;
use crate::image::png;
use crate::layer::File;
use crate::pak::media::{Content, HEAD_SIZE, Media};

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

    let (content, data) = match &*suffix.to_ascii_lowercase() {
        b".png" => png::decode(&new.read()?)
            .map(|(dimensions, data)| (Content::Pixels(dimensions), data))?,
        b".wav" => wav::decode(&new.read()?).map(|(pcm, data)| (Content::Samples(pcm), data))?,
        _ => {
            return Err(
                Error::unsupported("an Ogg file is not imported").hint("save it as .oct.wav")
            );
        }
    };
    // Odd values in the other fields are the engine's own, as long as the data keeps its shape.
    let bytes = if content == media.content && (media.start + data.len()) as u64 == old.size() {
        [&head[..media.start], &data].concat()
    } else {
        media.with_data(&head, content, &data).ok_or_else(unfit)?
    };
    Ok(Payload::in_memory(bytes))
}
