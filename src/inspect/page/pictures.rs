//! Makes the pictures for a changed image in the HTML report: thumbnails of both versions, and a
//! mask of the pixels that differ. Images are decoded a row at a time, so a large one needs little
//! memory.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::Serialize;

use crate::engine;
use crate::error::Result;
use crate::format::Payload;
use crate::image::Dimensions;
use crate::image::rows::{Rows, is_named_as_image};
use crate::image::thumbnail::{Encoded, Thumbnail};
use crate::inspect::info::SizedFile;
use crate::tree::Stack;

/// The width and height of the close-up, which shows the area around the first changed pixel at
/// full resolution.
const DETAIL_SIDE: u32 = 64;
const CHANGED: [u8; 4] = [255, 0, 160, 255];

/// What the page shows of one changed image.
#[derive(Default, Serialize)]
pub struct Pictures {
    /// The old and the new version. A side that lacks the file has `None`.
    sides: [Option<Side>; 2],
    /// The comparison of the pixels, which exists only if both versions have the same dimensions.
    difference: Option<Difference>,
    /// The reason why a picture is missing.
    pub trouble: Option<String>,
    /// What the engine says has changed, if the image is one of its textures. The page shows this when the
    /// pixels are the same.
    pub remark: Option<&'static str>,
}

#[derive(Serialize)]
struct Side {
    url: String,
    dimensions: [u32; 2],
}

#[derive(Serialize)]
struct Difference {
    /// How many pixels differ.
    count: u64,
    /// The URL of an image that is transparent except where the pixels differ.
    mask: String,
    /// The close-up: the position of its top left corner, and its URL for each version.
    detail: Option<([u32; 2], [String; 2])>,
}

/// A file's content as an ordinary image. The result is `None` unless the file is an image or an
/// engine's texture.
pub fn as_image(stack: &Stack, sized: &SizedFile) -> Option<Result<Payload>> {
    let SizedFile { path, file, .. } = sized.main_file();
    match engine::preview(stack, path, file) {
        Some(preview) if preview.suffix == b".png" => Some(preview.file.open()),
        // A preview is left out, because the texture that it shows is reported already.
        _ if is_named_as_image(path) && !file.is_preview() => Some(file.self_checking()),
        _ => None,
    }
}

fn url(Encoded { media_type, bytes }: Encoded) -> String {
    format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(bytes))
}

fn side(thumbnail: Thumbnail, Dimensions { width, height }: Dimensions) -> Option<Side> {
    Some(Side { url: url(thumbnail.encode()), dimensions: [width, height] })
}

impl Pictures {
    pub fn with_trouble(trouble: &str) -> Self {
        Self { trouble: Some(trouble.into()), ..Self::default() }
    }

    /// Makes thumbnails whose longer side is at most `longest_side`.
    pub fn of(images: [Option<Result<Payload>>; 2], longest_side: u32) -> Self {
        if let [Some(Ok(old)), Some(Ok(new))] = &images
            && let Ok(Some(both)) = Self::compare(old, new, longest_side)
        {
            return both;
        }
        let mut pictures = Self::default();
        for (at, image) in images.into_iter().enumerate() {
            match image.map(|image| Self::alone(&image?, longest_side)) {
                Some(Ok(side)) => pictures.sides[at] = side,
                Some(Err(error)) => pictures.trouble = Some(error.cause().into()),
                None => {}
            }
        }
        pictures
    }

    fn alone(image: &Payload, longest_side: u32) -> Result<Option<Side>> {
        let mut rows = Rows::open(image)?;
        let mut thumbnail = Thumbnail::new(rows.dimensions, longest_side);
        for _ in 0..rows.dimensions.height {
            thumbnail.add_row(rows.next_row()?);
        }
        Ok(side(thumbnail, rows.dimensions))
    }

    /// Makes the thumbnails and the mask in one pass over both images. The result is `None` if the
    /// two have different dimensions.
    fn compare(
        old_image: &Payload,
        new_image: &Payload,
        longest_side: u32,
    ) -> Result<Option<Self>> {
        let mut old = Rows::open(old_image)?;
        let mut new = Rows::open(new_image)?;
        let dimensions = old.dimensions;
        if new.dimensions != dimensions {
            return Ok(None);
        }
        let [mut old_small, mut new_small, mut mask] =
            [(); 3].map(|()| Thumbnail::new(dimensions, longest_side));
        let mut marks = Vec::new();
        let mut count = 0;
        let mut first = None;
        for y in 0..dimensions.height {
            let old_row = old.next_row()?;
            let new_row = new.next_row()?;
            old_small.add_row(old_row);
            new_small.add_row(new_row);
            marks.clear();
            if old_row != new_row {
                marks.extend(
                    old_row.iter().zip(new_row).map(|(a, b)| if a == b { [0; 4] } else { CHANGED }),
                );
                count += marks.iter().filter(|mark| **mark == CHANGED).count() as u64;
                first =
                    first.or(marks.iter().position(|mark| *mark == CHANGED).map(|x| [x as u32, y]));
            }
            mask.add_row(&marks);
        }
        drop((old, new));

        // The close-up is only for a small change to a large image, which the thumbnails would not
        // show.
        let is_subtle = dimensions.width.max(dimensions.height) > 2 * DETAIL_SIDE
            && count < dimensions.pixel_count() / 20;
        let mut detail = None;
        if let Some([x, y]) = first.filter(|_| is_subtle) {
            let start = |at: u32, length: u32| {
                at.saturating_sub(DETAIL_SIDE / 4).min(length.saturating_sub(DETAIL_SIDE))
            };
            let corner = [start(x, dimensions.width), start(y, dimensions.height)];
            detail = Some((corner, [crop(old_image, corner)?, crop(new_image, corner)?]));
        }
        Ok(Some(Self {
            sides: [side(old_small, dimensions), side(new_small, dimensions)],
            difference: Some(Difference { count, mask: url(mask.encode_as_mask()), detail }),
            ..Self::default()
        }))
    }
}

/// Returns the URL of the close-up of an image, whose top left corner is given.
fn crop(image: &Payload, [left, top]: [u32; 2]) -> Result<String> {
    let mut rows = Rows::open(image)?;
    let width = DETAIL_SIDE.min(rows.dimensions.width);
    let height = DETAIL_SIDE.min(rows.dimensions.height);
    let mut square = Thumbnail::new(Dimensions { width, height }, DETAIL_SIDE);
    for y in 0..top + height {
        let row = rows.next_row()?;
        if y >= top {
            square.add_row(&row[left as usize..][..width as usize]);
        }
    }
    Ok(url(square.encode_as_png()))
}
