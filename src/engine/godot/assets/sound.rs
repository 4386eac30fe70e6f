//! Imported sounds. Each is a resource that holds the samples of a WAV, the packets of an Ogg or a whole
//! MP3 file, beside settings such as whether the sound loops.

use audio_codec_algorithms::{AdpcmImaState, decode_adpcm_ima};
use qoaudio::{ProcessingMode, QoaDecoder, QoaItem};

use super::whole_file::converted;
use crate::engine::godot::stubs::{self, Version};
use crate::error::{Error, Result, ensure};
use crate::format::Payload;
use crate::godot::resource::{INT64_ARRAY, Object, Resource, Value};
use crate::layer::File;
use crate::sound::ogg::{self, Page};
use crate::sound::{Pcm, wav};

/// The values of a WAV's property `format`.
const EIGHT_BITS: i64 = 0;
const SIXTEEN_BITS: i64 = 1;
const ADPCM: i64 = 2;
const QOA: i64 = 3;
const DEFAULT_RATE: i64 = 44_100;
const LOOP_FORWARD: i64 = 1;
/// Godot 4 ends or loops an Ogg or MP3 after this many beats, however long the file is.
const BEAT_COUNT: &str = "beat_count";
/// Godot's eight-bit samples are signed, and those of a WAV file are not.
const SIGN_BIT: u8 = 0x80;

fn is_wav(sound: &Object) -> bool {
    matches!(&sound.class[..], "AudioStreamSample" | "AudioStreamWAV")
}

/// The WAV, Ogg or MP3 file of a sound.
pub fn as_file(sound: &Resource) -> Result<Vec<u8>> {
    let main = sound.main();
    match &main.class[..] {
        _ if is_wav(main) => {
            let (pcm, mut samples) = samples_of(main)?;
            let head = wav::head(pcm, samples.len() as u64)
                .ok_or_else(|| Error::unsupported("it is too long for a WAV file"))?;
            samples.resize(samples.len().next_multiple_of(2), 0);
            Ok([head, samples].concat())
        }
        "AudioStreamOGGVorbis" | "AudioStreamMP3" => Ok(main.bytes("data")?.into()),
        "AudioStreamOggVorbis" => ogg::join(pages_of(&sound.objects[0])?),
        class => Err(Error::unsupported(format!("it is a {}, and no sound", class.escape_debug()))),
    }
}

/// The samples of a WAV resource, as a WAV file has them.
fn samples_of(sound: &Object) -> Result<(Pcm, Vec<u8>)> {
    let data = if sound.get("data").is_some() { sound.bytes("data")? } else { &[] };
    let channels = if sound.is_true("stereo") { 2 } else { 1 };
    let (bits, samples) = match sound.int("format").unwrap_or(EIGHT_BITS) {
        EIGHT_BITS => (8, data.iter().map(|sample| sample ^ SIGN_BIT).collect()),
        SIXTEEN_BITS => (16, data.into()),
        ADPCM => (16, decode_adpcm(data, channels)),
        QOA => (16, decode_qoa(data, channels)?),
        _ => return Err(sound.lacks("format")),
    };
    let rate = u32::try_from(sound.int("mix_rate").unwrap_or(DEFAULT_RATE)).unwrap_or(0);
    let pcm = Pcm::new(channels as u32, bits, rate).ok_or_else(|| sound.lacks("mix_rate"))?;
    ensure!(
        samples.len().is_multiple_of(pcm.frame_size().into()),
        corrupt,
        "its samples are cut off"
    );
    Ok((pcm, samples))
}

/// The channels take turns by the byte, and each byte has two samples, the earlier in its low half.
fn decode_adpcm(data: &[u8], channels: usize) -> Vec<u8> {
    let mut states = [AdpcmImaState::new(), AdpcmImaState::new()];
    let mut samples = Vec::new();
    for bytes in data.chunks_exact(channels) {
        for shift in [0, 4] {
            for (byte, state) in bytes.iter().zip(&mut states) {
                samples.extend(decode_adpcm_ima(byte >> shift, state).to_le_bytes());
            }
        }
    }
    samples
}

fn decode_qoa(data: &[u8], expected_channels: usize) -> Result<Vec<u8>> {
    let damaged = || Error::corrupt("its QOA samples are damaged");
    let decoder = QoaDecoder::new(data).map_err(|_| damaged())?;
    let &ProcessingMode::FixedSamples { channels, samples: frames, .. } = decoder.mode() else {
        return Err(damaged());
    };
    let mut samples = Vec::new();
    for item in decoder {
        if let QoaItem::Sample(sample) = item.map_err(|_| damaged())? {
            samples.extend(sample.to_le_bytes());
        }
    }
    let is_whole = usize::from(channels) == expected_channels
        && samples.len() == 2 * expected_channels * frames as usize;
    if is_whole { Ok(samples) } else { Err(damaged()) }
}

/// The pages in an `OggPacketSequence`.
fn pages_of(sequence: &Object) -> Result<Vec<Page>> {
    let positions = sequence.ints("granule_positions")?;
    let damaged = || sequence.lacks("packet_data");
    let Some(Value::Array(stored_pages)) = sequence.get("packet_data") else {
        return Err(damaged());
    };
    ensure!(stored_pages.len() == positions.len(), corrupt, "its pages are damaged");
    let mut pages = Vec::new();
    for (stored_page, &granule_position) in stored_pages.iter().zip(positions) {
        let Value::Array(stored_packets) = stored_page else { return Err(damaged()) };
        let mut packets = Vec::new();
        for packet in stored_packets {
            let Value::Bytes(packet) = packet else { return Err(damaged()) };
            packets.push(packet.clone());
        }
        if !packets.is_empty() {
            pages.push(Page { packets, granule_position });
        }
    }
    Ok(pages)
}

fn length_of(pages: &[Page]) -> Option<i64> {
    Some(pages.last()?.granule_position)
}

fn loops(sound: &Object) -> bool {
    sound.is_true("loop") || sound.int("loop_mode").is_some_and(|mode| mode != 0)
}

/// The import settings that affect how a sound is played: its loop and its beat. Those that are off are
/// left out, since only some versions of the editor store them.
pub fn import_settings(sound: &Object) -> Vec<(String, Value)> {
    let mut settings = Vec::new();
    for (name, value) in &sound.properties {
        let is_off =
            matches!(value, Value::Bool(false) | Value::Int(0)) || *value == Value::Float(0.0);
        let is_of_loop = name.starts_with("loop") && loops(sound);
        let is_of_beat = matches!(&name[..], "bpm" | BEAT_COUNT | "bar_beats");
        if (is_of_loop || is_of_beat) && !is_off {
            settings.push((name.clone(), value.clone()));
        }
    }
    settings
}

/// What a sound takes over from the one that it replaces.
#[derive(Default)]
pub struct Settings {
    loops: bool,
    /// Whether a WAV loops if it has loop points of its own, as it does by default in the editor. A sound
    /// that replaces one which plays once must not start to loop.
    may_loop_by_itself: bool,
    /// The replaced sound's properties, other than its content.
    properties: Vec<(String, Value)>,
    /// If the replaced sound is a WAV: its rate, and how many frames it has.
    wav_length: Option<(i64, i64)>,
    /// If the replaced sound is an Ogg of Godot 4: how many frames it has.
    ogg_length: Option<i64>,
}

impl Settings {
    /// The settings of a sound that replaces none. They come from the stub that the mod has brought, if any.
    pub fn of_new_sound(stub: Option<&File>) -> Self {
        let has_line = |line| stub.is_some_and(|stub| stubs::has_line(stub, line));
        // An Ogg or an MP3 has the first of these. A WAV has the second before Godot 3.5, and then the third.
        let loops = ["loop=true", "edit/loop=true", "edit/loop_mode=2"].into_iter().any(has_line);
        let is_looping_disabled = has_line("edit/loop_mode=1");
        Self { loops, may_loop_by_itself: !is_looping_disabled, ..Self::default() }
    }

    pub fn of(original: &Resource) -> Self {
        let main = original.main();
        let mut properties = main.properties.clone();
        properties.retain(|(_, value)| {
            !matches!(value, Value::Bytes(_) | Value::Internal(_) | Value::External(_))
        });
        let samples = samples_of(main).ok().filter(|_| is_wav(main));
        Self {
            loops: loops(main),
            may_loop_by_itself: false,
            ogg_length: pages_of(&original.objects[0]).ok().and_then(|pages| length_of(&pages)),
            properties,
            wav_length: samples.map(|(pcm, samples)| {
                (pcm.rate.into(), (samples.len() / usize::from(pcm.frame_size())) as i64)
            }),
        }
    }

    /// Starts the object of a sound. WAVs have other settings than Ogg and MP3 files, so only the
    /// looping carries over between them.
    fn object(&self, class: &str) -> Object {
        let mut object = Object::new(class);
        if is_wav(&object) == self.wav_length.is_some() {
            object.properties.clone_from(&self.properties);
            // The old count of beats would cut a longer piece of music short.
            object.properties.retain(|(name, _)| name != BEAT_COUNT);
        }
        if self.loops && !is_wav(&object) {
            object.set("loop", Value::Bool(true));
        } else if self.loops && object.get("loop_mode").is_none() {
            object.set("loop_mode", Value::Int(LOOP_FORWARD));
        }
        object
    }

    /// The first and the last frame of the loop in a new WAV. A sound of the old length keeps the old loop.
    /// Any other sound loops to its own end, since what lay beyond the old loop would never be heard.
    fn loop_frames(&self, sound: &Object, rate: i64, frames: i64) -> (i64, i64) {
        let Some((old_rate, old_frames)) = self.wav_length else { return (0, frames) };
        let scaled = |frame: i64| frame.saturating_mul(rate) / old_rate;
        let begin = scaled(sound.int("loop_begin").unwrap_or(0));
        let old_end = sound.int("loop_end").unwrap_or(0);
        // Some versions of the editor end a loop at the last frame, and others just after it. ADPCM adds
        // a few frames of its own.
        let end = match old_frames.saturating_sub(old_end) {
            1 => frames - 1,
            11.. if scaled(old_frames).abs_diff(frames) <= 10 => scaled(old_end),
            _ => frames,
        };
        if (0..end).contains(&begin) && end <= frames { (begin, end) } else { (0, frames) }
    }
}

/// Makes the resource for a WAV, Ogg or MP3 file.
pub fn import(sound: &File, settings: Settings, version: Version) -> Result<Payload> {
    let Version { major: major_version, minor: minor_version } = version;
    converted(sound, move |file| {
        let objects = if file.starts_with(b"RIFF") {
            vec![wav_object(file, &settings, major_version)?]
        } else if file.starts_with(b"OggS") {
            ogg_objects(file, &settings, major_version)?
        } else {
            let is_mp3 = matches!(file, [b'I', b'D', b'3', ..] | [0xFF, 0xE0..=0xFF, ..]);
            ensure!(is_mp3, corrupt, "not a WAV, Ogg or MP3 file");
            let is_played = major_version > 3 || minor_version.is_none_or(|minor| minor >= 3);
            ensure!(
                is_played,
                unsupported,
                "Godot plays MP3 only from version 3.3; save it as Ogg Vorbis"
            );
            let mut mp3 = settings.object("AudioStreamMP3");
            mp3.set("data", Value::Bytes(file.into()));
            vec![mp3]
        };
        Resource::new(major_version, objects).to_bytes()
    })
}

fn wav_object(file: &[u8], settings: &Settings, major_version: u32) -> Result<Object> {
    let (pcm, mut samples) = wav::decode(file)?;
    if pcm.bits == 8 {
        for sample in &mut samples {
            *sample ^= SIGN_BIT;
        }
    }
    let frames = (samples.len() / usize::from(pcm.frame_size())) as i64;
    let mut sound =
        settings.object(if major_version >= 4 { "AudioStreamWAV" } else { "AudioStreamSample" });
    let own_loop = wav::sampler_loop(file).filter(|own| i64::from(own.end) <= frames);
    if let Some(own) = own_loop.filter(|_| settings.loops || settings.may_loop_by_itself) {
        sound.set("loop_mode", Value::Int(LOOP_FORWARD + i64::from(own.kind)));
        sound.set("loop_begin", Value::Int(own.begin.into()));
        sound.set("loop_end", Value::Int(own.end.into()));
    } else if settings.loops {
        let (begin, end) = settings.loop_frames(&sound, pcm.rate.into(), frames);
        sound.set("loop_begin", Value::Int(begin));
        sound.set("loop_end", Value::Int(end));
    }
    sound.set("data", Value::Bytes(samples));
    sound.set("format", Value::Int(if pcm.bits == 8 { EIGHT_BITS } else { SIXTEEN_BITS }));
    sound.set("mix_rate", Value::Int(pcm.rate.into()));
    sound.set("stereo", Value::Bool(pcm.channels == 2));
    Ok(sound)
}

fn ogg_objects(file: &[u8], settings: &Settings, major_version: u32) -> Result<Vec<Object>> {
    let (pages, rate) = ogg::split(file)?;
    if major_version < 4 {
        let mut sound = settings.object("AudioStreamOGGVorbis");
        sound.set("data", Value::Bytes(file.into()));
        return Ok(vec![sound]);
    }
    let is_as_long = length_of(&pages) == settings.ogg_length;
    let positions = pages.iter().map(|page| page.granule_position).collect();
    let packets = pages
        .into_iter()
        .map(|page| Value::Array(page.packets.into_iter().map(Value::Bytes).collect()));
    let mut sequence = Object::new("OggPacketSequence");
    sequence.set("packet_data", Value::Array(packets.collect()));
    sequence.set("granule_positions", Value::Ints(INT64_ARRAY, positions));
    sequence.set("sampling_rate", Value::Float(rate.into()));
    let mut sound = settings.object("AudioStreamOggVorbis");
    sound.set("packet_sequence", Value::Internal(0));
    if is_as_long {
        let beat_count = settings.properties.iter().filter(|(name, _)| name == BEAT_COUNT);
        sound.properties.extend(beat_count.cloned());
    }
    Ok(vec![sequence, sound])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn object(class: &str, properties: &[(&str, i64)]) -> Object {
        let mut object = Object::new(class);
        for &(name, value) in properties {
            object.set(name, Value::Int(value));
        }
        object
    }

    #[test]
    fn an_inner_loop_is_kept_only_for_a_sound_of_the_same_length() {
        let old = object("AudioStreamWAV", &[("loop_begin", 100), ("loop_end", 500)]);
        let settings =
            Settings { wav_length: Some((1000, 800)), loops: true, ..Settings::default() };
        assert_eq!(settings.loop_frames(&old, 1000, 800), (100, 500));
        assert_eq!(settings.loop_frames(&old, 2000, 1600), (200, 1000));
        assert_eq!(settings.loop_frames(&old, 1000, 9000), (100, 9000));
        assert_eq!(settings.loop_frames(&old, 1000, 50), (0, 50));
    }

    #[test]
    fn the_beat_is_a_setting_and_does_not_cut_other_music_short() {
        let music = object("AudioStreamMP3", &[("bpm", 120), (BEAT_COUNT, 8), ("bar_beats", 0)]);
        assert_eq!(import_settings(&music), music.properties[..2]);
        let replacement = Settings::of(&Resource::new(4, vec![music])).object("AudioStreamMP3");
        assert_eq!([replacement.int("bpm"), replacement.int(BEAT_COUNT)], [Some(120), None]);
    }
}
