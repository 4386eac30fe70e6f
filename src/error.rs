//! The one error type: what kind of trouble, in which file, and why.

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use crate::path::{Escaped, escaped};

/// The result of anything that reads a source.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The broad cause of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system reported a failure.
    Io,
    /// The input is in another format or a newer version, or is past a stated limit.
    Unsupported,
    /// The input is cut off, inconsistent, or fails its checksum.
    Corrupt,
    /// The file changed on disk, so that the bytes it had are gone.
    Changed,
    /// The request is ambiguous or cannot be met.
    Refused,
}

/// Why something could not be read. Its text names the file and the cause, and is safe to print
/// to a terminal.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    file: Option<PathBuf>,
    entry: Option<Vec<u8>>,
    cause: String,
    io_kind: Option<io::ErrorKind>,
    os_code: Option<i32>,
    /// The file ends too soon, as a download that is under way does.
    is_cut_off: bool,
    /// Shown below the cause, each on a line of its own.
    lines: Vec<String>,
}

impl Error {
    /// The broad cause.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    fn new(kind: ErrorKind, cause: String) -> Self {
        Self(Box::new(Details {
            kind,
            file: None,
            entry: None,
            cause,
            io_kind: None,
            os_code: None,
            is_cut_off: false,
            lines: Vec::new(),
        }))
    }

    pub(crate) fn unsupported(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, cause.into())
    }

    pub(crate) fn corrupt(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Corrupt, cause.into())
    }

    pub(crate) fn refused(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, cause.into())
    }

    pub(crate) fn cut_off(cause: impl Into<String>) -> Self {
        let mut error = Self::corrupt(cause);
        error.0.is_cut_off = true;
        error
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.0.is_cut_off
    }

    /// Adds lines to show below the cause.
    pub(crate) fn with_lines(mut self, lines: impl IntoIterator<Item = String>) -> Self {
        self.0.lines.extend(lines);
        self
    }

    /// Fails with all of these errors, if there are any.
    pub(crate) fn all(errors: Vec<Self>) -> Result<()> {
        let mut errors = errors.into_iter();
        let Some(mut first) = errors.next() else { return Ok(()) };
        for other in errors {
            first.0.lines.extend(other.to_string().lines().map(String::from));
        }
        Err(first)
    }

    pub(crate) fn changed() -> Self {
        Self::new(ErrorKind::Changed, "changed on disk while it was being read".into())
    }

    /// Names the file, unless code nearer to the fault has named one.
    pub(crate) fn at(mut self, file: &Path) -> Self {
        self.0.file.get_or_insert_with(|| file.into());
        self
    }

    /// Names the entry within the file.
    pub(crate) fn about(mut self, entry: &[u8]) -> Self {
        self.0.entry.get_or_insert_with(|| entry.into());
        self
    }

    /// Makes all of its text the cause of an error at some `place` in another file.
    pub(crate) fn within(mut self, file: &Path, place: &str) -> Self {
        let lines = std::mem::take(&mut self.0.lines);
        self.0.cause = format!("{place}: {self}");
        self.0.lines = lines;
        self.0.file = Some(file.into());
        self.0.entry = None;
        self
    }

    /// Adds a consequence, or the way out.
    pub(crate) fn hint(mut self, hint: impl fmt::Display) -> Self {
        self.0.cause = format!("{}; {hint}", self.0.cause);
        self
    }

    pub(crate) fn cause(&self) -> &str {
        &self.0.cause
    }

    pub(crate) fn io_kind(&self) -> Option<io::ErrorKind> {
        self.0.io_kind
    }

    /// Whether the failure is a lack of descriptors or memory, which passes.
    pub(crate) fn is_shortage(&self) -> bool {
        #[cfg(unix)]
        if matches!(self.0.os_code, Some(nix::libc::EMFILE | nix::libc::ENFILE)) {
            return true;
        }
        self.io_kind() == Some(io::ErrorKind::OutOfMemory)
    }

    /// Whether nothing was at the path.
    pub(crate) fn is_absence(&self) -> bool {
        matches!(self.io_kind(), Some(io::ErrorKind::NotFound | io::ErrorKind::NotADirectory))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Details { file, entry, cause, .. } = &*self.0;
        if let Some(file) = file {
            write!(f, "{}: ", escaped(file))?;
        }
        // A loose file's own path says which entry it is.
        let is_said = |entry: &[u8]| {
            entry.is_empty()
                || file.as_ref().is_some_and(|file| file.ends_with(crate::path::to_os(entry)))
        };
        if let Some(entry) = entry.as_deref().filter(|entry| !is_said(entry)) {
            write!(f, "{}: ", Escaped(entry))?;
        }
        Escaped(cause.as_bytes()).fmt(f)?;
        for line in &self.0.lines {
            write!(f, "\n{}", Escaped(line.as_bytes()))?;
        }
        Ok(())
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let text = error.to_string();
        let cause = text.split_once(" (os error").map_or(&*text, |(words, _)| words);
        let mut converted = Self::new(ErrorKind::Io, cause.into());
        converted.0.io_kind = Some(error.kind());
        converted.0.os_code = error.raw_os_error();
        converted
    }
}

#[cfg(unix)]
impl At for rustix::io::Result<()> {
    type Value = ();

    fn at(self, file: &Path) -> Result<()> {
        self.map_err(io::Error::from).at(file)
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.io_kind().unwrap_or(io::ErrorKind::InvalidData), error)
    }
}

/// Names the file of a failed result.
pub(crate) trait At {
    type Value;

    fn at(self, file: &Path) -> Result<Self::Value>;
}

impl<T> At for Result<T> {
    type Value = T;

    fn at(self, file: &Path) -> Result<T> {
        self.map_err(|error| error.at(file))
    }
}

impl<T> At for io::Result<T> {
    type Value = T;

    fn at(self, file: &Path) -> Result<T> {
        self.map_err(|error| Error::from(error).at(file))
    }
}

/// Returns `Error::$kind` with a formatted cause unless the condition holds.
macro_rules! ensure {
    ($holds:expr, $kind:ident, $($cause:tt)+) => {
        if !$holds {
            return Err($crate::error::Error::$kind(format!($($cause)+)));
        }
    };
}
pub(crate) use ensure;
