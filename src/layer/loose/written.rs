//! The mark that arcfs puts on a folder of `--write`. The paths in such a folder are the game's
//! own, so placement must not move them if the folder is later given as a mod.

use std::path::Path;

/// The mark is normally this extended attribute, so that it adds no file to the user's folder.
#[cfg(target_os = "linux")]
const ATTRIBUTE: &str = "user.arcfs.written";
/// On a disk without extended attributes, the mark is an empty file of this name, which every layer
/// hides.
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
