//! `play` with Debian's Godot 3 and LÖVE. Each sample game prints what it has loaded, and quits.

use crate::support::{Sandbox, files};

const MODDED_GODOT: &str =
    "script=modded icon=3x2:ff0000 level=Original sound=0.05 levels={\"lives\": 3} new=new";
const SCRIPT: &str = "extends Reference\nfunc who():\n\treturn \"%s%d\" % [\"modded\", load(\"res://extra/new.png\").get_width()]\n";

/// A mod with a replaced script, a replaced texture, a new texture and a new file.
fn godot_mod(s: &Sandbox) -> String {
    s.write_all("m/My Mod", &files(&[("Player.gd", SCRIPT), ("data/new.txt", "new")]));
    s.ok("cd 'm/My Mod'; mkdir extra; convert -size 3x2 xc:red icon.png; convert -size 7x7 xc:blue extra/new.png");
    MODDED_GODOT.replace("modded", "modded7")
}

#[test]
fn godot_loads_plain_files_from_a_mod_and_from_a_baked_pack() {
    needs!("fuse", "godot3-server", "convert");
    let s = Sandbox::new();
    let modded = godot_mod(&s);
    s.ok("mkdir g; cp $(command -v godot3-server) g/game.x86_64; cp $F/godot/v1-3.2.3.pck g/game.pck");
    s.ok("arcfs play g -- g/game.x86_64").prints("script=original icon=16x16");
    s.ok("arcfs play g m -- g/game.x86_64")
        .prints(&modded)
        .says("a Godot game")
        .says("replaces 2, adds 2");
    s.ok("arcfs pack 'm/My Mod' mod.pck --base g/game.pck --case insensitive; arcfs play g mod.pck -- g/game.x86_64").prints(&modded);
    s.ok("cp -r g loose; cd loose; arcfs extract game.pck out; mv out/{*,.import} .; rm game.pck");
    s.ok("mv 'm/My Mod'/{P,p}layer.gd; arcfs play loose m -- loose/game.x86_64").prints(&modded);
    s.ok("arcfs pack --game g --overlay 'm/My Mod' baked.pck; mv baked.pck g/game.pck; cd g; ./game.x86_64").prints(&modded);
}

#[test]
fn godot_runs_with_a_virtual_pack_inside_its_program() {
    needs!("fuse", "godot3-server", "convert");
    let s = Sandbox::new();
    let modded = godot_mod(&s);
    // In version 1 the offsets count from the start of the program.
    let mut game = s.ok("cat $(command -v godot3-server)").bytes;
    let mut pack = s.ok("cat $F/godot/v1-3.2.3.pck").bytes;
    let word = |pack: &[u8], at: usize| u32::from_le_bytes(*pack[at..].first_chunk().unwrap());
    let mut at = 88;
    for _ in 0..word(&pack, 84) {
        at += 4 + word(&pack, at) as usize;
        let offset = word(&pack, at) + game.len() as u32;
        pack[at..at + 4].copy_from_slice(&offset.to_le_bytes());
        at += 32;
    }
    game.extend([&pack[..], &(pack.len() as u64).to_le_bytes(), b"GDPC"].concat());
    s.write("g/game", &game);
    s.ok("chmod +x g/game; arcfs play g m -- g/game").prints(&modded);
    assert!(s.read("g/game") == game);
    s.ok("mkdir b; arcfs pack --game g --mods m b/game --format pck; cd b; ./game").prints(&modded);
}

#[test]
fn a_virtual_pack_keeps_its_offsets_and_the_games_folder_stays_as_it_is() {
    needs!("fuse");
    let s = Sandbox::new();
    let brought =
        [("data/new.txt", "one"), ("override.cfg", ""), ("bin/x.so", ""), ("music.ogg", "")];
    s.write_all("m", &files(&brought));
    s.ok("mkdir g; cp $F/godot/refuse/v3-4.6.3-encrypted-file.pck g/game.pck; arcfs play g m")
        .says("music.ogg: Godot cannot load it");
    assert_eq!(s.list("g"), ["bin", "game.pck", "override.cfg"]);
    let before = s.read("g/game.pck");
    s.replace("m/data/new.txt", "two");
    crate::support::eventually("a new pack", || s.read("g/game.pck").len() > before.len());
    // The directory lies before this.
    let first = 1 << 20;
    assert!(s.read("g/game.pck")[first..before.len()] == before[first..]);
    assert_eq!(s.ok("arcfs cat g/game.pck data/new.txt").out, "two");
    s.refuses("arcfs cat g/game.pck data/levels.json", "encrypted");
    s.ok("echo saved > g/save; fails cp g/save g/game.pck; arcfs unmount g");
    assert_eq!(s.list("g").len(), 2);
}

#[test]
fn love_loads_a_mod_from_its_zip_and_when_fused() {
    needs!("fuse", "love", "xvfb-run", "convert", "unzip");
    let s = Sandbox::new();
    s.write_all("m", &files(&[("player.lua", "return 'modded'"), ("data/new.txt", "new")]));
    s.ok("mkdir m/art g f; convert -size 3x2 xc:red m/art/ICON.png; cp $F/love/tiny.love g
        cat $(command -v love) g/tiny.love > f/game; chmod +x f/game");
    let screen = "ALSOFT_DRIVERS=null LIBGL_ALWAYS_SOFTWARE=1 xvfb-run -a";
    for (game, command) in [("g", "love tiny.love"), ("f", "f/game")] {
        let ran = s.ok(&format!("{screen} arcfs play {game} m -- {command}"));
        ran.prints("who=modded").prints("new=new\ticon=3\tcase=false");
    }
    s.ok("arcfs play g m -- unzip -tq tiny.love; arcfs play f m -- unzip -tq game");
    assert_eq!(
        s.ok("arcfs cat --game f data/empty.txt player.lua").out,
        s.ok("unzip -p g/tiny.love player.lua").out
    );
}

#[test]
fn love_finds_in_the_virtual_zip_what_it_found_in_the_real_one() {
    needs!("fuse", "love", "xvfb-run", "zip");
    let s = Sandbox::new();
    let main = r#"local files = love.filesystem
        print("seen", files.getInfo("levels").type, files.read("caf\130.txt"), #files.getDirectoryItems("many"),
            files.read("Lib/new.lua"), files.read("lib/new.lua"), (files.read("z.txt")))
        os.exit()"#;
    s.write_all("source", &files(&[("conf.lua", main), ("lib/a.lua", ""), ("z.txt", "last")]));
    s.write("m/Lib/new.lua", "new");
    s.ok("cd source; mkdir levels many ../g ../f; printf old > $'caf\\x82.txt'; (cd many; seq 66000 | xargs touch); zip -qr ../g/game.love .
        cd ..; truncate -s 4400M m/big.bin; cat $(command -v love) g/game.love > f/game; chmod +x f/game");
    let screen = "ALSOFT_DRIVERS=null LIBGL_ALWAYS_SOFTWARE=1 xvfb-run -a";
    s.ok(&format!("{screen} love g/game.love"))
        .prints("seen\tdirectory\told\t66000\tnil\tnil\tlast");
    for (game, command) in [("g", "love game.love"), ("f", "f/game")] {
        s.ok(&format!("{screen} arcfs play {game} m -- {command}"))
            .prints("seen\tdirectory\told\t66000\tnew\tnew\tlast");
    }
}
