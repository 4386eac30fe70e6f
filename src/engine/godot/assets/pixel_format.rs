//! Decodes the formats in which a texture stores bare pixels, or blocks of pixels for the graphics card.

use texture2ddecoder as blocks;

use crate::error::{Error, Result};
use crate::image::Dimensions;

/// Godot 4's number for pixels that have red, green, blue and alpha.
pub const RGBA8: u32 = 5;

/// One way of storing pixels.
#[derive(Clone, Copy)]
pub struct PixelFormat {
    /// A block is a square with this many pixels on a side.
    block_side: usize,
    block_size: usize,
    /// Fills a block's pixels. Each is a little-endian number with the bytes blue, green, red and alpha.
    decode_block: fn(&[u8], &mut [u32]),
    channels: Channels,
}

#[derive(Clone, Copy, PartialEq)]
enum Channels {
    AsDecoded,
    /// Only red and green are stored, as for a normal map.
    Two,
    /// Only red and green are stored, and green lies in the alpha channel.
    TwoWithGreenInAlpha,
}

fn pixel(red: u8, green: u8, blue: u8, alpha: u8) -> u32 {
    u32::from_le_bytes([blue, green, red, alpha])
}

impl PixelFormat {
    /// The format that has this number in Godot 3.
    pub fn numbered_by_godot_3(number: u32) -> Result<Self> {
        // Godot 4 dropped the four PVRTC formats, so the numbers after those moved down.
        match number {
            0..25 => Self::numbered(number),
            29..37 => Self::numbered(number - 4),
            _ => Err(Error::unsupported("its pixels are in a format that arcfs does not decode")),
        }
    }

    /// The format that has this number in Godot 4.
    pub fn numbered(number: u32) -> Result<Self> {
        let format = |block_side, block_size, decode_block| Self {
            block_side,
            block_size,
            decode_block,
            channels: Channels::AsDecoded,
        };
        let two = |format| Self { channels: Channels::Two, ..format };
        let green_in_alpha = |format| Self { channels: Channels::TwoWithGreenInAlpha, ..format };
        Ok(match number {
            0 => {
                format(1, 1, |stored, out| out[0] = pixel(stored[0], stored[0], stored[0], u8::MAX))
            }
            1 => format(1, 2, |stored, out| {
                out[0] = pixel(stored[0], stored[0], stored[0], stored[1]);
            }),
            2 => format(1, 1, |stored, out| out[0] = pixel(stored[0], 0, 0, u8::MAX)),
            3 => format(1, 2, |stored, out| out[0] = pixel(stored[0], stored[1], 0, u8::MAX)),
            4 => {
                format(1, 3, |stored, out| out[0] = pixel(stored[0], stored[1], stored[2], u8::MAX))
            }
            RGBA8 => format(1, 4, |stored, out| {
                out[0] = pixel(stored[0], stored[1], stored[2], stored[3]);
            }),
            17 => format(4, 8, blocks::decode_bc1_block),
            18 => format(4, 16, blocks::decode_bc2_block),
            19 => format(4, 16, blocks::decode_bc3_block),
            20 => format(4, 8, blocks::decode_bc4_block),
            21 => two(format(4, 16, blocks::decode_bc5_block)),
            22 => format(4, 16, blocks::decode_bc7_block),
            25 => format(4, 8, blocks::decode_etc1_block),
            26 => format(4, 8, blocks::decode_eacr_block),
            28 => two(format(4, 16, blocks::decode_eacrg_block)),
            30 => format(4, 8, blocks::decode_etc2_rgb_block),
            31 => format(4, 16, blocks::decode_etc2_rgba8_block),
            32 => format(4, 8, blocks::decode_etc2_rgba1_block),
            33 => green_in_alpha(format(4, 16, blocks::decode_etc2_rgba8_block)),
            34 => green_in_alpha(format(4, 16, blocks::decode_bc3_block)),
            35 => format(4, 16, |stored, out| blocks::decode_astc_block(stored, 4, 4, out)),
            37 => format(8, 16, |stored, out| blocks::decode_astc_block(stored, 8, 8, out)),
            8..=16 | 23 | 24 | 36 | 38 => {
                return Err(Error::unsupported(
                    "it has a high dynamic range, which a PNG cannot hold",
                ));
            }
            _ => {
                return Err(Error::unsupported(
                    "its pixels are in a format that arcfs does not decode",
                ));
            }
        })
    }

    pub fn is_rgba8(self) -> bool {
        (self.block_side, self.block_size) == (1, 4)
    }

    pub fn stored_size(self, dimensions: Dimensions) -> u64 {
        let [columns, rows] = [dimensions.width, dimensions.height]
            .map(|side| u64::from(side.div_ceil(self.block_side as u32)));
        columns * rows * self.block_size as u64
    }

    /// Decodes `stored_size` bytes to red, green, blue and alpha.
    pub fn decode(self, stored: &[u8], dimensions: Dimensions) -> Result<Vec<u8>> {
        // The ASTC decoder panics on some blocks that no encoder writes.
        let decoded = std::panic::catch_unwind(|| self.decode_blocks(stored, dimensions));
        let mut pixels = decoded.map_err(|_| Error::corrupt("its pixels are damaged"))?;
        if self.channels == Channels::TwoWithGreenInAlpha {
            for pixel in &mut pixels {
                *pixel = [pixel[0], pixel[3], 0, u8::MAX];
            }
        }
        if self.channels != Channels::AsDecoded {
            complete_normals(&mut pixels);
        }
        Ok(pixels.into_flattened())
    }

    fn decode_blocks(self, stored: &[u8], dimensions: Dimensions) -> Vec<[u8; 4]> {
        let side = self.block_side;
        let width = dimensions.width as usize;
        let height = dimensions.height as usize;
        let columns = width.div_ceil(side);
        let mut pixels = vec![[0; 4]; width * height];
        let mut block = vec![0; side * side];
        for (index, stored) in stored.chunks_exact(self.block_size).enumerate() {
            block.fill(pixel(0, 0, 0, u8::MAX));
            (self.decode_block)(stored, &mut block);
            let left = index % columns * side;
            let top = index / columns * side;
            for (y, row) in (top..height).zip(block.chunks(side)) {
                for (x, decoded) in (left..width).zip(row) {
                    let [blue, green, red, alpha] = decoded.to_le_bytes();
                    pixels[y * width + x] = [red, green, blue, alpha];
                }
            }
        }
        pixels
    }
}

/// Gives a normal map its blue channel, which the engine computes from the other two. Nothing marks a
/// texture as a normal map, but in one nearly every pixel is part of a vector of length 1.
fn complete_normals(pixels: &mut [[u8; 4]]) {
    let squared_length = |pixel: &[u8; 4]| {
        pixel[..2].iter().map(|&part| (f32::from(part) / 127.5 - 1.0).powi(2)).sum::<f32>()
    };
    let too_long = pixels.iter().filter(|pixel| squared_length(pixel) > 1.2).count();
    if too_long <= pixels.len() / 100 {
        for pixel in pixels {
            let depth = (1.0 - squared_length(pixel)).max(0.0).sqrt();
            pixel[2] = ((depth + 1.0) * 127.5).round() as u8;
        }
    }
}
