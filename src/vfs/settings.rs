//! The options that decide how a live tree is served.

use std::path::PathBuf;

/// The largest entry that `--verify auto` checks before serving its first byte.
pub const CHECKED_AT_ONCE: u64 = 8 << 20;

/// When entries are checked against their checksums.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Verify {
    /// Check an entry of up to 8 MiB before serving its first byte, and a larger one as it is read
    #[default]
    Auto,
    /// Check every entry before its first byte, which delays a video's first frame
    Always,
    /// Check nothing
    Never,
}

/// Whether the kernel may cache names and attributes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Cache {
    /// The kernel keeps what it is told, and a change shows within 100 ms
    #[default]
    Full,
    /// The kernel keeps nothing between opens, and a change shows to the very next call; slower
    Strict,
}

/// The options of a live tree that do not concern its layers.
#[derive(Clone, Default)]
pub struct Settings {
    pub verify: Verify,
    pub cache: Cache,
    pub trace: Option<PathBuf>,
    /// If this is set, any warning while opening the layers is an error.
    pub strict: bool,
    pub fmask: Option<u16>,
    pub dmask: Option<u16>,
    pub without_prefetch: bool,
}

impl Settings {
    pub fn caches(&self) -> bool {
        self.cache == Cache::Full
    }
}
