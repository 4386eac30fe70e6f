//! The names of an archive's entries, which may be in any encoding.

use encoding_rs::Encoding as WebEncoding;
use oem_cp::code_table::DECODING_TABLE_CP_MAP;
use oem_cp::code_table_type::TableType;

use super::traits::OpenOptions;
use crate::error::{Error, Result};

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

    fn decode(&self, stored: &[u8]) -> Vec<u8> {
        match self {
            Self::Web(encoding) => encoding.decode_without_bom_handling(stored).0.as_bytes().into(),
            Self::Dos(table) => table.decode_string_lossy(stored).into(),
        }
    }
}

/// Decodes the names of one archive.
pub struct Names {
    encoding: Encoding,
    /// The user has named the encoding, so nothing is guessed.
    is_chosen: bool,
    /// The first name that is not UTF-8, as it is shown, unless the encoding was chosen.
    pub first_guess: Option<Vec<u8>>,
}

impl Names {
    /// Where the user has named no encoding, this assumes the one that zip prescribes.
    pub fn new(options: &OpenOptions) -> Result<Self> {
        Self::with_default(options, "cp437")
    }

    pub fn with_default(options: &OpenOptions, default: &str) -> Result<Self> {
        let label = options.encoding.as_deref().unwrap_or(default);
        let unknown = || Error::refused(format!("'{label}' is no known encoding"));
        let encoding = Encoding::for_label(label).ok_or_else(unknown)?;
        Ok(Self { encoding, is_chosen: options.encoding.is_some(), first_guess: None })
    }

    /// Decodes a name from an archive that can mark its names as Unicode.
    pub fn decode(&mut self, stored: &[u8], is_unicode: bool) -> Vec<u8> {
        if str::from_utf8(stored).is_ok() && (is_unicode || !self.is_chosen) {
            return stored.into();
        }
        let name = self.encoding.decode(stored);
        if !self.is_chosen {
            self.first_guess.get_or_insert_with(|| name.clone());
        }
        name
    }

    /// Decodes a name from a Unix archive, where a name is only bytes. It stays as it is unless the
    /// user gave an encoding.
    pub fn keep_or_decode(&mut self, stored: &[u8]) -> Vec<u8> {
        if self.is_chosen {
            return self.encoding.decode(stored);
        }
        if str::from_utf8(stored).is_err() {
            self.first_guess.get_or_insert_with(|| stored.into());
        }
        stored.into()
    }
}
