//! The `uid://` names by which Godot 4 refers to files, and the cache that maps them to paths.

use std::collections::BTreeMap;

use super::bytes::Bytes;
use crate::error::Result;

const PREFIX: &str = "uid://";
const DIGITS: &[u8; 34] = b"abcdefghijklmnopqrstuvwxy012345678";
const BASE: u64 = DIGITS.len() as u64;
const MASK: u64 = u64::MAX >> 1;

/// The number of the first `uid://` name in a text.
pub fn find(text: &str) -> Option<u64> {
    let (_, rest) = text.split_once(PREFIX)?;
    // The engine never writes `z` or `9`, but reads them, and names that people make up have them.
    let digits = rest.bytes().map_while(|letter| match letter {
        b'a'..=b'z' => Some(letter - b'a'),
        b'0'..=b'9' => Some(letter - b'0' + (b'z' - b'a')),
        _ => None,
    });
    digits
        .map(u64::from)
        .reduce(|number, digit| number.wrapping_mul(BASE).wrapping_add(digit))
        .map(|number| number & MASK)
}

/// The name for a number. A negative number stands for none.
pub fn name(mut number: u64) -> Option<String> {
    if number > MASK {
        return None;
    }
    let mut digits = Vec::new();
    while number != 0 || digits.is_empty() {
        digits.push(char::from(DIGITS[(number % BASE) as usize]));
        number /= BASE;
    }
    Some(PREFIX.chars().chain(digits.into_iter().rev()).collect())
}

/// Reads `uid_cache.bin`, which has a count, and then for each file its number and its path.
pub fn read_cache(cache: &[u8]) -> Result<Vec<(u64, Vec<u8>)>> {
    Bytes(cache).list(|bytes| {
        let number = bytes.u64()?;
        let length = bytes.length()?;
        Ok((number, bytes.take(length)?.into()))
    })
}

pub fn write_cache(paths: &BTreeMap<u64, Vec<u8>>) -> Vec<u8> {
    let mut cache = (paths.len() as u32).to_le_bytes().to_vec();
    for (number, path) in paths {
        cache.extend(number.to_le_bytes());
        cache.extend((path.len() as u32).to_le_bytes());
        cache.extend(path);
    }
    cache
}
