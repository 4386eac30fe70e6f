//! Everything that touches the disk directly: resolving paths, reading files that may change, hearing
//! of changes, and writing output safely.

mod access;
pub mod changes;
pub mod disk_file;
pub mod history;
pub mod output;
pub mod stamp;
pub mod text;
pub mod unnamed;
pub mod watcher;
#[cfg(windows)]
pub mod windows;

pub use access::{
    CoveredFolder, Disk, IS_PAUSED_MOUNT, Interest, Observer, VisitedPaths, ensure_responsive,
    has_other_names, is_absence, mode, open, real_path,
};
