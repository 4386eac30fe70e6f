//! Reads the index of the volume in `res/` once, and opens a segment by its path for every read. It
//! reads no loose files.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};

use crate::{Game, number};

const LANE_KEYS: [u64; 8] = [
    0,
    0x0123_4567_89ab_cdef,
    0xfedc_ba98_7654_3210,
    0x0f1e_2d3c_4b5a_6978,
    0x8796_a5b4_c3d2_e1f0,
    0xdead_beef_cafe_babe,
    0x1234_abcd_5678_ef01,
    0xa0b1_c2d3_e4f5_0617,
];

pub struct NwbLot {
    segment_size: usize,
    /// Offsets and sizes, by name hash.
    index: HashMap<Vec<u8>, (usize, usize)>,
}

fn fnv(key: u64, text: &str) -> u64 {
    let step = |state: u64, byte| (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    text.bytes().fold(0xCBF2_9CE4_8422_2325 ^ key, step)
}

fn segment(volume: &str, number: usize) -> String {
    format!("{:016x}.vol", fnv(0, &format!("{volume}_{number}.vol")))
}

impl NwbLot {
    pub fn start() -> io::Result<Self> {
        let mut game = Self { segment_size: usize::MAX, index: HashMap::new() };
        let header = game.read(0, 48)?;
        let [segment_size, metadata_size, count, index_size, end] =
            [8, 16, 24, 32, 40].map(|at| number(&header, at, 8));
        game.segment_size = segment_size;

        let length = |at| fs::metadata(format!("res/{}", segment("graphics", at))).ok();
        let lengths: Vec<_> =
            (0..).map_while(length).map(|metadata| metadata.len() as usize).collect();
        let (last, full) = lengths.split_last().expect("the first was read");
        assert!(header.starts_with(b"NWBVOL1\0"));
        assert!(full.iter().all(|&length| length == segment_size) && *last <= segment_size);
        assert!(index_size == 80 * count && 48 + index_size <= metadata_size);
        assert!(metadata_size <= end && end <= lengths.iter().sum());
        for record in game.read(48, index_size)?.chunks(80) {
            let (offset, size) = (number(record, 64, 8), number(record, 72, 8));
            assert!(metadata_size <= offset && offset + size <= end);
            assert!(game.index.insert(record[..64].into(), (offset, size)).is_none());
        }
        Ok(game)
    }

    fn read(&self, offset: usize, size: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        while bytes.len() < size {
            let at = offset + bytes.len();
            let (number, within) = (at / self.segment_size, at % self.segment_size);
            let mut piece = vec![0; (size - bytes.len()).min(self.segment_size - within)];
            let mut file = File::open(format!("res/{}", segment("graphics", number)))?;
            file.seek(SeekFrom::Start(within as u64))?;
            file.read_exact(&mut piece)?;
            bytes.extend(piece);
        }
        Ok(bytes)
    }
}

impl Game for NwbLot {
    fn load(&self, path: &str) -> io::Result<Vec<u8>> {
        let name = path.replace('\\', "/").to_ascii_lowercase();
        let hash = LANE_KEYS.map(|key| fnv(key, &name).to_le_bytes()).concat();
        let &(offset, size) = self.index.get(&hash).ok_or(io::ErrorKind::NotFound)?;
        self.read(offset, size)
    }

    /// As the engine does its pipeline cache: staged beside `res/`, and then moved in.
    fn save(&self, text: &str) -> io::Result<()> {
        let name = segment("pipeline_cache", 0);
        fs::create_dir(".staging")?;
        fs::write(format!(".staging/{name}"), text)?;
        fs::rename(format!(".staging/{name}"), format!("res/{name}"))?;
        fs::remove_dir(".staging")
    }
}
