//! Conversions that need all of a file at once.

use crate::error::{Result, ensure};
use crate::format::{Payload, decoded};
use crate::layer::File;

const LARGEST: u64 = 512 << 20;

/// Reads all of a file that is to be converted.
pub fn read_whole(file: &File) -> Result<Vec<u8>> {
    let payload = file.open()?;
    ensure!(payload.size() <= LARGEST, unsupported, "it is over the limit of 512 MiB");
    payload.read()
}

/// Converts a file now, to learn that it can be converted and how large the result is. The result is
/// not kept, since a game has too many assets for that. It is made again whenever it is read.
pub fn converted(
    input: &File,
    convert: impl Fn(&[u8]) -> Result<Vec<u8>> + Send + Sync + 'static,
) -> Result<Payload> {
    let size = convert(&read_whole(input)?)?.len() as u64;
    Ok(decoded::on_demand(input.self_checking()?, size, move |input| convert(&input.read()?)))
}
