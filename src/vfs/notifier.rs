//! The notifications that the live tree sends to the kernel's cache. The FUSE front end implements
//! them, and tests use a fake.

/// An inode number. Every number is below 2^31, because `stat` would otherwise fail in 32-bit
/// programs.
pub type Ino = u32;

pub const ROOT: Ino = 1;

/// Sends notifications to the cache in front of the live tree.
///
/// A call may block until the kernel has its reply to some request. So no call is made by a thread
/// that is answering a request or holding a lock. `Files::send_content` explains the one exception.
pub trait Notifier: Send + Sync {
    /// Removes a stale dentry from the cache, so that the kernel can forget the inode behind it.
    fn drop_name(&self, folder: Ino, name: &[u8]);

    /// Makes the kernel look a name up again before its next use. This is much cheaper than
    /// removing the dentry, but the kernel keeps the old inode until then.
    fn expire_name(&self, folder: Ino, name: &[u8]);

    /// Invalidates the cached attributes of an inode, and its cached listing or pages.
    fn refresh(&self, ino: Ino);

    /// Invalidates only the cached attributes of an inode. This call never blocks, so a thread may
    /// make it while answering a request.
    fn expire_attributes(&self, _ino: Ino) {}

    /// Makes the kernel look every name of the mount up again before its next use. This call never
    /// blocks either.
    fn expire_all_names(&self) {}

    /// Whether the kernel is new enough to support [`Self::expire_all_names`].
    fn can_expire_all_names(&self) -> bool {
        false
    }

    /// Asks the kernel to forget those of these inodes that no program is using. Returns `false` if
    /// the kernel is too old to support that.
    fn forget_unused(&self, files: &[Ino]) -> bool;

    /// Puts some of a file's content into the page cache, before any program has asked for it.
    fn store(&self, ino: Ino, offset: u64, content: &[u8]);
}
