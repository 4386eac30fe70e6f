//! The trace of a mount: one JSON object a line.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;

use foldhash::HashSet;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::disk::text::read_text;
use crate::disk::{self, Disk};
use crate::error::{At, Error, Result};
use crate::path::{self, Case};

/// What a line of a trace records.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Event {
    Open,
    Miss,
    Reload,
    Change,
    /// Written by a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Serialize, Deserialize)]
struct Line {
    event: Event,
    path: String,
}

/// A trace that is being written. Its mutex keeps the lines of several threads apart.
pub struct Trace {
    file: Mutex<File>,
    path: PathBuf,
    warn_of_failure: Once,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let old = disk::open(path).and_then(|old| old.head(1));
        if old.is_ok_and(|head| !matches!(head[..], [] | [b'{'])) {
            return Err(Error::refused("not a trace, so --trace will not overwrite it").at(path));
        }
        let file = Mutex::new(File::create(path).at(path)?);
        Ok(Self { file, path: path.into(), warn_of_failure: Once::new() })
    }

    /// Unbuffered, so that the trace is whole whenever it is read and however the server ends.
    pub fn record(&self, event: Event, path: &[u8]) {
        let line = serde_json::json!(Line { event, path: path::text(path) }).to_string() + "\n";
        if let Err(error) = self.file.lock().write_all(line.as_bytes()).at(&self.path) {
            self.warn_of_failure.call_once(|| log::error!("{error}; the trace is incomplete"));
        }
    }
}

/// The files that a trace shows to have been opened.
pub struct Opened {
    keys: HashSet<Vec<u8>>,
    case: Case,
}

impl Opened {
    pub fn read(trace: &Path, case: Case) -> Result<Self> {
        let mut opened = Self { keys: HashSet::default(), case };
        let text = read_text(&Disk::default(), trace)?;
        for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            let line: Line = serde_json::from_str(line).map_err(|_| {
                let cause =
                    format!("line {} is not a JSON object with an event and a path", at + 1);
                Error::corrupt(cause).hint("give a file that --trace wrote").at(trace)
            })?;
            if line.event == Event::Open {
                opened.keys.insert(opened.key(&line.path));
            }
        }
        Ok(opened)
    }

    fn key(&self, path: &str) -> Vec<u8> {
        self.case.key(&path::normalise(path.as_bytes())).into()
    }

    /// How many of the opened files are not among these paths.
    pub fn count_unknown<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) -> usize {
        let known: HashSet<_> = paths.map(|path| self.key(&path::text(path))).collect();
        self.keys.difference(&known).count()
    }

    pub fn contains(&self, path: &[u8]) -> bool {
        self.keys.contains(&self.key(&path::text(path)))
    }
}
