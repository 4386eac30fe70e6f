//! The mark on a folder that has taken a mount's writes. Its paths are the game's own, so it is never
//! moved when it is later given as a mod.

use std::path::Path;

/// The mark is an extended attribute, which no listing shows.
#[cfg(target_os = "linux")]
const ATTRIBUTE: &str = "user.arcfs.written";
/// On a disk that has none, it is this empty file, which no layer shows.
pub const FILE_NAME: &str = ".arcfs-written";

#[cfg(target_os = "linux")]
pub fn mark(folder: &Path) -> std::io::Result<()> {
    match rustix::fs::setxattr(folder, ATTRIBUTE, b"", rustix::fs::XattrFlags::empty()) {
        Err(rustix::io::Errno::OPNOTSUPP) => std::fs::write(folder.join(FILE_NAME), ""),
        outcome => Ok(outcome?),
    }
}

pub fn is_marked(folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    if rustix::fs::getxattr(folder, ATTRIBUTE, &mut [0u8; 1][..]).is_ok() {
        return true;
    }
    folder.join(FILE_NAME).exists()
}
