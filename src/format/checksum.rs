//! A checksum of any algorithm. The formats bring the algorithms.

use std::borrow::Cow;

/// A checksum that is being computed.
pub trait Digest: Send {
    fn update(&mut self, piece: &[u8]);

    /// The value for all the pieces so far.
    fn value(&self) -> u128;
}

/// The value that some content must hash to, and the way to hash it.
#[derive(Clone)]
pub struct Checksum {
    pub expected: u128,
    pub start: fn() -> Box<dyn Digest>,
    /// What to tell the user if the content hashes to anything else.
    pub failure: Cow<'static, str>,
}

impl Checksum {
    pub fn new(expected: u128, start: fn() -> Box<dyn Digest>) -> Self {
        Self { expected, start, failure: "damaged: it fails its checksum".into() }
    }

    /// A checksum that no content passes, for content that is known to be damaged.
    pub fn failing(cause: String) -> Self {
        struct Zero;
        impl Digest for Zero {
            fn update(&mut self, _: &[u8]) {}

            fn value(&self) -> u128 {
                0
            }
        }
        Self { expected: 1, start: || Box::new(Zero), failure: cause.into() }
    }
}
