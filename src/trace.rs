//! The trace of a mount: one JSON object a line.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Instant;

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
    /// The seconds since the mount began.
    #[serde(default)]
    time: f64,
}

/// A trace that is being written. Its mutex keeps the lines of several threads apart.
pub struct Trace {
    file: Mutex<File>,
    path: PathBuf,
    started: Instant,
    warn_of_failure: Once,
}

impl Trace {
    pub fn create(path: &Path) -> Result<Self> {
        let old = disk::open(path).and_then(|old| old.head(1));
        match old.as_deref() {
            Ok([b'{']) => {
                log::info!("note: {}: replacing the trace that is there", path::escaped(path));
            }
            Ok([_]) => {
                return Err(
                    Error::refused("not a trace, so --trace will not overwrite it").at(path)
                );
            }
            _ => {}
        }
        let file = Mutex::new(File::create(path).at(path)?);
        Ok(Self { file, path: path.into(), started: Instant::now(), warn_of_failure: Once::new() })
    }

    /// Unbuffered, so that the trace is whole whenever it is read and however the server ends.
    pub fn record(&self, event: Event, path: &[u8]) {
        let mut file = self.file.lock();
        let time = self.started.elapsed().as_micros() as f64 / 1e6;
        let line =
            serde_json::json!(Line { event, path: path::text(path), time }).to_string() + "\n";
        if let Err(error) = file.write_all(line.as_bytes()).at(&self.path) {
            self.warn_of_failure.call_once(|| log::error!("{error}; the trace is incomplete"));
        }
    }
}

/// What some traces show to have been asked for.
pub struct Asked {
    /// The keys of the files that were opened.
    keys: HashSet<Vec<u8>>,
    /// By key, each path that was missed, and how often.
    misses: BTreeMap<Vec<u8>, (String, u64)>,
    case: Case,
}

impl Asked {
    pub fn read(traces: &[PathBuf], case: Case) -> Result<Self> {
        let mut asked = Self { keys: HashSet::default(), misses: BTreeMap::new(), case };
        for trace in traces {
            let text = read_text(&Disk::default(), trace)?;
            for (at, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
                let line: Line = serde_json::from_str(line).map_err(|_| {
                    let cause =
                        format!("line {} is not a JSON object with an event and a path", at + 1);
                    Error::corrupt(cause).hint("give a file that --trace wrote").at(trace)
                })?;
                let key = asked.key(&line.path);
                match line.event {
                    Event::Open => _ = asked.keys.insert(key),
                    Event::Miss => asked.misses.entry(key).or_insert((line.path, 0)).1 += 1,
                    _ => {}
                }
            }
        }
        Ok(asked)
    }

    /// The paths that were missed and never opened, each with how often. A path is left out if a file
    /// was opened that differs from it only by its extension, since games try several in turn.
    pub fn missed(&self) -> Vec<(String, u64)> {
        let stem = |key: &[u8]| {
            key[..key.len() - path::extension(key).map_or(0, |extension| extension.len() + 1)]
                .to_vec()
        };
        let found: HashSet<_> = self.keys.iter().flat_map(|key| [key.clone(), stem(key)]).collect();
        let is_missing =
            |(key, _): &(&Vec<u8>, _)| !found.contains(*key) && !found.contains(&stem(key));
        let mut missed: Vec<_> =
            self.misses.iter().filter(is_missing).map(|(_, miss)| miss.clone()).collect();
        missed.sort();
        missed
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
