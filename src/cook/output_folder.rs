//! Gets the folder of an output ready for writing.

use std::path::Path;

use super::request::{Request, Target};
use super::stage;
use crate::disk::output::MadeFolders;
use crate::error::{At, Result};

/// Makes and locks the output's folder, until the result is dropped, and clears up after a killed run.
pub fn prepare(request: &Request, folder: &Path, output: &Path) -> Result<impl Sized + use<>> {
    let made = MadeFolders::make(folder).at(&request.output)?;
    let lock = stage::lock(folder)?;
    // This comes before the sources are opened, since the output may be one of them.
    if request.target == Target::Volume {
        stage::recover(folder, &request.volume_name())?;
    }
    stage::clear_stage(folder, &request.label(output))?;
    Ok((lock, made))
}
