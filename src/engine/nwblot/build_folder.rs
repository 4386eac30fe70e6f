//! Recognises an NWBLot build folder, by the rules of the engine's gatherer.

use std::path::{Path, PathBuf};

use crate::disk::text::read_text;
use crate::disk::{Disk, VisitedPaths};
use crate::error::{At, Result};
use crate::layer::{Item, Layer};
use crate::path::{self, escaped};
use crate::volume::artifact;

/// The real paths of the layer's artifacts, if it is a build folder. An `output` within it is no
/// part of it.
pub fn artifacts(
    disk: &Disk,
    layer: &Layer,
    output: Option<&Path>,
) -> Result<Option<Vec<PathBuf>>> {
    let Some(root) = layer.loose().map(|layer| layer.root()) else { return Ok(None) };
    if root
        .find(artifact::LIST_NAME.as_bytes())
        .is_some_and(|entry| matches!(entry.item, Item::File(_)))
    {
        let list = root.real.join(artifact::LIST_NAME);
        let lines = artifact::parse_list(&read_text(disk, &list)?).at(&list)?;
        let resolve = |line: &String| {
            let path = root.real.join(line);
            Ok(disk.resolve(&path, &mut VisitedPaths::new()).at(&path)?.0)
        };
        let paths = lines.iter().map(resolve).collect::<Result<_>>();
        return paths.map(Some).map_err(|error| error.hint(format!("{} lists it", escaped(&list))));
    }
    let output = output.filter(|output| !root.real.starts_with(output));
    let mut paths = Vec::new();
    let mut has_others = false;
    root.visit(b"", &mut |path, file| {
        if let Some(file) =
            file.loose().filter(|file| output.is_none_or(|output| !file.real.starts_with(output)))
        {
            has_others |= !path::has_extension(path, "nwba");
            paths.push(file.real.clone());
        }
    });
    Ok((!has_others && !paths.is_empty()).then_some(paths))
}
