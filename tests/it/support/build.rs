//! Small writers of the three formats, for odd and large archives. They share no code with arcfs,
//! and check nothing.

pub type Files = std::collections::BTreeMap<String, Vec<u8>>;

pub fn cecal<P: AsRef<[u8]>, C: AsRef<[u8]>>(entries: impl IntoIterator<Item = (P, C)>) -> Vec<u8> {
    let mut data = Vec::new();
    let mut toc = Vec::new();
    let mut count = 0u32;
    for (path, content) in entries {
        let path = path.as_ref();
        let content = content.as_ref();
        toc.extend(cecal_record(
            path,
            26 + data.len() as u64,
            content.len() as u64,
            xxhash_rust::xxh3::xxh3_128(content),
        ));
        data.extend(content);
        count += 1;
    }
    [cecal_header(26 + data.len() as u64, count), data, toc].concat()
}

pub fn cecal_header(toc: u64, count: u32) -> Vec<u8> {
    [&b"CECAL\0\x01\0\0\0"[..], &toc.to_le_bytes(), &count.to_le_bytes(), &[0; 4]].concat()
}

pub fn cecal_record(path: &[u8], position: u64, size: u64, hash: u128) -> Vec<u8> {
    let length = (path.len() as u16).to_le_bytes();
    [&[0; 4][..], &position.to_le_bytes(), &size.to_le_bytes(), &hash.to_be_bytes(), &length, path]
        .concat()
}

pub fn fnv32(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(0x811C_9DC5, |state, &byte| (state ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

fn fnv64_keyed(key: u64, bytes: &[u8]) -> u64 {
    let step = |state: u64, &byte| (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3);
    bytes.iter().fold(0xCBF2_9CE4_8422_2325 ^ key, step)
}

pub fn fnv64(bytes: &[u8]) -> u64 {
    fnv64_keyed(0, bytes)
}

fn mix(x: u32, p: u32, q: u32) -> u32 {
    let round = |h: u32, shift: u32, factor| (h ^ h >> shift).wrapping_mul(factor);
    let h = round(round(x ^ p, 16, 0x85EB_CA6B), 13, 0xC2B2_AE35);
    round(round(round(h, 16, 1) ^ q, 15, 0x2545_F491), 13, 1)
}

pub const PEPPER: [u32; 2] = [0x5F3A_9C21, 0xB7E1_5163];

pub fn container(plain: &[u8], pepper: [u32; 2]) -> Vec<u8> {
    let salt = 0x1234_5678u32;
    let fields = [plain.len() as u32, salt, fnv32(plain)].map(u32::to_le_bytes);
    let mut bytes = [b"PLYOBF\x01\x01", fields.as_flattened()].concat();
    bytes.extend(fnv32(&bytes).to_le_bytes());
    bytes.extend(scramble(plain, salt, pepper));
    bytes
}

fn scramble(data: &[u8], salt: u32, pepper: [u32; 2]) -> Vec<u8> {
    let k0 = mix(0x9E37_79B9, pepper[0], salt);
    let k1 = mix(0x85EB_CA77, pepper[1], salt);
    let stream = (0..).flat_map(|word| mix(word, k0, k1).to_le_bytes());
    data.iter().zip(stream).map(|(byte, key)| byte ^ key).collect()
}

/// The plain data of a container that has the engine's own peppers.
pub fn unwrap(container: &[u8]) -> Vec<u8> {
    scramble(&container[24..], u32::from_le_bytes(container[12..16].try_into().unwrap()), PEPPER)
}

pub fn pak<P: AsRef<[u8]>, C: AsRef<[u8]>>(entries: impl IntoIterator<Item = (P, C)>) -> Vec<u8> {
    pak_with(
        entries.into_iter().map(|(key, content)| (key, container(content.as_ref(), PEPPER))),
        PEPPER,
        |_| (),
    )
}

/// The entries are stored as they are given. `tamper` may alter the plain index.
pub fn pak_with<P: AsRef<[u8]>>(
    stored: impl IntoIterator<Item = (P, Vec<u8>)>,
    pepper: [u32; 2],
    tamper: impl FnOnce(&mut Vec<u8>),
) -> Vec<u8> {
    let mut data = Vec::new();
    let mut keys = Vec::<u8>::new();
    let mut records = Vec::new();
    for (key, bytes) in stored {
        let key = key.as_ref();
        let fields = [32 + data.len(), bytes.len(), keys.len(), key.len()];
        records.push((fnv64(key), fields.map(|field| (field as u32).to_le_bytes())));
        data.extend(bytes);
        keys.extend(key);
    }
    records.sort_by_key(|record| record.0);
    let mut index: Vec<u8> = records
        .iter()
        .flat_map(|(hash, rest)| [&hash.to_le_bytes(), rest.as_flattened()].concat())
        .collect();
    index.extend(keys);
    tamper(&mut index);
    let index = container(&index, pepper);
    [pak_header(records.len() as u32, 32 + data.len() as u32, index.len() as u32), data, index]
        .concat()
}

pub fn pak_header(count: u32, position: u32, size: u32) -> Vec<u8> {
    let mut header =
        [b"PLYPAK1\0", [1, count, position, size].map(u32::to_le_bytes).as_flattened()].concat();
    header.extend([fnv32(&header), 0].map(u32::to_le_bytes).as_flattened());
    header
}

pub fn name_hash(path: &str) -> Vec<u8> {
    let keys = [
        0,
        0x0123456789abcdef,
        0xfedcba9876543210,
        0x0f1e2d3c4b5a6978,
        0x8796a5b4c3d2e1f0,
        0xdeadbeefcafebabe,
        0x1234abcd5678ef01,
        0xa0b1c2d3e4f50617,
    ];
    let canonical = path.replace('\\', "/").to_ascii_lowercase();
    keys.iter().flat_map(|&key| fnv64_keyed(key, canonical.as_bytes()).to_le_bytes()).collect()
}

pub fn hash_digits(path: &str) -> String {
    name_hash(path)
        .chunks(8)
        .flat_map(|lane| lane.iter().rev())
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

pub fn segment_name(volume: &str, number: usize) -> String {
    format!("{:016x}.vol", fnv64(format!("{volume}_{number}.vol").as_bytes()))
}

/// The segments of `graphics`, by file name. Its index is not sorted, which the engine accepts.
pub fn volume<P: AsRef<str>, C: AsRef<[u8]>>(
    entries: impl IntoIterator<Item = (P, C)>,
    segment_size: usize,
) -> Files {
    let entries: Vec<_> = entries.into_iter().collect();
    let metadata = 64 + 80 * entries.len();
    let mut index = Vec::new();
    let mut data = Vec::<u8>::new();
    for (path, content) in &entries {
        index.extend(name_hash(path.as_ref()));
        index.extend(
            [metadata + data.len(), content.as_ref().len()]
                .iter()
                .flat_map(|&number| (number as u64).to_le_bytes()),
        );
        data.extend(content.as_ref());
    }
    let fields = [segment_size, metadata, entries.len(), index.len(), metadata + data.len()];
    let whole = [
        b"NWBVOL1\0",
        fields.map(|field| (field as u64).to_le_bytes()).as_flattened(),
        &index,
        &[0; 16],
        &data,
    ]
    .concat();
    whole
        .chunks(segment_size)
        .enumerate()
        .map(|(number, bytes)| (segment_name("graphics", number), bytes.to_vec()))
        .collect()
}

/// A version 1 build artifact.
pub fn artifact(path: &str, payload: &[u8]) -> Vec<u8> {
    let fields = [payload.len() as u64, fnv64(payload)].map(u64::to_le_bytes);
    [b"NWBA\x01\0\0\0", &name_hash(path)[..], fields.as_flattened(), payload].concat()
}

/// A shader index with one record for each shader name, all of stage `ps`.
pub fn shader_index(shaders: &[&str], source_checksum: u8) -> Vec<u8> {
    let mut bytes = [&b"NWBSDX1\0"[..], &(shaders.len() as u32).to_le_bytes()].concat();
    for shader in shaders {
        let shader = name_hash(shader);
        let stage = name_hash("ps");
        let lane = |(a, b)| {
            fnv64(&[&b"nwb/shader/archive/path"[..], a, b"default", b].concat()).to_le_bytes()
        };
        let entry: Vec<u8> = shader.chunks(8).zip(stage.chunks(8)).flat_map(lane).collect();
        bytes.extend(
            [&shader, &stage, &entry, &[source_checksum; 8][..], &[0; 8], b"\x07\0\0\0default"]
                .concat(),
        );
    }
    bytes
}

/// A Polyphase texture asset, as far as its header goes.
pub fn oct(version: u32, uuid: u64, rest: &str) -> Vec<u8> {
    let uuid = if version >= 12 { &uuid.to_le_bytes()[..] } else { &[] };
    [
        b"!TCO",
        &version.to_le_bytes()[..],
        &0xCDBB_DA30u32.to_le_bytes(),
        &[0],
        uuid,
        rest.as_bytes(),
    ]
    .concat()
}

fn asset(version: u32, type_hash: u32, fields: &[&[u8]]) -> Vec<u8> {
    let mut bytes = oct(version, 0x1122_3344_5566_7788, "\x04\0\0\0Name");
    bytes[8..12].copy_from_slice(&type_hash.to_le_bytes());
    [bytes, fields.concat()].concat()
}

/// A whole mipmapped texture.
pub fn texture(version: u32, width: u32, height: u32, pixels: &[u8]) -> Vec<u8> {
    let fields = [width, height, width.max(height).ilog2() + 1, 1, 2, 1, 3].map(u32::to_le_bytes);
    let quality: &[u8] = if version >= 8 { &[5, 6] } else { &[] };
    asset(version, 0xCDBB_DA30, &[fields.as_flattened(), &[1, 0, 1], quality, pixels])
}

/// A whole sound, with `extra` more bytes of settings. Data that starts as an Ogg file is marked as one.
pub fn sound(extra: usize, [channels, bits, rate]: [u32; 3], data: &[u8]) -> Vec<u8> {
    let size = data.len() as u32;
    let frame = channels * bits / 8;
    let fields =
        [channels, bits, rate, size / (bits / 8), frame, rate * frame].map(u32::to_le_bytes);
    let is_ogg = [u8::from(data.starts_with(b"OggS"))];
    let settings = vec![7; 11 + extra];
    asset(31, 0x9A6A_5AC0, &[&settings, fields.as_flattened(), &is_ogg, &size.to_le_bytes(), data])
}

pub fn crc32(bytes: &[u8]) -> u32 {
    let bit = |state: u32, _| (state >> 1) ^ (0xEDB8_8320 * (state & 1));
    !bytes.iter().fold(!0, |state, &byte| (0..8).fold(state ^ u32::from(byte), bit))
}
