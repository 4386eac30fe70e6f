//! Asks the first archive that it finds, in any letter case, and then the loose files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;

use crate::{Game, number, read_at};

/// The open archive, and the position and size of each entry.
pub struct Cecal(Option<File>, HashMap<String, (usize, usize)>);

fn key(path: &str) -> String {
    path.replace('\\', "/").to_uppercase()
}

impl Cecal {
    pub fn start() -> io::Result<Self> {
        let mut entries = HashMap::new();
        let names = ["stand-in.cecal", "game.cecal", "assets.cecal"];
        let archive = names.iter().find_map(|name| File::open(name).ok());
        if let Some(file) = &archive {
            let header = read_at(file, 0, 26)?;
            let position = number(&header, 10, 8);
            let toc = read_at(file, position, file.metadata()?.len() as usize - position)?;
            let mut at = 0;
            for _ in 0..number(&header, 18, 4) {
                let extent = (number(&toc, at + 4, 8), number(&toc, at + 12, 8));
                let path = &toc[at + 38..][..number(&toc, at + 36, 2)];
                entries.insert(key(&String::from_utf8_lossy(path)), extent);
                at += 38 + path.len();
            }
        }
        Ok(Self(archive, entries))
    }
}

impl Game for Cecal {
    fn load(&self, path: &str) -> io::Result<Vec<u8>> {
        match (&self.0, self.1.get(&key(path)).filter(|_| path != "settings.json")) {
            (Some(archive), Some(&(position, size))) => read_at(archive, position, size),
            _ => fs::read(path),
        }
    }

    fn save(&self, text: &str) -> io::Result<()> {
        fs::write("settings.json", text)
    }
}
