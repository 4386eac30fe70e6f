//! The names of a zip's entries, which may be in any encoding.

use encoding_rs::Encoding as WebEncoding;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;
use rawzip::ZipFileHeaderRecord;

/// The extra field that has a version, the CRC of the plain name, and the name in UTF-8.
const UNICODE_PATH: u16 = 0x7075;

/// The encoding of names that are not UTF-8.
pub enum Encoding {
    Web(&'static WebEncoding),
    Dos(&'static TableType),
}

impl Encoding {
    /// Takes the labels of the web, and Windows' code pages as `cpNNN`.
    pub fn for_label(label: &str) -> Option<Self> {
        let label = label.to_ascii_lowercase();
        let page = label.trim_start_matches("cp").trim_start_matches("ibm").parse::<u16>().ok();
        let label = match page {
            Some(932) => "shift_jis",
            Some(936) => "gbk",
            Some(949) => "euc-kr",
            Some(950) => "big5",
            _ => &label,
        };
        let dos = page.and_then(|page| DECODING_TABLE_CP_MAP.get(&page)).map(Self::Dos);
        dos.or_else(|| WebEncoding::for_label_no_replacement(label.as_bytes()).map(Self::Web))
    }

    pub(super) fn name_of(&self, record: &ZipFileHeaderRecord) -> String {
        let stored = record.file_path().as_bytes();
        // A program that renames an entry may leave the field behind, which the CRC then shows.
        let unicode = record.extra_fields().find_map(|(id, field)| {
            let (crc, name) = field.strip_prefix(&[1])?.split_first_chunk()?;
            let is_it =
                id.as_u16() == UNICODE_PATH && u32::from_le_bytes(*crc) == crc32fast::hash(stored);
            str::from_utf8(name).ok().filter(|name| is_it && !name.is_empty())
        });
        match (unicode.or(str::from_utf8(stored).ok()), self) {
            (Some(name), _) => name.into(),
            (None, Self::Web(encoding)) => encoding.decode_without_bom_handling(stored).0.into(),
            (None, Self::Dos(table)) => table.decode_string_lossy(stored),
        }
    }
}
