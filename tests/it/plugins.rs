//! Mods that keep a folder of their own, saying where mods go, and seeing it first.

use serde_json::json;

use crate::placing::download;
use crate::support::{Sandbox, files};

/// A game of loose files that has one plug-in of its own.
fn game() -> Sandbox {
    let s = Sandbox::new();
    let paths = ["builtin/init.lua", "mods/default/init.lua", "Data/levels/forest/map.json"];
    s.write_all("g", &files(&paths.map(|path| (path, "game"))));
    s
}

/// The paths that the mods bring, in order.
fn brought(s: &Sandbox, arguments: &str) -> Vec<String> {
    let listing = s.ok(&format!("arcfs ls --json g {arguments}")).json();
    let mut paths = Vec::new();
    for file in listing["files"].as_array().unwrap() {
        if file["layer"] != "g" {
            paths.push(file["path"].as_str().unwrap().to_string());
        }
    }
    paths
}

#[test]
fn a_plugin_gets_a_folder_of_its_own_in_any_order() {
    needs!("zip");
    let s = game();
    download(&s, "a.zip", &["pipes/init.lua", "pipes/textures/a.png"]);
    download(&s, "Wires.zip", &["init.lua", "textures/a.png"]);
    let expected = [
        "mods/Wires/init.lua",
        "mods/Wires/textures/a.png",
        "mods/pipes/init.lua",
        "mods/pipes/textures/a.png",
    ];
    assert_eq!(brought(&s, "a.zip Wires.zip"), expected);
    assert_eq!(brought(&s, "Wires.zip a.zip"), expected);
}

#[test]
fn a_new_folder_is_never_laid_over_one_of_another_name() {
    needs!("zip");
    let s = game();
    download(&s, "m.zip", &["levels/desert/map.json"]);
    assert_eq!(brought(&s, "m.zip"), ["Data/levels/desert/map.json"]);
}

#[test]
fn one_list_is_a_whole_profile() {
    needs!("zip");
    let s = game();
    download(&s, "Bare.zip", &["a.lua", "b.lua"]);
    download(&s, "Spelled.zip", &["extra/own/c.lua"]);
    download(&s, "Wrapped.zip", &["Ships-1.2/ships.esp"]);
    download(&s, "Kept.zip", &["levels/new.json"]);
    s.write(
        "list",
        "\u{feff}plugins: extra\r\nBare.zip\r\nSpelled.zip\r\n\r\ninto: Data\r\nWrapped.zip\r\nKept.zip\r\n",
    );
    let expected = [
        "Data/levels/new.json",
        "Data/ships.esp",
        "extra/Bare/a.lua",
        "extra/Bare/b.lua",
        "extra/own/c.lua",
    ];
    assert_eq!(brought(&s, "--mods list"), expected);
    s.write("list", "gone.zip\nBare.zip\ninto: ../out\nlost.zip\n");
    s.refuses("arcfs ls g --mods list", "line 1").says("line 3").says("line 4");
}

#[test]
fn mod_organizers_list_is_read_from_its_last_line_up() {
    let s = game();
    for name in ["High", "Low", "Off"] {
        s.write(&format!("mo/mods/{name}/a.esp"), name);
    }
    s.write("mo/profiles/p/modlist.txt", "# generated\r\n-Off\r\n+High\r\n*DLC: One\r\n+Low\r\n");
    assert_eq!(s.ok("arcfs cat g Data/a.esp --mods mo/profiles/p/modlist.txt").out, "High");
}

#[test]
fn the_lines_of_a_fomods_refusal_can_be_pasted_into_a_list() {
    needs!("zip");
    let s = game();
    let script = r#"fomod/ModuleConfig.xml=<config>
        <requiredInstallFiles><folder source="00 Core" destination=""/></requiredInstallFiles>
        <installSteps><installStep><optionalFileGroups><group><plugins><plugin name="Large">
        <files><folder source="10 Large\art" destination="textures"/></files>
        </plugin></plugins></group></optionalFileGroups></installStep></installSteps></config>"#;
    download(&s, "m.zip", &[script, "00 Core/a.esp", "10 Large/art/a.dds"]);
    let refusal = s.refuses("arcfs ls g m.zip", "required").says("Large").err;
    s.write("list", refusal.split_once('\n').unwrap().1);
    assert_eq!(brought(&s, "--mods list"), ["Data/a.esp", "Data/textures/a.dds"]);
}

#[test]
fn a_dry_run_shows_what_play_then_does() {
    needs!("fuse", "zip");
    let s = game();
    download(&s, "a.zip", &["A-1.0/Data/levels/forest/map.json", "A-1.0/README.md"]);
    download(&s, "b.zip", &["levels/forest/map.json"]);
    s.ok("arcfs play g a.zip b.zip --dry-run --write saves -- touch ran; test ! -e saves -a ! -e g/ran")
        .prints("replaces Data/levels/forest/map.json");
    assert_eq!(s.mounts(), 0);
    let planned = s.ok("arcfs play g a.zip b.zip --dry-run --json").json();
    assert_eq!(planned["clashes"].as_array().unwrap().len(), 1);
    assert_eq!(planned["clashes"][0]["path"], json!("Data/levels/forest/map.json"));
    assert_eq!(planned["layers"][2]["to"], json!("Data"));
    let reported = s.sh("arcfs conflicts --game g a.zip b.zip --check --json").exits(1).json();
    assert_eq!(reported["clashes"][0]["path"], planned["clashes"][0]["path"]);
    assert_eq!(s.ok("arcfs play g a.zip b.zip -- cat Data/levels/forest/map.json").out, "b.zip");
}
