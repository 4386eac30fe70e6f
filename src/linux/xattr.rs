//! Reads an extended attribute of a mount whose server may never answer.
//!
//! Once a FUSE server has read a request, the asking thread waits in the kernel until the answer comes, and not
//! even SIGKILL ends that wait. A process with such a thread cannot exit. So a child process asks in our place,
//! and is left behind if it gets stuck.

use std::ffi::{CStr, CString};
use std::io::{self, PipeWriter, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::path::Path;
use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};

const LARGEST_VALUE: usize = 64 << 10;
/// The child writes an errno of this size, which is zero on success, and then the value.
const ERRNO_SIZE: usize = size_of::<i32>();

/// Fails with `TimedOut` if no answer has come within `timeout`.
pub fn get_within(path: &Path, name: &str, timeout: Duration) -> io::Result<Vec<u8>> {
    let path = CString::new(crate::path::bytes(path))?;
    let name = CString::new(name)?;
    let mut message = vec![0; ERRNO_SIZE + LARGEST_VALUE];
    let (mut reader, writer) = io::pipe()?;
    // SAFETY: the child allocates nothing and takes no lock. It only makes system calls, and then exits.
    let ForkResult::Parent { child } = (unsafe { fork() })? else {
        answer_and_exit(&path, &name, &mut message, writer)
    };
    drop(writer);

    let timeout = PollTimeout::try_from(timeout).unwrap_or(PollTimeout::MAX);
    let ready = loop {
        match poll(&mut [PollFd::new(reader.as_fd(), PollFlags::POLLIN)], timeout) {
            Err(nix::Error::EINTR) => {}
            ready => break ready?,
        }
    };
    if ready == 0 {
        _ = kill(child, Signal::SIGKILL);
        return Err(io::ErrorKind::TimedOut.into());
    }
    message.clear();
    reader.read_to_end(&mut message)?;
    _ = waitpid(child, None);
    let (errno, value) = message.split_first_chunk().ok_or(io::ErrorKind::UnexpectedEof)?;
    match i32::from_ne_bytes(*errno) {
        0 => Ok(value.into()),
        errno => Err(io::Error::from_raw_os_error(errno)),
    }
}

fn answer_and_exit(path: &CStr, name: &CStr, message: &mut [u8], writer: PipeWriter) -> ! {
    // A child that gets stuck must hold nothing open that others wait on, such as our output or a FUSE device.
    // So the pipe becomes descriptor 0, and all others are closed. Linux before 5.9 lacks `close_range`.
    // SAFETY: this process never again uses any of the descriptors that it closes.
    unsafe {
        libc::dup2(writer.as_raw_fd(), 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            for descriptor in 1..1024 {
                libc::close(descriptor);
            }
        }
    }
    let (errno, value) = message.split_at_mut(ERRNO_SIZE);
    let length = rustix::fs::getxattr(path, name, value).unwrap_or_else(|error| {
        errno.copy_from_slice(&error.raw_os_error().to_ne_bytes());
        0
    });
    let message = &message[..ERRNO_SIZE + length];
    // SAFETY: the pointer and the length are those of one slice, and `_exit` runs none of the parent's handlers.
    unsafe {
        libc::write(0, message.as_ptr().cast(), message.len());
        libc::_exit(0)
    }
}
