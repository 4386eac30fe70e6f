//! Asks `Content.pak` for the exact key, and then the loose files, which may be scrambled. An asset
//! exists only if the registry listed it at the start.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io;

use crate::{Game, number, read_at};

pub struct Polyphase {
    pak: Option<File>,
    /// The position and the stored size of each entry.
    packed: HashMap<Vec<u8>, (usize, usize)>,
    assets: HashSet<String>,
}

fn mix(value: u32, first: u32, second: u32) -> u32 {
    let mut state = value ^ first;
    state = (state ^ state >> 16).wrapping_mul(0x85EB_CA6B);
    state = (state ^ state >> 13).wrapping_mul(0xC2B2_AE35);
    state = state ^ state >> 16 ^ second;
    state = (state ^ state >> 15).wrapping_mul(0x2545_F491);
    state ^ state >> 13
}

fn unscramble(stored: &[u8]) -> Vec<u8> {
    if !stored.starts_with(b"PLYOBF") {
        return stored.to_vec();
    }
    let salt = number(stored, 12, 4) as u32;
    let keys = (mix(0x9E37_79B9, 0x5F3A_9C21, salt), mix(0x85EB_CA77, 0xB7E1_5163, salt));
    let mut plain = stored[24..].to_vec();
    let length = plain.len();
    plain.resize(length.next_multiple_of(4), 0);
    for (number, word) in plain.as_chunks_mut().0.iter_mut().enumerate() {
        *word = (u32::from_le_bytes(*word) ^ mix(number as u32, keys.0, keys.1)).to_le_bytes();
    }
    plain.truncate(length);
    plain
}

impl Polyphase {
    pub fn start() -> io::Result<Self> {
        let pak = File::open("Content.pak").or_else(|_| File::open("Game/Content.pak")).ok();
        let mut game = Self { pak, packed: HashMap::new(), assets: HashSet::new() };
        if let Some(pak) = &game.pak {
            let header = read_at(pak, 0, 32)?;
            let index = unscramble(&read_at(pak, number(&header, 16, 4), number(&header, 20, 4))?);
            let (records, keys) = index.split_at(24 * number(&header, 12, 4));
            for record in records.chunks(24) {
                let key = &keys[number(record, 16, 4)..][..number(record, 20, 4)];
                game.packed.insert(key.into(), (number(record, 8, 4), number(record, 12, 4)));
            }
        }
        let registry = String::from_utf8_lossy(&game.load("Game/AssetRegistry.txt")?).into_owned();
        let lines = registry.lines().take_while(|line| !line.is_empty());
        game.assets = lines.filter_map(|line| Some(line.split(',').nth(1)?.into())).collect();
        Ok(game)
    }
}

impl Game for Polyphase {
    fn load(&self, path: &str) -> io::Result<Vec<u8>> {
        let key = path.replace('\\', "/");
        if key.ends_with(".oct") && !self.assets.contains(&key) {
            return Err(io::ErrorKind::NotFound.into());
        }
        let stored = match (&self.pak, self.packed.get(key.as_bytes())) {
            (Some(pak), Some(&(position, size))) => read_at(pak, position, size)?,
            _ => fs::read(path)?,
        };
        Ok(unscramble(&stored))
    }

    fn save(&self, text: &str) -> io::Result<()> {
        fs::create_dir_all("Game/Saves")?;
        fs::write("Game/Saves/slot.tmp", text)?;
        fs::rename("Game/Saves/slot.tmp", "Game/Saves/slot.sav")
    }
}
