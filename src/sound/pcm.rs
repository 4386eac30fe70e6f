//! The shape of plain samples.

/// What a sound's samples are. They are stored as in a WAV file.
#[derive(Clone, Copy, PartialEq, Debug)]
pub struct Pcm {
    pub channels: u16,
    /// 8 or 16.
    pub bits: u16,
    pub rate: u32,
}

impl Pcm {
    /// It returns `None` unless the engine and a WAV file can both describe it.
    pub fn new(channels: u32, bits: u32, rate: u32) -> Option<Self> {
        let is_valid = (1..=255).contains(&channels) && matches!(bits, 8 | 16) && rate != 0;
        let pcm =
            is_valid.then_some(Self { channels: channels as u16, bits: bits as u16, rate })?;
        rate.checked_mul(pcm.frame_size().into()).map(|_| pcm)
    }

    pub fn frame_size(&self) -> u16 {
        self.channels * self.bits / 8
    }

    pub fn bytes_a_second(&self) -> u32 {
        self.rate * u32::from(self.frame_size())
    }
}
