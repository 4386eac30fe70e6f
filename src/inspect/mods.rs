//! What each mod does to a game, in counts, and with no file read.

use foldhash::HashMap;

use crate::layer::{File, Layer, LayerId, build_folder};
use crate::pak::media::asset_of;
use crate::path::{self, escaped};
use crate::tree::Stack;
use crate::volume::hashed;

#[derive(Default)]
struct Effect {
    replaces: usize,
    adds: usize,
    /// They are in the game's folder, but not in its volume, which is all that it reads.
    unread: usize,
}

/// One line for each mod.
pub fn describe(stack: &Stack) -> Vec<String> {
    let roles = stack.roles();
    let game = stack.tree_of(|layer| roles.is_the_games(layer));
    let (mut effects, mut hidden) = (HashMap::<LayerId, Effect>::default(), 0);
    let reads_a_volume = stack.naming(stack.base()).is_some();
    let mods = || stack.layers().iter().filter(|layer| !roles.is_the_games(layer.id()));
    game.changes(&stack.tree_of(|_| true), b"", &mut |path| {
        let target = asset_of(path).unwrap_or(path::without_self(path));
        let before = game.descend(path::parts(target)).is_some_and(|it| it.1.own_file().is_some());
        match stack.find_file(path) {
            Some(_) if stack.unused().iter().any(|it| it.path == path) => {}
            Some(file) if before => effects.entry(file.layer()).or_default().replaces += 1,
            Some(file) if reads_a_volume && !is_in_a_volume(stack, path, &file) => {
                effects.entry(file.layer()).or_default().unread += 1
            }
            Some(file) => effects.entry(file.layer()).or_default().adds += 1,
            None => hidden += usize::from(before),
        }
    });
    let line = |layer: &Layer| {
        let Effect { replaces, adds, unread } = effects.remove(&layer.id()).unwrap_or_default();
        let loses = count_files(stack, layer).saturating_sub(replaces + adds + unread);
        let rest = [("loses", loses), ("outside the volume", unread)].map(|(label, count)| {
            if count == 0 { String::new() } else { format!(", {label} {count}") }
        });
        let effect = match build_folder::artifacts(&stack.context().disk, layer, None) {
            Ok(Some(artifacts)) => format!("a build folder of {} artifacts", artifacts.len()),
            _ => format!("replaces {replaces}, adds {adds}{}", rest.concat()),
        };
        format!("{}: {effect}", escaped(layer.path()))
    };
    let hidden = (hidden != 0).then(|| format!("whiteouts hide {hidden} of the game's files"));
    let is_worth_a_line =
        |layer: &&Layer| roles.write_folder != Some(layer.id()) || count_files(stack, layer) != 0;
    mods().filter(is_worth_a_line).map(line).chain(hidden).collect()
}

fn is_in_a_volume(stack: &Stack, path: &[u8], file: &File) -> bool {
    let top = path::parts(path).next().unwrap_or_default();
    hashed::TOP_FOLDERS.iter().any(|it| it.eq_ignore_ascii_case(top))
        || stack.layer(file.layer()).and_then(|it| stack.naming(it)).is_some()
        || path == crate::volume::shaders::INDEX_PATH
}

/// A file that is named like an engine's archive, for a game in which none was found.
pub fn stray_archive(stack: &Stack) -> Option<Vec<u8>> {
    let mut found = None;
    stack.root().walk(b"", &mut |path, _| {
        let name = path::split(path).1;
        let is_one =
            path::has_extension(name, "cecal") || crate::volume::segments::stem(name).is_some();
        if found.is_none() && (is_one || name == crate::pak::rules::FILE_NAME.as_bytes()) {
            found = Some(path.to_vec());
        }
    });
    found
}

fn count_files(stack: &Stack, layer: &Layer) -> usize {
    let mut count = stack.archive_tree(layer).map_or(0, |tree| tree.totals.files as usize);
    if let Some(layer) = layer.loose() {
        layer.root().visit(b"", &mut |path, _| {
            count += usize::from(!path::split(path).1.starts_with(path::WHITEOUT))
        });
    }
    count
}
