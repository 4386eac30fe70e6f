//! What a Polyphase game needs while its pak is hidden.

use crate::support::{Sandbox, build, files};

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
fn both_config_files_turn_the_registry_on_and_the_real_ones_keep_their_value() {
    needs!("fuse");
    let s = game();
    let shown = s.ok("arcfs play g -- cat Config.ini Game/Config.ini").out;
    assert_eq!(shown, "Project=Game\r\nUseAssetRegistry=1\r\nUseAssetRegistry=1\n");
    assert!(!s.at("g/Game").exists());

    for (save, width) in [("> Config.ini", 1), ("> t; mv t Config.ini", 2)] {
        let script =
            format!(r#"printf "Width={width}\r\nUseAssetRegistry=1\r\n" {save}; cat Config.ini"#);
        let ran = s.ok(&format!("arcfs play g -- sh -ec '{script}'"));
        assert_eq!(ran.out, format!("Width={width}\r\nUseAssetRegistry=1\r\n"));
        assert_eq!(
            s.text("g/Config.ini").unwrap(),
            format!("Width={width}\r\nUseAssetRegistry=0\r\n")
        );
    }
    s.ok("arcfs play g -- sh -c 'echo Height=2 >> Game/Config.ini'");
    assert_eq!(s.tree("g/Game"), files(&[("Config.ini", "Height=2\n")]));
}

#[test]
fn only_the_two_paks_that_the_engine_tries_are_hidden() {
    needs!("fuse");
    let s = game();
    for path in ["g/Game/Content.pak", "g/DLC/Content.pak"] {
        s.write(path, build::pak([("Game/Scripts/Main.lua", "more")]));
    }
    let ran =
        s.ok("arcfs play g -- find . -name '*.pak'").says("DLC/Content.pak: if the game opens");
    assert_eq!(ran.out, "./DLC/Content.pak\n");
    assert_eq!(s.ok("arcfs play g g/DLC/Content.pak -- cat Game/Scripts/Main.lua").out, "more");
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
