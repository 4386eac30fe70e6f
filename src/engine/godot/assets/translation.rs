//! Translations. The editor makes one resource for each language column of a project's CSV file.
//!
//! Such a resource is usually a hash table that has the texts and not their keys, so no CSV can be
//! recovered from it. But a key can be looked up, so a mod's CSV can change some texts and leave the rest.

use csv_core::{ReadFieldResult, ReaderBuilder};

use crate::error::{Error, Result, ensure};
use crate::godot::resource::{INT32_ARRAY, Object, Resource, Value};

const HASH_FACTOR: u32 = 0x100_0193;
const EMPTY_SLOT: i64 = -1;
/// An entry of a bucket has the key's hash, the text's offset, its stored size and its plain size.
const ENTRY_FIELDS: usize = 4;

/// One language's column in a CSV file.
pub struct Column {
    pub locale: String,
    /// Each key that has a text in this column, with that text.
    pub texts: Vec<(String, String)>,
}

/// Reads a CSV file whose first row is `keys` and then the locales.
pub fn read_csv(file: &[u8]) -> Result<Vec<Column>> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(file);
    ensure!(!has_errors, corrupt, "it is not UTF-8 text");
    let rows = split_rows(&text);
    let Some((header, rows)) = rows.split_first() else { return Ok(Vec::new()) };
    let mut columns = Vec::new();
    for (index, title) in header.iter().map(|title| title.trim()).enumerate().skip(1) {
        let filled = rows.iter().filter(|row| {
            !row[0].is_empty() && row.get(index).is_some_and(|cell| !cell.is_empty())
        });
        let texts: Vec<_> = filled.map(|row| (row[0].clone(), unescaped(&row[index]))).collect();
        // The editor takes a column whose title starts with `_` for comments.
        if title.is_empty() || title.starts_with('_') || texts.is_empty() {
            continue;
        }
        let is_locale =
            title.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-@".contains(&byte));
        ensure!(
            is_locale,
            unsupported,
            "its column {title:?} is no locale; export such a mod from the editor as a pack"
        );
        columns.push(Column { locale: title.replace('-', "_"), texts });
    }
    Ok(columns)
}

/// The editor can be set to commas, semicolons or tabs. The first of them in the file is the one in use.
fn split_rows(text: &str) -> Vec<Vec<String>> {
    let delimiter = text.bytes().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
    let mut rest = text.as_bytes();
    let mut cell = vec![0; text.len() + 1];
    let mut cell_length = 0;
    let mut row = Vec::new();
    let mut rows = Vec::new();
    loop {
        let (result, read, written) = reader.read_field(rest, &mut cell[cell_length..]);
        rest = &rest[read..];
        cell_length += written;
        match result {
            ReadFieldResult::InputEmpty => {}
            ReadFieldResult::Field { record_end } => {
                row.push(String::from_utf8_lossy(&cell[..cell_length]).replace("\r\n", "\n"));
                cell_length = 0;
                if record_end {
                    rows.push(std::mem::take(&mut row));
                }
            }
            ReadFieldResult::OutputFull | ReadFieldResult::End => return rows,
        }
    }
}

/// Replaces the escapes that the editor replaces, in the editor's order.
fn unescaped(cell: &str) -> String {
    let mut text = cell.to_owned();
    for (letter, meaning) in "abfnrtv'\"\\".chars().zip("\x07\x08\x0c\n\r\t\x0b'\"\\".chars()) {
        text = text.replace(&format!("\\{letter}"), &meaning.to_string());
    }
    text
}

/// Makes the translation that has a column's texts, and the texts of `original` for all other keys.
pub fn import(column: &Column, original: Option<Resource>, major_version: u32) -> Result<Vec<u8>> {
    let mut resource = original.unwrap_or_else(|| {
        let mut translation = Object::new("Translation");
        translation.set("locale", Value::String(column.locale.clone()));
        Resource::new(major_version, vec![translation])
    });
    let translation = resource.main_mut();
    match &translation.class[..] {
        "Translation" => append_messages(translation, &column.texts, major_version),
        "OptimizedTranslation" | "PHashTranslation" => {
            let mut table = HashTable::read(translation)?;
            for (key, text) in &column.texts {
                table.insert(key, text);
            }
            table.write(translation);
        }
        class => {
            return Err(Error::unsupported(format!(
                "the game's translation is a {}",
                class.escape_debug()
            )));
        }
    }
    resource.to_bytes()
}

/// The engine reads a plain translation's messages in order, so a later one replaces an earlier one.
fn append_messages(translation: &mut Object, texts: &[(String, String)], major_version: u32) {
    let as_strings = texts.iter().flat_map(|(key, text)| [key.clone(), text.clone()]);
    let as_pairs =
        texts.iter().map(|(key, text)| (Value::String(key.clone()), Value::String(text.clone())));
    let messages = match translation.get("messages").cloned() {
        Some(Value::Strings(old)) => Value::Strings(old.into_iter().chain(as_strings).collect()),
        Some(Value::Dictionary(old)) => {
            Value::Dictionary(old.into_iter().chain(as_pairs).collect())
        }
        _ if major_version < 4 => Value::Strings(as_strings.collect()),
        _ => Value::Dictionary(as_pairs.collect()),
    };
    translation.set("messages", messages);
}

/// The table of an optimised translation. `docs/formats.md` has its layout.
struct HashTable {
    /// There is at least one bucket.
    buckets: Vec<Bucket>,
    strings: Vec<u8>,
}

#[derive(Clone, Default)]
struct Bucket {
    seed: u32,
    entries: Vec<[u32; ENTRY_FIELDS]>,
}

impl HashTable {
    fn read(translation: &Object) -> Result<Self> {
        if translation.get("strings").is_none() {
            return Ok(Self { buckets: vec![Bucket::default()], strings: Vec::new() });
        }
        let numbers: Vec<_> =
            translation.ints("bucket_table")?.iter().map(|&number| number as u32).collect();
        // Slots could share a large bucket, so the entries are counted against what the file can hold.
        let mut numbers_left = numbers.len();
        let mut read_bucket = |slot: i64| {
            if slot == EMPTY_SLOT {
                return Some(Bucket::default());
            }
            let [count, seed, rest @ ..] = numbers.get(usize::try_from(slot).ok()?..)? else {
                return None;
            };
            let entries = rest.as_chunks().0.get(..*count as usize)?;
            numbers_left = numbers_left.checked_sub(entries.len())?;
            Some(Bucket { seed: *seed, entries: entries.into() })
        };
        let buckets: Option<Vec<_>> =
            translation.ints("hash_table")?.iter().map(|&slot| read_bucket(slot)).collect();
        let buckets = buckets
            .filter(|buckets| !buckets.is_empty())
            .ok_or_else(|| translation.lacks("hash_table"))?;
        Ok(Self { buckets, strings: translation.bytes("strings")?.into() })
    }

    fn insert(&mut self, key: &str, text: &str) {
        let offset = self.strings.len() as u32;
        self.strings.extend(text.bytes().chain([0]));
        let size = self.strings.len() as u32 - offset;
        // Some builds of the engine take a key's bytes as signed, so a key beyond ASCII has two hashes.
        let widenings: [fn(u8) -> u32; 2] = [u32::from, |byte| byte as i8 as u32];
        for widen in widenings {
            let hash = |seed: u32| {
                let start = if seed == 0 { HASH_FACTOR } else { seed };
                key.bytes().fold(start, |hash, byte| hash.wrapping_mul(HASH_FACTOR) ^ widen(byte))
            };
            let slot = hash(0) as usize % self.buckets.len();
            let bucket = &mut self.buckets[slot];
            let key_hash = hash(bucket.seed);
            bucket.entries.retain(|entry| entry[0] != key_hash);
            bucket.entries.push([key_hash, offset, size, size]);
        }
    }

    fn write(self, translation: &mut Object) {
        let mut slots = Vec::new();
        let mut numbers = Vec::new();
        for Bucket { seed, entries } in self.buckets {
            if entries.is_empty() {
                slots.push(EMPTY_SLOT);
            } else {
                slots.push(numbers.len() as i64);
                numbers.extend([entries.len() as u32, seed]);
                numbers.extend(entries.as_flattened());
            }
        }
        translation.set("hash_table", Value::Ints(INT32_ARRAY, slots));
        translation.set(
            "bucket_table",
            Value::Ints(
                INT32_ARRAY,
                numbers.into_iter().map(|number| (number as i32).into()).collect(),
            ),
        );
        translation.set("strings", Value::Bytes(self.strings));
    }
}
