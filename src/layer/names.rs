//! Where candidates for a volume's names come from: lists, name files and asset source folders.

use std::path::Path;
use std::sync::Arc;

use super::{Context, File, LooseLayer, NameSource};
use crate::disk::source::ReadAt;
use crate::disk::text::{read_file, read_text};
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Error, Result};
use crate::path;
use crate::volume::{Naming, Volume, artifact, namesym, nwb, shaders};

/// The names of `volume` that the user's sources and the given name files know.
pub fn gather<'a>(
    context: &Context,
    volume: &Volume,
    namesyms: impl Iterator<Item = &'a Path>,
) -> Result<Naming> {
    let shaders = shaders::read(volume).unwrap_or_else(|error| {
        context.warn(error.hint("its shaders stay unnamed"));
        Vec::new()
    });
    let mut naming = Naming::new(volume, shaders);
    // These are read once for each version, so they need no watching.
    let disk = Disk { cover: context.disk.cover.clone(), observer: None };
    let context_for_names = Arc::new(Context { disk, raw: true, ..Context::default() });

    for NameSource { path, piped } in &context.names {
        let (outcome, matches) = naming.learn(volume, |offer| match piped {
            Some(bytes) => offer_lines(context, path, bytes, offer),
            None => offer_path(&context_for_names, path, offer),
        });
        outcome?;
        // This is no fault for `--strict`: the names may be those of another volume in the stack.
        if matches == 0 {
            log::info!(
                "{}: none of its names is in {}; give that volume's paths, one a line, or its \
                 asset source folder",
                path::escaped(path),
                path::escaped(volume.data().path())
            );
        }
    }
    for path in namesyms {
        let (outcome, _) =
            naming.learn(volume, |offer| offer_path(&context_for_names, path, offer));
        if let Err(error) = outcome {
            context.warn(error);
        }
    }
    context.warnings.lock().append(&mut context_for_names.warnings.lock());
    naming.shrink();
    Ok(naming)
}

fn offer_path(context: &Arc<Context>, path: &Path, offer: &mut dyn FnMut(&[u8])) -> Result<()> {
    let (real, metadata) = context.disk.resolve(path, &mut VisitedPaths::new()).at(path)?;
    if !metadata.is_dir() {
        return offer_lines(context, path, &read_file(&context.disk, path)?, offer);
    }
    let mut files = Vec::new();
    let mut folder = LooseLayer::new(path);
    folder.load(context)?;
    folder.root().visit(b"", &mut |relative, file: &File| {
        files.extend(file.loose().map(|file| (relative.to_vec(), file.real.clone())));
    });
    for (relative, file) in files {
        offer(&relative);
        if path::has_extension(&relative, "nwb") {
            let text = read_text(&context.disk, &file)?;
            nwb::candidates(
                &path::join(path::bytes(&real), &relative),
                text.as_bytes(),
                &mut *offer,
            );
        } else if path::has_extension(&relative, "namesym") {
            offer_lines(context, &file, &read_file(&context.disk, &file)?, offer)?;
        } else if path::has_extension(&relative, "nwba") {
            let artifact = artifact::read(&context.disk.open(&file, &mut VisitedPaths::new())?)?;
            artifact.entries.iter().filter_map(|entry| entry.path.as_deref()).for_each(&mut *offer);
        }
    }
    Ok(())
}

/// Offers the names in a `.namesym` or a list of paths.
fn offer_lines(
    context: &Context,
    file: &Path,
    bytes: &[u8],
    offer: &mut dyn FnMut(&[u8]),
) -> Result<()> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if memchr::memchr(0, text.as_bytes()).is_some() {
        let cause = "not a list of names: it is binary, or UTF-16 with no byte order mark";
        return Err(Error::unsupported(cause).hint("save it as UTF-8").at(file));
    }
    if malformed {
        let cause = format!("not all {}, so some names cannot match", encoding.name());
        context.warn(Error::corrupt(cause).hint("save it as UTF-8").at(file));
    }
    let mut start = 0;
    for end in memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
        let line = &text[start..end];
        start = end + 1;
        if let Some(name) = namesym::name(line.as_bytes()) {
            offer(&name);
            if name.trim_ascii().len() < name.len() {
                offer(name.trim_ascii());
            }
            continue;
        }
        // The line may be a name as it stands, or one with stray spaces, quotes or `./` around it.
        offer(line.as_bytes());
        let tidy = path::tidy(line.trim().trim_matches('"').as_bytes());
        if tidy != line.as_bytes() {
            offer(&tidy);
        }
    }
    Ok(())
}
