//! Where a real file lies, and the error for one that is no longer there.

use std::io;

use crate::layer::LayerId;

/// A real folder in which a file of the tree can lie.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    /// The folder of `--write`.
    Write,
    /// The game's own folder.
    Game,
    /// The shelf that keeps the changes to this layer's files.
    Kept(LayerId),
}

/// The error on which the kernel looks the path up again, and then repeats the call once.
pub fn stale() -> io::Error {
    rustix::io::Errno::STALE.into()
}

pub fn is_stale(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::StaleNetworkFileHandle
}
