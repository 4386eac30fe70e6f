//! A game loop that reloads its assets when they change on disk.
//!
//! ```text
//! cargo run --example hot_reload -- GAME MODS [FRAMES]
//! ```
//!
//! GAME is an archive or a folder, and MODS a folder of mods. The game keeps every JSON file in memory, and
//! says when it loads or drops one. Edit a mod while it runs.

use std::collections::BTreeMap;
use std::error::Error;
use std::time::Duration;

use arcfs::Assets;

const FRAME: Duration = Duration::from_millis(16);
const FRAMES_BETWEEN_REFRESHES: u64 = 15;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [game, mods, rest @ ..] = &arguments[..] else {
        return Err("usage: hot_reload GAME MODS [FRAMES]".into());
    };
    let frames = rest.first().map_or(Ok(u64::MAX), |count| count.parse())?;

    let assets = Assets::builder().layer(game).mods(mods).build()?;
    let mut loaded = BTreeMap::new();
    load(&assets, assets.list(""), &mut loaded)?;
    for frame in 0..frames {
        if frame % FRAMES_BETWEEN_REFRESHES == 0 {
            // A refresh or a read can fail while a file is half written. The game goes on with what it has.
            let outcome = assets.refresh().and_then(|changed| load(&assets, changed, &mut loaded));
            if let Err(error) = outcome {
                eprintln!("not reloaded: {error}");
            }
        }
        // A real game would update and draw here.
        std::thread::sleep(FRAME);
    }
    Ok(())
}

fn load(
    assets: &Assets,
    paths: Vec<String>,
    loaded: &mut BTreeMap<String, String>,
) -> arcfs::Result<()> {
    for path in paths.into_iter().filter(|path| path.ends_with(".json")) {
        match assets.read_to_string(&path)?.zip(assets.metadata(&path)?) {
            Some((text, metadata)) => {
                println!(
                    "loaded {path}: {} bytes from {}",
                    metadata.size,
                    metadata.layer.display()
                );
                loaded.insert(path, text);
            }
            None => {
                println!("dropped {path}");
                loaded.remove(&path);
            }
        }
    }
    Ok(())
}
