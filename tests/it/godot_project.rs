//! A Godot export opened as its project, and ordinary files taken back into it.
//!
//! The packs `everything-*.pck` use every kind of token, value and asset. Each prints what its engine sees
//! of them, on lines that start with `=`, so the engine is the judge of every conversion.

use crate::support::Sandbox;

const OLD_PACK: &str = "$F/godot/everything-3.2.3.pck";
const NEW_PACK: &str = "$F/godot/everything-4.6.3.pck";

/// Copies each preview of the pack `g/game.pck` into the folder `m`.
const COPY_PREVIEWS: &str = "mkdir m; arcfs ls g/game.pck > stored
    arcfs ls g/game.pck --previews | grep -vxFf stored | while read -r name; do arcfs cat g/game.pck $name --previews > m/$name; done";

/// Changes one word in each text and one pixel in each image. Every other file gets bytes at its end that
/// programs ignore, so that it differs from its preview.
const EDIT_PREVIEWS: &str = r"cd m; for name in *; do case $name in
        main.gd) echo >> $name;;
        *.gd | *.tscn | *.tres) sed -i s/Original/Edited/ $name; echo >> $name;;
        *.png) convert $name -fill magenta -draw 'point 0,0' PNG32:$name;;
        *.ogg) sox $name -t wav - | sox -t wav - ../again.ogg; mv ../again.ogg $name;;
        *.mp3) printf 'TAG%125s' >> $name;;
        *) printf 'JUNK\0\0\0\0' >> $name;;
    esac; done";

struct Game {
    sandbox: Sandbox,
}

impl Game {
    fn new(program: &str, pack: &str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.ok(&format!("mkdir g; cp $(command -v {program}) g/game; cp {pack} g/game.pck"));
        Self { sandbox }
    }

    /// What the game prints of its assets when it is played with these arguments.
    fn sees(&self, arguments: &str) -> String {
        let ran = self.sandbox.ok(&format!("arcfs play g {arguments} -- g/game --headless"));
        assert!(
            !ran.err.contains("SCRIPT ERROR") && !ran.err.contains("arcfs: warning"),
            "{}",
            ran.err
        );
        ran.out
            .lines()
            .filter(|line| line.starts_with("= "))
            .map(|line| format!("{line}\n"))
            .collect()
    }

    fn sees_each_preview_with_its_edit(&self) {
        let original = self.sees("");
        assert!(original.contains("Original helper") && original.contains("Tschüss"), "{original}");
        self.sandbox.ok(COPY_PREVIEWS);
        self.sandbox.ok(EDIT_PREVIEWS);
        assert_eq!(self.sees("m"), original.replace("Original", "Edited"));
        // Every converted file has been replaced, so none of the above was the game's own.
        let changes = self.sandbox.ok("arcfs pack --game g --overlay m baked.pck; arcfs diff g/game.pck baked.pck || true").out;
        let stored = self.sandbox.text("stored").unwrap();
        for path in stored.lines().filter(|path| {
            [".sample", "str", ".fontdata", "tex"].iter().any(|end| path.ends_with(end))
        }) {
            assert!(changes.contains(path), "{path} is not in {changes}");
        }
    }

    fn takes_new_assets_classes_and_texts(&self, base: &str) {
        let s = &self.sandbox;
        s.write("m/fresh.gd", "class_name Fresh\nextends \"helper.gd\"\n");
        s.write("m/extra.gd", format!("extends {base}\nfunc run():\n\tprint(\"= extra \", Fresh.WORD, \" \", load(\"res://new.wav\").get_length(), \" \", load(\"res://new.ogg\").get_length(), \" \", load(\"res://new.jpg\").get_width())\n"));
        s.write("low/text.csv", "keys,en,it\nBYE,Farewell,Addio\n");
        s.write("m/text.csv", "\u{feff}keys;en;de;fr;_notes\r\nGRÜN;\"lime; \\\"\"bright\\\"\"\";;vert;x\r\n\r\nNEW;new;neu;;\r\n");
        s.ok("cd m; sox -n -r 22050 -b 24 new.wav synth 0.5 sine 300; sox new.wav new.ogg; cp new.wav plain.wav; cp new.ogg music.ogg
            cp new.ogg bytes.wav.ogg; convert -size 5x3 xc:red new.jpg; convert -size 12x10 xc:red photo.jpg; convert -size 14x10 xc:red lossy.webp");
        // The lower mod replaces the same image, under its other name.
        s.ok("convert -size 8x8 xc:red low/photo.jpg.png");
        let seen = self.sees("low m");
        s.ok("arcfs pack g/game.pck --overlay low --overlay m both.pck; arcfs cat both.pck text.it.translation | grep -c Addio");
        let has_line = |start: &str, words: &[&str]| {
            let line = seen
                .lines()
                .find(|line| line.starts_with(&format!("= {start}")))
                .unwrap_or_default();
            assert!(
                words.iter().all(|word| line.contains(word)),
                "{start} lacks {words:?} in {seen}"
            );
        };
        has_line("extra", &["Original helper 0.5 0.5 5"]);
        has_line("plain.wav", &[" 0.50 ", "[1, "]);
        has_line("music.ogg", &[" 0.50 ", "rue]"]);
        has_line("bytes.wav", &["Vorbis 0.50 ", "alse]"]);
        has_line("photo.jpg", &["(12"]);
        has_line("lossy.webp", &["(14"]);
        has_line("en", &["Hello there and welcome", "Farewell", "lime; ", "bright", "new"]);
        has_line("de", &["Hallo", "Tschüss", "grün", "neu"]);
        has_line("fr", &["vert"]);
    }
}

#[test]
fn godot_3_sees_each_preview_with_its_edit() {
    needs!("fuse", "godot3-server", "convert", "sox");
    Game::new("godot3-server", OLD_PACK).sees_each_preview_with_its_edit();
}

#[test]
fn godot_3_takes_new_assets_classes_and_texts() {
    needs!("fuse", "godot3-server", "convert", "sox");
    Game::new("godot3-server", OLD_PACK).takes_new_assets_classes_and_texts("Reference");
}

/// The editor of Godot 3 is the judge: a project's files must load as a mod just as they do in its export.
#[test]
fn a_mods_own_import_settings_hold_as_in_the_editors_export() {
    needs!("fuse", "godot3-server", "convert", "sox");
    let game = Game::new("godot3-server", OLD_PACK);
    let s = &game.sandbox;
    let texture = "[remap]\nimporter=\"texture\"\n[params]\n";
    s.write("p/project.godot", "config_version=4\n");
    s.write("p/big.png.import", format!("{texture}size_limit=16\n"));
    s.write(
        "p/tile.png.import",
        format!("{texture}flags/repeat=1\nflags/filter=false\nflags/mipmaps=true\n"),
    );
    s.write("p/hum.wav.import", "[remap]\nimporter=\"wav\"\n[params]\nedit/loop=true\n");
    s.write("p/extra.gd", "extends Reference\nfunc run():\n\tvar own = load(\"res://own.wav\")\n\tprint(\"= extra \", [load(\"res://big.png\").get_width(), load(\"res://tile.png\").flags, load(\"res://hum.wav\").loop_mode, own.loop_mode, own.loop_begin, own.loop_end])\n");
    s.ok("cd p; convert -size 64x64 xc:red big.png; cp big.png tile.png; sox -n -r 8000 -b 16 hum.wav synth 1 sine 300");
    // This WAV has loop points of its own, in a `smpl` chunk.
    let mut wav = std::fs::read(s.at("p/hum.wav")).unwrap();
    wav.extend(b"smpl");
    let words: [u32; 16] = [60, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 2000, 6000, 0, 0];
    wav.extend(words.into_iter().flat_map(u32::to_le_bytes));
    let length = wav.len() as u32 - 8;
    wav[4..8].copy_from_slice(&length.to_le_bytes());
    s.write("p/own.wav", wav);
    s.ok("cd p; cp $F/godot/everything/3/export_presets.cfg .; godot3-server --export-pack pack ../own.pck
        rm project.godot export_presets.cfg");
    let extra = |mods: &str| {
        let seen = game.sees(mods);
        seen.lines().find(|line| line.starts_with("= extra")).unwrap().to_owned()
    };
    let exported = extra("own.pck");
    assert_eq!(exported, "= extra [16, 3, 1, 2, 2000, 6000]");
    assert_eq!(extra("'p -> .'"), exported);

    // A repository has the settings, but not the converted files. arcfs does not resize an image.
    s.ok("rm -r p/.import");
    assert_eq!(extra("'p -> .'"), exported.replace("[16", "[64"));
}

#[test]
fn an_edited_sound_counts_in_a_zip_of_the_whole_unpacked_game() {
    needs!("sox", "zip");
    let s = Sandbox::new();
    s.ok(&format!("arcfs extract --previews {NEW_PACK} whole; sox -n -r 8000 -b 16 whole/plain.wav synth 2 sine 200
        (cd whole; zip -qr ../whole.zip .); arcfs pack {NEW_PACK} --overlay whole.zip out.pck
        arcfs cat out.pck plain.wav --previews | cmp - whole/plain.wav"));
    let changes = s.sh(&format!("arcfs diff {NEW_PACK} out.pck")).exits(1).out;
    let changed: Vec<_> =
        changes.lines().filter(|line| line.contains(".godot/imported/")).collect();
    assert!(matches!(changed[..], [only] if only.contains("plain.wav")), "{changes}");
}

#[test]
fn a_mods_binary_resource_is_registered_by_its_uid() {
    let s = Sandbox::new();
    let stored = s.ok(&format!("arcfs ls {NEW_PACK} | grep 'level.scn$'")).out;
    s.ok(&format!("mkdir m; arcfs cat {NEW_PACK} {} > m/new.scn", stored.trim()));
    // The number follows the class name, an offset and the flags.
    let mut scene = std::fs::read(s.at("m/new.scn")).unwrap();
    let class = b"PackedScene\0";
    let start =
        scene.windows(class.len()).position(|window| window == class).unwrap() + class.len() + 12;
    scene[start..start + 8].copy_from_slice(b"the uid\x01");
    s.write("m/new.scn", scene);
    s.ok(&format!(
        "arcfs pack {NEW_PACK} --overlay m out.pck
        arcfs cat out.pck .godot/uid_cache.bin | grep -aP 'the uid.{{5}}res://new.scn'"
    ));
}

#[test]
#[ignore = "needs Godot 4.6.3's godot-template-release"]
fn godot_4_sees_each_preview_with_its_edit() {
    Game::new("godot-template-release", NEW_PACK).sees_each_preview_with_its_edit();
}

#[test]
#[ignore = "needs Godot 4.6.3's godot-template-release"]
fn godot_4_takes_new_assets_classes_and_texts() {
    Game::new("godot-template-release", NEW_PACK).takes_new_assets_classes_and_texts("RefCounted");
}

#[test]
#[ignore = "needs Godot 4.6.3's godot-template-release"]
fn godot_4_finds_a_mods_files_by_uid() {
    let game = Game::new("godot-template-release", NEW_PACK);
    game.sandbox.write("m/extra.gd", "extends RefCounted\nfunc run():\n\tprint(\"= \", load(\"uid://bz91\").resource_path, load(\"uid://bcd2\").resource_path)\n");
    game.sandbox.write("m/extra.gd.uid", "uid://bz91\r\n");
    game.sandbox.write(
        "m/new.tscn",
        "[gd_scene format=3 uid=\"uid://bcd2\"]\n\n[node name=\"N\" type=\"Node\"]\n",
    );
    assert!(game.sees("m").contains("= res://extra.gdres://new.tscn"));
}

#[test]
fn unchanged_previews_leave_the_pack_as_it_was() {
    for pack in [OLD_PACK, NEW_PACK] {
        let s = Sandbox::new();
        s.ok(&format!("mkdir g; cp {pack} g/game.pck; {COPY_PREVIEWS}"));
        assert!(s.list("m").len() > 12);
        s.ok("arcfs pack g/game.pck plain.pck; arcfs pack g/game.pck baked.pck --overlay m; arcfs diff g/game.pck baked.pck; cmp plain.pck baked.pck");
    }
}

#[test]
fn previews_are_the_files_that_the_project_had() {
    needs!("convert", "sox");
    let s = Sandbox::new();
    s.ok("sox -D -n -r 8000 -c 2 -b 16 stereo.wav synth 0.25 sine 200 sine 300 vol 0.5; sox -D -n -r 8000 -c 1 -b 8 mono.wav synth 0.25 sine 200 vol 0.5");
    let samples = |script: String| -> Vec<i32> {
        let bytes = s.ok(&format!("{script} -t raw -e signed -b 16 -")).bytes;
        bytes.as_chunks().0.iter().map(|&pair| i16::from_le_bytes(pair).into()).collect()
    };
    // Each sound, its source, the frames that the editor puts before it, and how far a sample may be off.
    let sounds = [
        ("plain.wav", "stereo", 0, 2),
        ("bytes.wav", "mono", 0, 256),
        ("adpcm.wav", "stereo", 8, 900),
        ("music.ogg", "stereo", 0, 3000),
        ("qoa.wav", "stereo", 0, 300),
    ];
    for (pack, sounds) in [(OLD_PACK, &sounds[..4]), (NEW_PACK, &sounds[..])] {
        for (name, source, delay, tolerance) in sounds {
            let ours = samples(format!("arcfs cat {pack} {name} --previews > {name}; sox {name}"));
            let theirs = samples(format!("sox {source}.wav"));
            assert_eq!(ours.len(), theirs.len() + 2 * delay, "{pack} {name}");
            let worst =
                ours[2 * delay..].iter().zip(&theirs).skip(100).map(|(a, b)| (a - b).abs()).max();
            assert!(worst <= Some(*tolerance), "{pack} {name}: {worst:?}");
        }
    }

    // A texture's preview is made from its first target, so leaving one out reaches the next.
    let images = [
        ("s3tc.png", [204, 102, 51]),
        ("bptc.png", [204, 102, 51]),
        ("normal.png", [153, 102, 250]),
        ("lossy.webp.png", [204, 102, 51]),
    ];
    for (pack, hidden) in
        [(OLD_PACK, "nothing"), (NEW_PACK, "nothing"), (NEW_PACK, "*.{s3tc,bptc}.ctex")]
    {
        for (name, colour) in
            images.iter().filter(|(name, _)| pack == NEW_PACK || *name != "bptc.png")
        {
            let pixels = s.ok(&format!("arcfs cat {pack} {name} --previews --exclude '{hidden}' | convert - -depth 8 rgb:-")).bytes;
            assert_eq!(pixels.len(), 3 * 32 * 16);
            let is_near = |at: usize, colour: &[u8; 3]| {
                pixels[3 * at..].iter().zip(colour).all(|(a, b)| a.abs_diff(*b) < 12)
            };
            assert!(is_near(9 * 32 + 9, colour), "{pack} {name} without {hidden}");
            assert!(
                *name == "normal.png" || is_near(9 * 32 + 25, &[0, 51, 255]),
                "{pack} {name} without {hidden}"
            );
        }
    }
    s.ok(&format!(
        "arcfs cat {NEW_PACK} holder.gd --previews | cmp - $F/godot/everything/4/holder.gd"
    ));
}

#[test]
fn a_preview_that_cannot_be_made_is_absent() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(&format!("arcfs extract {NEW_PACK} x; truncate -s 40 x/tokens.gdc; truncate -s 200 x/.godot/exported/*/*-level.scn x/.godot/imported/qoa*"));
    for options in ["", "--write w"] {
        let script = "ls mnt; for name in tokens.gd level.tscn qoa.wav; do if [ -e mnt/$name ]; then exit 1; fi; done";
        let listed = s.ok(&format!("arcfs run x mnt --previews {options} -- sh -c '{script}'")).out;
        let has = |name| listed.lines().any(|line| line == name);
        assert_eq!(
            ["tokens.gd", "level.tscn", "qoa.wav", "helper.gd", "part.tscn"].map(has),
            [false, false, false, true, true]
        );
    }
    assert!(!s.ok("arcfs ls x --previews").out.contains("tokens.gd\n"));
}

#[test]
fn two_mods_that_start_from_one_preview_merge() {
    let s = Sandbox::new();
    s.ok(&format!("mkdir a b; for name in tokens.gd level.tscn; do arcfs cat {NEW_PACK} $name --previews > $name
            sed 's/var a := 7/var a := 8/; s/rotation = 1.5/rotation = 2.5/' $name > a/$name
            sed 's/var index := 0/var index := 1/; s/Original override/Other/' $name > b/$name; done"));
    let merged = s.ok(&format!(
        "arcfs cat {NEW_PACK} tokens.gd level.tscn --overlay a --overlay b --merge --strict"
    ));
    merged
        .prints("var a := 8")
        .prints("var index := 1")
        .prints("rotation = 2.5")
        .prints("\"Other\"");
}

#[test]
fn a_diff_shows_assets_and_tells_edits_from_exports() {
    let s = Sandbox::new();
    // The old build has its scripts as text, as Godot 4.2 exports them.
    s.ok(&format!("mkdir text edit; cp $F/godot/everything/4/{{tokens,helper,holder}}.gd text; arcfs pack {NEW_PACK} old.pck --overlay text --exclude '{{tokens,helper,holder}}.gdc'"));
    s.sh(&format!("arcfs diff old.pck {NEW_PACK}")).exits(1).prints("removed  tokens.gd");
    assert_eq!(s.ok(&format!("arcfs diff old.pck {NEW_PACK} --previews")).out, "");

    s.ok(&format!("sed -i s/Original/Older/ text/helper.gd; cp $F/previews/palette.png text/s3tc.png; arcfs pack {NEW_PACK} old.pck --force --overlay text --exclude '{{tokens,helper,holder}}.gdc'"));
    let stat = s.sh(&format!("arcfs diff old.pck {NEW_PACK} --stat")).exits(1);
    assert!(!stat.out.contains(".godot") && !stat.out.contains(".remap"), "{}", stat.out);
    stat.prints("re-exported tokens.gd").prints("changed  helper.gd").prints("changed  s3tc.png");
    let listed =
        s.sh(&format!("arcfs diff old.pck {NEW_PACK} --previews")).exits(1).prints("helper.gd");
    assert!(!listed.out.contains("tokens"), "{}", listed.out);
}

#[test]
fn a_mod_loaders_mods_go_where_it_looks() {
    needs!("zip");
    let s = Sandbox::new();
    for path in
        ["addons/mod_loader/mod_loader.gd", "singletons/items.gd", "project.binary", "icon.png"]
    {
        s.write(&format!("project/{path}"), "the game's");
    }
    for folder in ["store/mods-unpacked/Me-Small", "Small-main", "Repo-1.0/mods-unpacked/Me-Small"]
    {
        s.write(
            &format!("{folder}/manifest.json"),
            "\u{feff}{\"namespace\": \"Me\", \"name\": \"Small\",}",
        );
        s.write(&format!("{folder}/mod_main.gd"), "extends Node");
        s.write(
            &format!("{folder}/extensions/singletons/items.gd"),
            "extends \"res://singletons/items.gd\"",
        );
    }
    s.ok("mkdir -p game/mods; arcfs pack project game/game.pck --godot 3.5; cp -r project/singletons Repo-1.0; touch Repo-1.0/project.godot
        cd store; echo {} > manifest.json; cp $F/previews/palette.png icon.png; zip -qr ../Me-Small.zip .");
    for download in ["Me-Small.zip", "Small-main", "Repo-1.0"] {
        s.ok(&format!("echo {download} > {download}.txt; arcfs pack --game game --mods {download}.txt baked.pck --force"));
        let changes = s
            .sh("arcfs diff game/game.pck baked.pck")
            .prints("added    mods-unpacked/Me-Small/mod_main.gd")
            .out;
        assert!(changes.lines().all(|line| line.starts_with("added")), "{download}: {changes}");
    }
}

#[test]
fn a_file_of_another_type_is_told_the_name_that_would_replace_the_asset() {
    let s = Sandbox::new();
    s.ok("mkdir m; sox -n m/bytes.ogg synth 0.1 sine 300; convert -size 2x2 xc:red m/s3tc.jpg");
    let said = s.ok(&format!("arcfs conflicts {NEW_PACK} --overlay m --previews 2>&1")).out;
    assert!(
        said.contains(
            "misses bytes.wav: it has another extension, and must be named bytes.wav.ogg"
        ),
        "{said}"
    );
    assert!(said.contains("s3tc.jpg misses s3tc.png: it has another extension\n"), "{said}");
}
