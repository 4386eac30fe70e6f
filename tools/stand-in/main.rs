//! A stand-in for a game of each engine. It finds and reads its assets by that engine's rules, and
//! shares no code with arcfs.
//!
//! Start it in the game's folder with `cecal`, `polyphase` or `nwblot`. It answers each line of
//! standard input with one line: `load PATH` with the asset's text, `save TEXT` with `saved`, and
//! `time FILE` with the milliseconds that it takes to load the paths in FILE, and the bytes loaded.

mod cecal;
mod nwblot;
mod polyphase;

use std::fs::{self, File};
use std::io;
use std::time::Instant;

trait Game {
    fn load(&self, path: &str) -> io::Result<Vec<u8>>;
    fn save(&self, text: &str) -> io::Result<()>;
}

/// The little-endian number of `size` bytes at `at`.
fn number(bytes: &[u8], at: usize, size: usize) -> usize {
    bytes[at..at + size].iter().rev().fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

fn read_at(file: &File, position: usize, size: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; size];
    positioned_io::ReadAt::read_exact_at(file, position as u64, &mut bytes)?;
    Ok(bytes)
}

fn time_loading(game: &dyn Game, list: &str) -> io::Result<Vec<u8>> {
    let paths = fs::read_to_string(list)?;
    let started = Instant::now();
    let mut size = 0;
    for path in paths.lines() {
        size += game.load(path)?.len();
    }
    Ok(format!("{} {size}", started.elapsed().as_secs_f64() * 1000.0).into())
}

fn main() -> io::Result<()> {
    let game: Box<dyn Game> = match std::env::args().nth(1).as_deref() {
        Some("cecal") => Box::new(cecal::Cecal::start()?),
        Some("polyphase") => Box::new(polyphase::Polyphase::start()?),
        Some("nwblot") => Box::new(nwblot::NwbLot::start()?),
        _ => return Err(io::Error::other("name an engine: cecal, polyphase or nwblot")),
    };
    for line in io::stdin().lines() {
        let answer = match line?.split_once(' ') {
            Some(("load", path)) => game.load(path),
            Some(("time", list)) => time_loading(&*game, list),
            Some(("save", text)) => game.save(text).map(|()| "saved".into()),
            _ => Err(io::ErrorKind::InvalidInput.into()),
        };
        match answer {
            Ok(bytes) => println!("{}", String::from_utf8_lossy(&bytes).trim_end().escape_debug()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => println!("missing"),
            Err(error) => println!("{error}"),
        }
    }
    Ok(())
}
