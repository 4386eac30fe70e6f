//! Splits an Ogg Vorbis file into its packets, and puts packets into a file again.

use std::io::Cursor;

use ogg::{PacketReader, PacketWriteEndInfo, PacketWriter};

use crate::error::{Error, Result, ensure};

const VORBIS_MAGIC: &[u8] = b"\x01vorbis";
/// Where the first packet of a Vorbis stream has the sampling rate.
const RATE_OFFSET: usize = 12;
/// A stream starts with three packets of headers.
const HEADER_PACKETS: usize = 3;

/// The packets that end in one page of a file.
#[derive(Default)]
pub struct Page {
    pub packets: Vec<Vec<u8>>,
    /// How many samples have been played at the end of this page.
    pub granule_position: i64,
}

/// The pages and the sampling rate of a file's first stream.
pub fn split(file: &[u8]) -> Result<(Vec<Page>, u32)> {
    let mut reader = PacketReader::new(Cursor::new(file));
    let mut pages = Vec::new();
    let mut page = Page::default();
    let mut serial = None;
    loop {
        let packet = reader
            .read_packet()
            .map_err(|error| Error::corrupt(format!("not a valid Ogg file ({error})")))?;
        let Some(packet) = packet else { break };
        if *serial.get_or_insert(packet.stream_serial()) != packet.stream_serial() {
            continue;
        }
        let (ends_page, ends_stream) = (packet.last_in_page(), packet.last_in_stream());
        page.granule_position = packet.absgp_page() as i64;
        page.packets.push(packet.data);
        if ends_page {
            pages.push(std::mem::take(&mut page));
        }
        if ends_stream {
            break;
        }
    }
    let first = pages.first().map_or(&[][..], |page| &page.packets[0]);
    let rate = first
        .get(RATE_OFFSET..)
        .and_then(<[u8]>::first_chunk)
        .filter(|_| first.starts_with(VORBIS_MAGIC));
    let rate = rate.ok_or_else(|| {
        Error::unsupported("an Ogg file that holds no Vorbis sound").hint("save it as Ogg Vorbis")
    })?;
    let rate = u32::from_le_bytes(*rate);
    let packet_count: usize = pages.iter().map(|page| page.packets.len()).sum();
    ensure!(packet_count > HEADER_PACKETS, corrupt, "an Ogg file that is cut off");
    Ok((pages, rate))
}

/// The file that holds these pages.
pub fn join(pages: Vec<Page>) -> Result<Vec<u8>> {
    const SERIAL: u32 = 1;
    let mut writer = PacketWriter::new(Vec::new());
    let page_count = pages.len();
    for (page_index, page) in pages.into_iter().enumerate() {
        let packet_count = page.packets.len();
        for (index, packet) in page.packets.into_iter().enumerate() {
            let end = if index + 1 < packet_count {
                PacketWriteEndInfo::NormalPacket
            } else if page_index + 1 < page_count {
                PacketWriteEndInfo::EndPage
            } else {
                PacketWriteEndInfo::EndStream
            };
            writer.write_packet(packet, SERIAL, end, page.granule_position as u64)?;
        }
    }
    Ok(writer.into_inner())
}
