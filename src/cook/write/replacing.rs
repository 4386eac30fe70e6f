//! Keeps a game's archive from being replaced by a small part of itself, such as one mod.

use std::path::Path;

use foldhash::HashSet;

use crate::cook::request::{Job, Target};
use crate::cook::select::Item;
use crate::disk::{self, Disk};
use crate::engine;
use crate::error::{Error, ErrorKind, Result};
use crate::layer::{Kind, Layer, Purpose, Spec, formats};
use crate::path::{self, Case, escaped};
use crate::tree::Options;
use crate::volume::hashed;

const ALLOW_REMOVALS: &str = "to replace the archive all the same, give --allow-removals";

/// Fails if the output is a game's archive, and over half of its entries are not among `items`, or
/// its entries cannot be listed.
pub fn refuse_to_replace_game(job: &Job, items: &[Item]) -> Result<()> {
    let request = job.request;
    let is_plain_zip =
        request.target == Target::Zip && path::has_extension(path::bytes(job.output), "zip");
    if request.force || request.allows_removals || request.base.is_some() || is_plain_zip {
        return Ok(());
    }
    let mut reading = request.source.reading.clone();
    reading.volume = (request.target == Target::Volume).then(|| request.volume_name());
    let layers = vec![Spec::new(Kind::Source, job.output.into())];
    let is_there = match request.target {
        Target::Volume => super::volumes::own_files(job.output, &request.volume_name())
            .is_ok_and(|files| files.len() > 1),
        _ => job.output.is_file(),
    };
    let options = Options { purpose: Purpose::Combine, layers, reading, ..Options::default() };
    if !is_there {
        return Ok(());
    }
    let old = match engine::open(&options, Disk::default()) {
        Ok(old) => old,
        // An encrypted archive, or one of a newer version, still serves its game.
        Err(error) if error.kind() != ErrorKind::Corrupt && has_known_format(job.output) => {
            return Err(error.hint("so arcfs cannot tell what would be lost").hint(ALLOW_REMOVALS));
        }
        // A damaged archive, or a file that is no archive, is of no use to a game.
        Err(_) => return Ok(()),
    };
    let Some(archive) = old.stack.sole_archive() else { return Ok(()) };
    let mut sources = job.stack.layers().iter().filter_map(Layer::archive);
    let is_bake =
        sources.any(|source| source.stamps().real_paths().eq(archive.stamps().real_paths()));
    if is_bake {
        return Ok(());
    }

    let key = |path: &[u8]| match request.target {
        Target::Volume => hashed::identify(path).hash.digits().to_vec(),
        _ => Case::Insensitive.key(&path::normalise(path::without_self(path))).into_owned(),
    };
    let kept: HashSet<_> = items.iter().map(|item| key(&item.path)).collect();
    let entries = old.stack.root().files(b"");
    let lost = entries.iter().filter(|(path, _)| !kept.contains(&key(path))).count();
    if 2 * lost <= entries.len() {
        return Ok(());
    }
    Err(Error::refused(format!(
        "the new archive would lack {lost} of this one's {} entries",
        entries.len()
    ))
    .hint(how_to_bake(job))
    .hint(ALLOW_REMOVALS))
}

fn has_known_format(file: &Path) -> bool {
    disk::open(file).is_ok_and(|opened| matches!(formats::recognise(&opened), Ok(Some(_))))
}

/// Tells the user the command that adds the source to the output.
pub fn how_to_bake(job: &Job) -> String {
    let quoted = |path| format!("'{}'", escaped(path).to_string().replace('\'', r"'\''"));
    let output = quoted(&job.request.output);
    let format = match job.request.target {
        Target::Volume => " --format volume".into(),
        target if Target::of_output(job.output).is_ok_and(|named| named == target) => String::new(),
        target => format!(" --format {}", target.single_file().map_or("", |format| format.name)),
    };
    let mut choice = if job.request.choice.all { " --all".to_string() } else { String::new() };
    for pattern in &job.request.choice.include {
        choice += &format!(" --include {}", quoted(Path::new(pattern)));
    }
    let source = quoted(job.stack.layers()[0].path());
    format!(
        "to bake a mod in, run `arcfs pack {output} {output} --overlay {source}{format}{choice}`"
    )
}
