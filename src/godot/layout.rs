//! The bytes of a pack's header, directory and footer. `docs/formats.md` has them as a table.

pub const MAGIC: &[u8] = b"GDPC";
pub const PATH_PREFIX: &[u8] = b"res://";
pub const NEWEST_VERSION: u32 = 4;
/// How many zeros end the header.
pub const RESERVED_SIZE: u64 = 64;
pub const FOOTER_SIZE: u64 = 12;

pub const PACK_ENCRYPTED: u32 = 1;
/// The offsets count from the pack's start, and not from that of the program around it.
pub const PACK_RELATIVE: u32 = 2;
pub const PACK_SPARSE: u32 = 4;

pub const FILE_ENCRYPTED: u32 = 1;
pub const FILE_REMOVAL: u32 = 2;
pub const FILE_DELTA: u32 = 4;

/// What a pack must keep to, so that one version of Godot loads it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dialect {
    /// The version of the pack format.
    pub version: u32,
    /// The major, minor and patch number of the engine.
    pub engine: [u32; 3],
    /// Whether its paths start with `res://`.
    pub has_prefix: bool,
}

/// One file in a directory that is to be written.
pub struct Record {
    /// The path without `res://`.
    pub path: Vec<u8>,
    /// Where its bytes start in the whole file, which includes any program before the pack.
    pub position: u64,
    pub size: u64,
    /// All zeros stand for none.
    pub md5: [u8; 16],
    pub flags: u32,
}

impl Dialect {
    /// What an engine such as `4.3` or `3.5.2` exports. It returns `None` for any other text.
    pub fn of_engine(text: &str) -> Option<Self> {
        let mut engine = [0; 3];
        for (at, number) in text.split('.').enumerate() {
            *engine.get_mut(at)? = number.parse().ok()?;
        }
        let version = match engine {
            [3, ..] => 1,
            [4, 0..=4, _] => 2,
            [4, 5..=6, _] => 3,
            [4, ..] => 4,
            _ => return None,
        };
        Some(Self { version, engine, has_prefix: version <= 2 })
    }

    /// Whether its engine understands an entry that removes a file of an earlier pack.
    pub fn has_removals(self) -> bool {
        self.version >= 2 && self.engine >= [4, 4, 0]
    }

    fn header_size(self) -> u64 {
        let fields = match self.version {
            0 | 1 => 20,
            2 => 32,
            _ => 40,
        };
        fields + RESERVED_SIZE
    }

    fn prefix(self, path: &[u8]) -> &'static [u8] {
        // A path such as `user://x` has a scheme of its own.
        let has_scheme = memchr::memchr_iter(b':', path).any(|at| path[at..].starts_with(b"://"));
        if self.has_prefix && !has_scheme { PATH_PREFIX } else { b"" }
    }

    fn padded_length(self, path: &[u8]) -> usize {
        (self.prefix(path).len() + path.len()).next_multiple_of(4)
    }

    /// The size of the record for this path in the directory.
    pub fn record_size(self, path: &[u8]) -> u64 {
        let fields = if self.version >= 2 { 40 } else { 36 };
        fields + self.padded_length(path) as u64
    }

    /// The size of what [`Self::head`] gives for records with these paths.
    pub fn head_size<'a>(self, paths: impl Iterator<Item = &'a [u8]>) -> u64 {
        self.header_size() + 4 + paths.map(|path| self.record_size(path)).sum::<u64>()
    }

    /// The header and the directory of a pack that begins `start` bytes into its file.
    pub fn head(self, start: u64, records: &[Record]) -> Vec<u8> {
        let mut head = MAGIC.to_vec();
        head.extend(self.version.to_le_bytes());
        head.extend(self.engine.map(u32::to_le_bytes).as_flattened());
        let is_relative = self.version >= 3;
        if self.version >= 2 {
            let flags = if is_relative { PACK_RELATIVE } else { 0 };
            let base = 0u64;
            head.extend(flags.to_le_bytes());
            head.extend(base.to_le_bytes());
        }
        if self.version >= 3 {
            head.extend(self.header_size().to_le_bytes());
        }
        head.resize(self.header_size() as usize, 0);

        head.extend((records.len() as u32).to_le_bytes());
        let origin = if is_relative { start } else { 0 };
        for record in records {
            let length = self.padded_length(&record.path);
            head.extend((length as u32).to_le_bytes());
            let path_end = head.len() + length;
            head.extend(self.prefix(&record.path));
            head.extend(&record.path);
            head.resize(path_end, 0);
            head.extend((record.position - origin).to_le_bytes());
            head.extend(record.size.to_le_bytes());
            head.extend(record.md5);
            if self.version >= 2 {
                head.extend(record.flags.to_le_bytes());
            }
        }
        head
    }
}

/// What follows a pack of this size at the end of a program.
pub fn footer(pack_size: u64) -> Vec<u8> {
    [&pack_size.to_le_bytes(), MAGIC].concat()
}
