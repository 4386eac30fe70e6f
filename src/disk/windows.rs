//! The facts about a file that Windows has but Rust's `Metadata` does not give, and file locks.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::time::Duration;

use windows_sys::Win32::Foundation::{ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION};
use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_BASIC_INFO, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_DELETE_ON_CLOSE, FILE_READ_ATTRIBUTES, FileBasicInfo, GetFileInformationByHandle,
    GetFileInformationByHandleEx,
};

/// 1970, in Windows' steps of 100 ns since 1601.
const UNIX_EPOCH: i64 = 116_444_736_000_000_000;
const LOCK_INTERVAL: Duration = Duration::from_millis(50);
/// How often a denied open is retried. A file that is being deleted denies access for a moment, and
/// a read-only folder does so for good.
const MOST_DENIALS: usize = 20;

/// Returns the change time in nanoseconds since 1970, the volume's serial number, and the file's
/// index.
pub fn identity(file: &File) -> io::Result<(i64, u64, u64)> {
    let mut general = BY_HANDLE_FILE_INFORMATION::default();
    let mut basic = FILE_BASIC_INFO::default();
    let handle = file.as_raw_handle();
    let size = size_of::<FILE_BASIC_INFO>() as u32;
    // SAFETY: the handle is open, and each pointer is to the struct that its call fills.
    let has_failed = unsafe {
        GetFileInformationByHandle(handle, &mut general) == 0
            || GetFileInformationByHandleEx(handle, FileBasicInfo, (&raw mut basic).cast(), size)
                == 0
    };
    if has_failed {
        return Err(io::Error::last_os_error());
    }
    // FAT has no change time.
    let changed = basic.ChangeTime.saturating_sub(UNIX_EPOCH).max(0).saturating_mul(100);
    let index = u64::from(general.nFileIndexHigh) << 32 | u64::from(general.nFileIndexLow);
    Ok((changed, general.dwVolumeSerialNumber.into(), index))
}

/// Opens a file or folder only to query it. Such an open succeeds however other programs have the
/// file open.
pub fn open_to_ask(path: &Path) -> io::Result<File> {
    File::options()
        .access_mode(FILE_READ_ATTRIBUTES)
        .custom_flags(FILE_FLAG_BACKUP_SEMANTICS)
        .open(path)
}

/// Takes a lock by opening a file exclusively, and waits while another process has it. The file is
/// deleted when it is closed, however the process ends.
pub fn lock(path: &Path, on_waiting: impl FnOnce()) -> io::Result<File> {
    let mut options = File::options();
    let mut denials = 0;
    let mut on_waiting = Some(on_waiting);
    options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    loop {
        let opened = options.open(path);
        match opened.as_ref().err().and_then(io::Error::raw_os_error).map(|code| code as u32) {
            Some(ERROR_SHARING_VIOLATION) => {
                if let Some(notify) = on_waiting.take() {
                    notify();
                }
            }
            Some(ERROR_ACCESS_DENIED) if denials < MOST_DENIALS => denials += 1,
            _ => return opened,
        }
        std::thread::sleep(LOCK_INTERVAL);
    }
}
