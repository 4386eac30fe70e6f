//! What the live tree needs from whoever caches its answers.

/// The number by which the client knows a file or folder. Always below 2^31, for 32-bit programs.
pub type Ino = u32;

pub const ROOT: Ino = 1;

/// The cache in front of the live tree, such as the kernel's. Each call may block until a request
/// has been answered, so none is made while answering one, or with a lock held. `write::cache::sending` explains
/// the one exception.
pub trait Client: Send + Sync {
    /// The name is stale, and the client should let go of what it led to.
    fn drop_name(&self, folder: Ino, name: &[u8]);

    /// The name may be stale, and must be looked up before its next use. This is much cheaper
    /// than dropping it.
    fn expire_name(&self, folder: Ino, name: &[u8]);

    /// The listing of this folder, or the attributes of this file or folder, are stale.
    fn refresh(&self, ino: Ino);

    /// The attributes of this inode are stale. Unlike the other calls, this one never waits for a
    /// request, so it may be made while answering one.
    fn expire_attributes(&self, _ino: Ino) {}

    /// Any name may be stale. This never waits either.
    fn expire_all_names(&self) {}

    /// Whether [`Self::expire_all_names`] has any effect.
    fn can_expire_all_names(&self) -> bool {
        false
    }

    /// Asks the client to forget those of these files that no program is using. Returns whether it
    /// can do that.
    fn forget_unused(&self, files: &[Ino]) -> bool;

    /// Offers some of a file's content, before it is asked for.
    fn store(&self, ino: Ino, offset: u64, content: &[u8]);
}
