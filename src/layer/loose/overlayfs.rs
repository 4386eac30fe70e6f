//! The marks with which overlayfs and fuse-overlayfs record deletions in their upper folder.

use std::fs::Metadata;
use std::path::Path;

/// Whether a file is overlayfs's whiteout for a deleted name, which is a character device with the
/// number 0.
pub fn is_whiteout(_metadata: &Metadata) -> bool {
    #[cfg(unix)]
    {
        use std::os::unix::fs::{FileTypeExt, MetadataExt};
        _metadata.file_type().is_char_device() && _metadata.rdev() == 0
    }
    #[cfg(not(unix))]
    false
}

/// Whether a folder is opaque, which overlayfs records in an extended attribute when a folder is
/// deleted and made anew. Only root can see the attribute in the `trusted` namespace.
pub fn is_opaque(_folder: &Path) -> bool {
    #[cfg(target_os = "linux")]
    {
        let mut names = [0; 1024];
        let mut value = [0];
        let length = rustix::fs::listxattr(_folder, &mut names[..]).unwrap_or(0);
        let marks = ["trusted.overlay.opaque", "user.overlay.opaque", "user.fuseoverlayfs.opaque"];
        names[..length].split(|&byte| byte == 0).any(|name| {
            marks.iter().any(|mark| mark.as_bytes() == name)
                && rustix::fs::getxattr(_folder, name, &mut value[..]).is_ok()
                && value == *b"y"
        })
    }
    #[cfg(not(target_os = "linux"))]
    false
}
