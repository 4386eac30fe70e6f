//! Asks the first archive that it finds, in any letter case, and then the loose files.

use std::collections::HashMap;
use std::{fs, io};

use crate::{Game, number};

pub struct Cecal(HashMap<String, Vec<u8>>);

fn key(path: &str) -> String {
    path.replace('\\', "/").to_uppercase()
}

impl Cecal {
    pub fn start() -> Self {
        let mut entries = HashMap::new();
        let names = ["stand-in.cecal", "game.cecal", "assets.cecal"];
        if let Some(bytes) = names.iter().find_map(|name| fs::read(name).ok()) {
            let mut at = number(&bytes, 10, 8);
            for _ in 0..number(&bytes, 18, 4) {
                let content = &bytes[number(&bytes, at + 4, 8)..][..number(&bytes, at + 12, 8)];
                let path = &bytes[at + 38..][..number(&bytes, at + 36, 2)];
                entries.insert(key(&String::from_utf8_lossy(path)), content.to_vec());
                at += 38 + path.len();
            }
        }
        Self(entries)
    }
}

impl Game for Cecal {
    fn load(&self, path: &str) -> io::Result<Vec<u8>> {
        let packed = self.0.get(&key(path)).filter(|_| path != "settings.json");
        packed.cloned().map_or_else(|| fs::read(path), Ok)
    }

    fn save(&self, text: &str) -> io::Result<()> {
        fs::write("settings.json", text)
    }
}
