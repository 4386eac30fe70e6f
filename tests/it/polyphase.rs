//! What a Polyphase game gets under `play`.

use crate::support::{Sandbox, build};

const REGISTRY: &str = "Game/AssetRegistry.txt";

fn game() -> Sandbox {
    let s = Sandbox::new();
    let entries = [
        (REGISTRY, b"Texture,Game/Assets/T_Old.oct\n".to_vec()),
        ("Game/Assets/T_Old.oct", build::oct(11, 0, "old")),
        ("Game/Scripts/Main.lua", b"packed".to_vec()),
    ];
    s.write("g/Content.pak", build::pak(entries));
    s.write("g/Config.ini", "Project=Game\r\nUseAssetRegistry=0\r\n");
    s
}

#[test]
fn the_game_keeps_its_pak_less_what_mods_replace_and_its_own_settings() {
    needs!("fuse");
    let s = game();
    s.write("mod/game/scripts/MAIN.lua", "modded");
    let script =
        "arcfs -q ls Content.pak; find . -type f | sort; cat Config.ini Game/Scripts/Main.lua";
    assert_eq!(
        s.ok(&format!("arcfs play g mod -- sh -ec '{script}'")).out,
        "Game/AssetRegistry.txt\nGame/Assets/T_Old.oct\n./Config.ini\n./Content.pak\n\
         ./game/scripts/MAIN.lua\nProject=Game\r\nUseAssetRegistry=0\r\nmodded"
    );
}

#[test]
fn the_shaders_stay_together_in_the_pak() {
    needs!("fuse");
    let s = game();
    let shaders =
        ["a.vert", "b.frag", "c.comp"].map(|name| format!("Engine/Shaders/GLSL/bin/{name}"));
    s.write("g/Content.pak", build::pak([(&shaders[0], "a"), (&shaders[1], "b")]));
    s.write(&format!("mod/{}", shaders[1]), "B");
    s.write(&format!("mod/{}", shaders[2]), "C");
    for write in ["", "--write w"] {
        let script = format!(
            "arcfs -q verify Content.pak >&2; arcfs -q cat Content.pak {}",
            shaders.join(" ")
        );
        assert_eq!(s.ok(&format!("arcfs play g mod {write} -- sh -ec '{script}'")).out, "aBC");
    }
}

#[test]
fn a_completed_registry_goes_into_the_pak_if_a_real_file_has_its_name() {
    needs!("fuse");
    let s = game();
    s.write(&format!("g/{REGISTRY}"), "left over");
    s.write("mod/Game/Assets/T_New.oct", build::oct(11, 0, "new"));
    s.ok(&format!("arcfs play g mod -- arcfs -q cat Content.pak {REGISTRY}")).prints("T_New.oct");
    assert_eq!(s.ok(&format!("arcfs play g mod -- cat {REGISTRY}")).out, "left over");
}

#[test]
fn only_the_two_paks_that_the_engine_tries_are_hidden() {
    needs!("fuse");
    let s = game();
    for path in ["g/Game/Content.pak", "g/DLC/Content.pak"] {
        s.write(path, build::pak([("Game/Scripts/Main.lua", "more")]));
    }
    let ran = s
        .ok("arcfs play g -- find . -name '*.pak' | sort")
        .says("DLC/Content.pak: if the game opens");
    assert_eq!(ran.out, "./Content.pak\n./DLC/Content.pak\n");
    let stacked = "arcfs play g g/DLC/Content.pak -- arcfs cat Content.pak Game/Scripts/Main.lua";
    assert_eq!(s.ok(stacked).out, "more");
    s.ok("arcfs play g g/DLC/Content.pak -- test ! -e DLC/Content.pak");
}

#[test]
fn a_mod_of_what_an_embedded_build_has_in_its_program_gets_a_note() {
    needs!("fuse");
    let s = game();
    s.write("mod/Game/Assets/T_Old.oct", build::oct(11, 0, "new"));
    s.write("mod/Game/Scripts/Main.lua", "modded");
    assert!(!s.ok("arcfs play g mod -- true").err.contains("embedded"));
    s.write("g/Content.pak", build::pak([(REGISTRY, "Texture,Game/Assets/T_Old.oct\n")]));
    s.ok("arcfs play g mod -- true").says("embedded").says("T_Old.oct, Game/Scripts/Main.lua");
}

#[test]
fn a_wav_from_a_pipe_is_taken_and_one_that_would_crash_the_game_is_not() {
    needs!("sox");
    let s = Sandbox::new();
    let asset = build::sound(0, [1, 16, 8000], b"abcd");
    s.write("base/S.oct", &asset);
    let import = |making: &str| {
        s.ok(&format!(
            "mkdir -p mod; {making} > mod/S.oct.wav; arcfs cat base --overlay mod --previews S.oct"
        ))
    };
    let piped = import("printf wxyz | sox -t raw -r 8000 -c 1 -b 16 -e signed - -t wav - | cat");
    assert_eq!(piped.bytes, build::sound(0, [1, 16, 8000], b"wxyz"));
    assert_eq!(
        import("sox -n -r 8000 -c 6 -b 16 six.wav synth 0.01; cat six.wav")
            .says("6 channels")
            .bytes,
        asset
    );
}
