//! Polyphase's textures and sounds as ordinary files. ImageMagick and SoX are the other side.

use crate::support::build::{self, sound, texture};
use crate::support::{Files, Sandbox, eventually, noise};

const ROCK: &str = "Game/Assets/T_Rock.oct";
const HIT: &str = "Game/Assets/SW_Hit.oct";

fn rock() -> Vec<u8> {
    texture(31, 8, 4, &noise(1, 128))
}

/// A game in `g`, and an empty mod in `m`.
fn game() -> Sandbox {
    let s = Sandbox::new();
    let registry = format!("Texture,{ROCK}\nSoundWave,{HIT}\n").into_bytes();
    let hit = sound(0, [1, 16, 22050], &noise(2, 100));
    s.write(
        "g/Content.pak",
        build::pak([(ROCK, rock()), (HIT, hit), ("Game/AssetRegistry.txt", registry)]),
    );
    s.ok("mkdir -p m/Game/Assets");
    s
}

#[test]
fn previews_are_exact_from_every_kind_of_source() {
    needs!("convert", "sox");
    let s = Sandbox::new();
    let pixels = noise(1, 4 * 300 * 70);
    let samples = noise(2, 999);
    let assets = Files::from([
        ("old.oct".into(), texture(1, 300, 70, &pixels)),
        ("new.oct".into(), texture(31, 70, 300, &pixels)),
        ("mono.oct".into(), sound(0, [1, 8, 8000], &samples)),
        ("stereo.oct".into(), sound(3, [2, 16, 44100], &samples[..996])),
        ("music.oct".into(), sound(1, [2, 16, 44100], b"OggS and so on")),
        ("short.oct".into(), texture(31, 8, 8, &[0; 255])),
        ("long.oct".into(), [sound(0, [1, 8, 8000], &samples), vec![0]].concat()),
        ("huge.oct".into(), texture(31, u32::MAX, u32::MAX, &[0; 4])),
        ("other.oct".into(), b"!TCO".into()),
    ]);
    s.write("a.pak", build::pak(&assets));
    s.write_all("plain", &assets);
    for (path, asset) in &assets {
        s.write(&format!("static/{path}"), build::container(asset, build::PEPPER));
    }
    for source in ["a.pak", "plain", "static", "static --raw"] {
        s.ok(&format!("rm -rf out; arcfs extract {source} out --previews --strict '*.oct.*'"));
        assert_eq!(s.tree("out").len(), 5, "{source}");
        assert_eq!(s.ok("identify -format '%wx%h ' out/*.png").out, "70x300 300x70 ");
        assert!(s.ok("convert -regard-warnings out/old.oct.png rgba:-").bytes == pixels);
        assert!(s.ok("convert -regard-warnings out/new.oct.png rgba:-").bytes == pixels);
        assert_eq!(s.ok("sox out/mono.oct.wav -t raw -").bytes, samples);
        assert_eq!(s.ok("sox out/stereo.oct.wav -t raw -").bytes, samples[..996]);
        assert_eq!(
            s.ok("for it in c b r; do soxi -$it out/stereo.oct.wav; done").out,
            "2\n16\n44100\n"
        );
        assert_eq!(s.read("out/music.oct.ogg"), b"OggS and so on");
    }
    s.ok("arcfs pack a.pak b.pak --previews; arcfs pack plain c.pak --overlay out --previews --all --strict
          arcfs diff a.pak b.pak; arcfs diff a.pak c.pak");
}

#[test]
fn the_preview_of_a_damaged_asset_is_an_error() {
    let s = game();
    let mut pak = s.read("g/Content.pak");
    pak[32 + 24 + 100] ^= 1;
    s.write("g/Content.pak", pak);
    assert_eq!(
        s.refuses(&format!("arcfs cat g/Content.pak --previews {ROCK}.png"), "damaged").out,
        ""
    );
}

#[test]
fn a_png_is_taken_as_editors_save_it() {
    needs!("convert");
    let s = game();
    s.write("pixels", noise(3, 4 * 5 * 3));
    let flat = "-alpha off";
    let grey = "-colorspace gray -depth 8";
    for (options, prefix) in [
        ("", "PNG32:"),
        (flat, "PNG24:"),
        ("-interlace PNG", "PNG32:"),
        ("", "PNG64:"),
        ("", "PNG8:"),
        (&format!("{grey} -define png:color-type=4"), ""),
        (&format!("{flat} {grey} -define png:color-type=0"), ""),
        (&format!("{flat} -monochrome"), ""),
    ] {
        s.ok(&format!("convert -size 5x3 -depth 8 rgba:pixels {options} {prefix}m/{ROCK}.png"));
        let expected =
            texture(31, 5, 3, &s.ok(&format!("convert m/{ROCK}.png -depth 8 rgba:-")).bytes);
        let ran = s.ok(&format!("arcfs cat g/Content.pak --overlay m --previews --strict {ROCK}"));
        assert_eq!(ran.bytes, expected, "{options} {prefix}");
    }
}

#[test]
fn a_wav_replaces_the_samples() {
    needs!("sox");
    let s = game();
    let samples = noise(4, 400);
    s.write("samples", &samples);
    let save = |options| {
        s.ok(&format!("sox -t raw -r 48000 -c 2 -b 16 -e signed samples {options} m/{HIT}.wav"))
    };
    let cat = format!("arcfs cat g/Content.pak --overlay m --previews --strict {HIT}");
    for options in ["", "-b 24", "-e float"] {
        save(options);
        assert_eq!(s.ok(&cat).bytes, sound(0, [2, 16, 48000], &samples));
    }
    save("-e u-law");
    s.refuses(&cat, "save it as 16-bit PCM");
}

#[test]
fn a_broken_or_stray_image_is_reported_and_changes_nothing() {
    let s = game();
    let whole = s.ok(&format!("arcfs cat g/Content.pak --previews {ROCK}.png")).bytes;
    let mut flipped = whole.clone();
    flipped[70] ^= 1;
    for image in
        [&whole[..0], &whole[..60], &whole[..whole.len() - 12], &flipped, b"GIF89a and more"]
    {
        s.write(&format!("m/{ROCK}.png"), image);
        let ran = s.ok(&format!("arcfs cat g/Content.pak --overlay m --previews {ROCK}"));
        assert_eq!(ran.says("T_Rock.oct.png").bytes, rock());
        s.refuses("arcfs pack g/Content.pak out.pak --overlay m --previews", "PNG");
    }
    s.ok(&format!("mv m/{ROCK}.png m/Game/Assets/T_None.oct.png"));
    s.sh("arcfs conflicts g/Content.pak m --previews --check")
        .exits(1)
        .prints("not used")
        .prints("no asset");
    s.refuses("arcfs pack g/Content.pak out.pak --overlay m --previews", "T_None.oct.png");
}

#[test]
fn an_image_is_credited_placed_and_baked() {
    needs!("convert", "zip", "unzip");
    let s = game();
    let red = texture(31, 2, 2, &[255, 0, 0, 255].repeat(4));
    s.ok(&format!("convert -size 2x2 xc:red m/{ROCK}.png; cp -r m w; zip -qr w.zip w"));
    let report = s.ok("arcfs conflicts g/Content.pak m --previews --json").json();
    assert_eq!(report["layers"][1]["overrides"][0]["path"], ROCK);
    assert_eq!(report["layers"][1]["adds"], serde_json::json!([]));
    s.ok("arcfs conflicts g/Content.pak m").says("with --previews");

    s.ok("arcfs pack g/Content.pak baked.pak --overlay w.zip --previews; arcfs pack m p.zip --base g/Content.pak --previews");
    assert_eq!(s.ok(&format!("arcfs cat baked.pak {ROCK}")).bytes, red);
    assert_eq!(
        s.ok("arcfs ls baked.pak | wc -l; unzip -Z1 p.zip").out,
        format!("3\n.arcfs-patch\n{ROCK}\n")
    );

    s.ok("arcfs conflicts --game g --overlay w.zip --check");
    s.ok("arcfs pack g/Content.pak plain.pak --overlay w.zip; arcfs diff g/Content.pak plain.pak")
        .says("--previews");

    // An asset in a higher layer wins over the image.
    s.write(&format!("top/{ROCK}"), texture(31, 1, 1, b"1234"));
    let layers = "g/Content.pak --overlay m --overlay top --previews";
    assert_eq!(s.ok(&format!("arcfs cat {layers} {ROCK}.png | convert - rgba:-")).out, "1234");
    s.sh(&format!("arcfs conflicts {layers} --check"))
        .exits(1)
        .prints("T_Rock.oct: top wins over m");
}

#[test]
fn types_are_shown() {
    let s = game();
    s.ok("arcfs ls -l g/Content.pak --previews").prints(&format!("Texture    {ROCK}\n"));
    let info = s.ok("arcfs info g/Content.pak --previews --json").json();
    let names: Vec<_> =
        info["by_type"].as_array().unwrap().iter().map(|share| &share["name"]).collect();
    assert_eq!(names, ["Texture", "SoundWave", "txt"]);
}

#[test]
fn saving_the_preview_under_play_is_the_whole_job() {
    needs!("fuse", "convert");
    let s = game();
    let becomes = |expected: Vec<u8>| {
        eventually("the asset follows", || {
            std::fs::read(s.at(&format!("g/{ROCK}"))).is_ok_and(|bytes| bytes == expected)
        });
    };
    s.ok("arcfs play g --previews --write m; ln -s g mnt");
    for (colour, pixel, save) in [
        ("red", [255, 0, 0, 255], "mv $p $p~; cp new.png $p; rm $p~"),
        ("blue", [0, 0, 255, 255], "cp new.png $p"),
        ("lime", [0, 255, 0, 255], "cp new.png $p.tmp; mv $p.tmp $p"),
    ] {
        s.ok(&format!("convert xc:{colour} new.png; p=g/{ROCK}.png; {save}"));
        becomes(texture(31, 1, 1, &pixel));
    }
    assert_eq!(Vec::from_iter(s.tree("m").into_keys()), [format!("{ROCK}.png")]);
    s.ok(&format!("arcfs which g/{ROCK}")).prints("/m\n").prints("hides");

    s.ok(&format!("head -c 40 new.png > g/{ROCK}.png"));
    becomes(rock());
    s.ok("arcfs status g").prints("not used").prints("cut off");
    s.ok(&format!("cp new.png m/{ROCK}.png; arcfs unmount g"));
    let ran = s.ok(&format!("arcfs play g m -- sh -c 'cat {ROCK}; test ! -e {HIT}.wav'"));
    assert_eq!(ran.says("replaces 1, adds 0").bytes, texture(31, 1, 1, &[0, 255, 0, 255]));
}

#[test]
fn which_names_the_mod_whose_image_has_lost() {
    needs!("fuse", "convert");
    let s = game();
    s.ok(&format!(
        "for m in red blue; do mkdir -p $m/$(dirname {ROCK}); convert xc:$m $m/{ROCK}.png; done
        arcfs play g red blue"
    ));
    let out = s.ok(&format!("arcfs which g/{ROCK}")).out;
    let positions = ["/blue\n", "/red\n", "Content.pak"].map(|word| out.find(word).expect(&out));
    assert!(positions.is_sorted(), "{out}");
}

#[test]
fn each_save_in_place_reaches_the_asset_and_deleting_the_image_undoes_it() {
    needs!("fuse", "convert");
    let s = game();
    let becomes = |path: String, expected: Vec<u8>| {
        eventually(&path, || std::fs::read(s.at(&path)).is_ok_and(|bytes| bytes == expected));
    };
    s.ok("arcfs play g --previews --write m");
    let preview = s.read(&format!("g/{ROCK}.png"));
    for (colour, pixel) in [("red", [255, 0, 0, 255]), ("blue", [0, 0, 255, 255])].repeat(2) {
        s.ok(&format!("convert xc:{colour} g/{ROCK}.png"));
        becomes(format!("g/{ROCK}"), texture(31, 1, 1, &pixel));
    }
    // As an editor makes a backup. The listing lets the tree catch up.
    let backup = "mv $p $p~; ls g >/dev/null; test ! -e $p; cp $p~ $p; rm $p~";
    for edit in ["true", "mogrify -negate $p", backup, &format!("touch $p; {backup}")] {
        s.ok(&format!("p=g/{ROCK}.png; {edit}; rm $p"));
        becomes(format!("g/{ROCK}"), rock());
        becomes(format!("g/{ROCK}.png"), preview.clone());
        assert_eq!(s.tree("m"), Files::new(), "{edit}");
    }
}

#[test]
fn the_write_folders_own_asset_keeps_its_bytes_beneath_an_image() {
    needs!("fuse", "convert");
    let own = texture(31, 2, 2, &noise(7, 16));
    for (change, now_at) in [
        ("chmod 600 $t; touch $t", Some("Game/Assets/T_Rock.oct")),
        ("mv $t Game/kept", Some("Game/kept")),
        ("mv Game/Assets Game/Mine", Some("Game/Mine/T_Rock.oct")),
        ("rm $t; test ! -e $t", None),
    ] {
        let s = game();
        s.write(&format!("m/{ROCK}"), &own);
        s.ok(&format!(
            "convert xc:red m/{ROCK}.png; arcfs play g --previews --write m -- sh -ec 't={ROCK}; {change}'"
        ));
        let after = s.tree("m");
        let holders =
            after.iter().filter(|(_, bytes)| **bytes == own).map(|(path, _)| path.as_str());
        assert_eq!(Vec::from_iter(holders), Vec::from_iter(now_at), "{change}");
        assert!(!after.keys().any(|path| path.ends_with(".wav")), "{change}");
    }
}
