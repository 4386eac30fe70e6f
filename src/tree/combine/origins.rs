//! Reads and writes a patch's record of origins, which says what each of the patch's files replaced
//! when the patch was made. `docs/formats.md` describes the bytes.
//!
//! With the record, arcfs notices when the game has been updated since, and can rebuild the old
//! text as the base for a three-way merge.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_128;

use crate::error::{Error, Result, ensure};
use crate::format::Payload;
use crate::merge::{self, LARGEST_TEXT};

const MAGIC: &[u8] = b"arcfs patch record 1\n";
const LARGEST_RECORD: u64 = 1 << 30;

const REPLACES: u8 = 1;
const WAS_UNIQUE: u8 = 2;
const HAS_DELTA: u8 = 4;

/// Identifies some content by its size and its XXH3-128 hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint {
    pub size: u64,
    pub hash: u128,
}

impl Fingerprint {
    pub fn of(payload: &Payload) -> Result<Self> {
        Ok(Self { size: payload.size(), hash: payload.content_hash()? })
    }
}

/// What the game had at one path when the patch was made.
#[derive(Clone, Default)]
pub struct Origin {
    /// The game's file at that path, or `None` if the game had no file there.
    pub replaced: Option<Fingerprint>,
    /// Whether no other file of the game had the same content. If so, a file with that content at
    /// another path must be this file, moved.
    pub was_unique: bool,
    /// For a text file, the steps that turn the patch's version back into the game's.
    pub delta: Option<Vec<Step>>,
}

/// One step of a delta: copy `kept` bytes of the patch's file, skip `skipped` bytes of it, and then
/// append `added`.
#[derive(Clone)]
pub struct Step {
    kept: u64,
    skipped: u64,
    added: Vec<u8>,
}

impl Origin {
    /// Works out the delta that turns `ours` back into `original`.
    pub fn set_delta(&mut self, ours: &[u8], original: &[u8]) {
        // The texts are split at commas as well as at line ends, since a JSON file may be a single
        // line.
        let split = |text| {
            Vec::from_iter(<[u8]>::split_inclusive(text, |byte| matches!(byte, b'\n' | b',')))
        };
        let from = split(ours);
        let to = split(original);
        let size = |pieces: &[&[u8]]| pieces.iter().map(|piece| piece.len() as u64).sum();
        let mut steps = Vec::new();
        let mut done = 0;
        for hunk in merge::hunks(&from, &to) {
            let kept = size(&from[done..hunk.old.start]);
            done = hunk.old.end;
            steps.push(Step { kept, skipped: size(&from[hunk.old]), added: to[hunk.new].concat() });
        }
        self.delta = Some(steps);
    }

    /// Rebuilds the game's file as it was, from the patch's version `ours`. The result is `None` if
    /// the file was not text, or if `ours` has been edited since the patch was made.
    pub fn rebuild(&self, mut ours: &[u8]) -> Option<Vec<u8>> {
        let mut original = Vec::new();
        for Step { kept, skipped, added } in self.delta.as_ref()? {
            let (start, rest) = ours.split_at_checked(usize::try_from(*kept).ok()?)?;
            ours = rest.get(usize::try_from(*skipped).ok()?..)?;
            original.extend(start);
            original.extend(added);
        }
        original.extend(ours);
        let is_right =
            original.len() as u64 <= LARGEST_TEXT && xxh3_128(&original) == self.replaced?.hash;
        is_right.then_some(original)
    }
}

/// The origin of each of a layer's files, by path.
#[derive(Default)]
pub struct Origins(pub BTreeMap<Vec<u8>, Origin>);

impl Origins {
    pub fn to_bytes(&self) -> Vec<u8> {
        fn put_bytes(record: &mut Vec<u8>, bytes: &[u8]) {
            record.extend((bytes.len() as u64).to_le_bytes());
            record.extend(bytes);
        }
        let mut record = MAGIC.to_vec();
        for (path, Origin { replaced, was_unique, delta }) in &self.0 {
            put_bytes(&mut record, path);
            let flags = [
                (replaced.is_some(), REPLACES),
                (*was_unique, WAS_UNIQUE),
                (delta.is_some(), HAS_DELTA),
            ];
            record.push(flags.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).sum());
            if let Some(Fingerprint { size, hash }) = replaced {
                record.extend(size.to_le_bytes());
                record.extend(hash.to_le_bytes());
            }
            if let Some(steps) = delta {
                record.extend((steps.len() as u64).to_le_bytes());
                for step in steps {
                    record.extend(step.kept.to_le_bytes());
                    record.extend(step.skipped.to_le_bytes());
                    put_bytes(&mut record, &step.added);
                }
            }
        }
        record
    }

    pub fn read(payload: &Payload) -> Result<Self> {
        ensure!(payload.size() <= LARGEST_RECORD, unsupported, "it is over the limit of 1 GiB");
        let record = payload.read()?;
        let unknown = || Error::unsupported("it is damaged, or from a newer arcfs");
        let mut rest = record.strip_prefix(MAGIC).ok_or_else(unknown)?;
        let mut origins = Self::default();
        while !rest.is_empty() {
            let (path, origin) = take_origin(&mut rest).ok_or_else(unknown)?;
            origins.0.insert(path, origin);
        }
        Ok(origins)
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_number(rest: &mut &[u8]) -> Option<u64> {
    take(rest).map(u64::from_le_bytes)
}

fn take_bytes(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let length = usize::try_from(take_number(rest)?).ok()?;
    rest.split_off(..length).map(Into::into)
}

fn take_origin(rest: &mut &[u8]) -> Option<(Vec<u8>, Origin)> {
    let path = take_bytes(rest)?;
    let [flags] = take(rest)?;
    let mut origin = Origin { was_unique: flags & WAS_UNIQUE != 0, ..Origin::default() };
    if flags & REPLACES != 0 {
        origin.replaced =
            Some(Fingerprint { size: take_number(rest)?, hash: u128::from_le_bytes(take(rest)?) });
    }
    if flags & HAS_DELTA != 0 {
        let mut steps = Vec::new();
        for _ in 0..take_number(rest)? {
            steps.push(Step {
                kept: take_number(rest)?,
                skipped: take_number(rest)?,
                added: take_bytes(rest)?,
            });
        }
        origin.delta = Some(steps);
    }
    Some((path, origin))
}
