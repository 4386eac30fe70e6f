//! The rules of placement, on made-up paths.

use super::choices::Fit;
use super::download::Download;
use super::game::GamePaths;
use super::{advice, automatic, directed};
use crate::layer::Place;
use crate::path;

const LOOSE: &str = "game assets/ui/a.png assets/ui/b.png assets/audio/c.ogg assets/levels/forest/level.json \
    assets/levels/forest/maps/m.png old/x/d.png new/x/d.png config.json README.txt";
const DATA: &str = "game.exe Data/Base.esm Data/Textures/rock.dds Data/Meshes/rock.nif Game_Data/Plugins/x86_64/steam.dll";
const PLUGGED: &str = "bin/game textures/base/a.png mods/ games/g/mods/core/init.lua games/g/mods/core/nodes.lua \
    games/g/mods/core/textures/stone.png games/g/mods/beds/init.lua";

fn game(paths: &str) -> GamePaths {
    let mut game = GamePaths::default();
    for path in paths.split(' ') {
        match path.strip_suffix('/') {
            Some(folder) => game.add_folder(folder.as_bytes()),
            None => game.add_file(path.as_bytes()),
        }
    }
    game.find_plugins();
    game
}

/// The download is called `Own`. A place is written `FROM>TO`.
fn check(game_paths: &str, rule: impl Fn(&Download, &GamePaths) -> Fit, cases: &[(&str, &str)]) {
    let spell = |place: &Place| format!("{}>{}", path::text(&place.from), path::text(&place.to));
    for (paths, expected) in cases {
        let paths_in_it = paths.split(' ').map(Into::into).collect();
        let download = Download { name: b"Own".into(), paths: paths_in_it, is_single: false };
        let found = match rule(&download, &game(game_paths)) {
            Fit::At(place) => spell(&place),
            Fit::Nowhere => "nowhere".into(),
            Fit::Choices(choices) => {
                Vec::from_iter(choices.iter().map(|choice| spell(&choice.place))).join(" or ")
            }
        };
        assert_eq!(found, *expected, "{paths}");
    }
}

#[test]
fn a_mirror_goes_where_its_own_paths_say() {
    check(
        LOOSE,
        automatic::fit,
        &[
            ("Assets/UI/A.png", ">"),
            ("assets/winter/ui/a.png", ">"),
            ("Red/assets/ui/a.png README.txt Instructions.txt", "Red>"),
            ("Red/Red/ASSETS/new/e.png", "Red/Red>"),
            ("ui/a.png audio/new.ogg", ">assets"),
            ("ui/new.png", ">assets"),
            ("Red/ui/a.png Red/README.txt", "Red>assets"),
            ("Fix/game", "Fix>"),
            ("x/d.png", ">new or >old"),
        ],
    );
}

#[test]
fn nothing_is_laid_over_a_folder_of_another_name_or_moved_by_one_chance_name() {
    check(
        LOOSE,
        automatic::fit,
        &[
            ("a.png", "nowhere"),
            ("desert/level.json desert/maps/m.png", "nowhere"),
            ("levels/desert/level.json levels/desert/maps/m.png", ">assets"),
            ("Desert-1.0/assets/levels/desert/level.json", "Desert-1.0>"),
            ("Hud/config.json Hud/hud.lua", "nowhere"),
            ("Hud/config.json", "nowhere"),
            ("mods/Hud/config.json mods/Hud/hud.lua", "nowhere"),
            ("quest/ui/new.png quest/main.lua quest/more.lua", "nowhere"),
        ],
    );
    check(
        DATA,
        automatic::fit,
        &[
            ("manifest.json icon.png plugins/Cool.dll", "nowhere"),
            ("Cool-1.0/Loader/plugins/Cool.dll", "Cool-1.0>"),
            ("Quest.esp meshes/x.nif Interface/textures/new.dds textures/y.dds", ">Data"),
        ],
    );
}

#[test]
fn a_plugin_gets_a_folder_of_its_own() {
    check(
        PLUGGED,
        automatic::fit,
        &[
            ("nether/init.lua nether/nodes.lua nether/textures/stone.png", "nether>mods/nether"),
            ("core/init.lua core/nodes.lua core/textures/stone.png", "core>mods/core"),
            ("inner.zip", "nowhere"),
            ("init.lua textures/a.png textures/b.png", ">mods/Own"),
            ("Pack-1.0/Pack/init.lua", "Pack-1.0/Pack>mods/Pack"),
            ("pack/modpack.conf pack/a/init.lua pack/b/init.lua", "pack>mods/pack"),
            ("a/init.lua b/init.lua", ">mods"),
            ("Hud/scripts/main.lua", "Hud>mods/Hud"),
            ("Wrap/mods/hud/init.lua", "Wrap>"),
            ("Pack/textures/base/a.png", "Pack>"),
            ("loader.dll Loader/core.dll", "nowhere"),
        ],
    );
}

#[test]
fn a_manifest_outweighs_matching_paths() {
    let tables = "game data/ships.csv data/guns.csv data/info.json";
    check(
        &format!("{tables} mods/"),
        automatic::fit,
        &[
            ("X/mod_info.json X/data/ships.csv X/data/guns.csv", "X>mods/X"),
            ("mod.hjson data/ships.csv", ">mods/Own"),
            ("manifest.json icon.png data/ships.csv", ">"),
            ("info.json ships.csv data/guns.csv", ">"),
            ("X/mod.json X/mods/Y/a.dll X/mods/Y/b.dll", "X>"),
            ("modX/data/ships.csv modX/data/new.bundle", "modX>mods/modX"),
            ("x-master/modX/data/new.bundle", "x-master/modX>mods/modX"),
            ("Set/Bags/mod.xml Set/Bags/a.xml Set/Guns/mod.xml Set/Guns/a.xml", "Set>mods"),
            (
                "S/Bag60/mod.xml S/Bag60/a.xml S/Bag96/mod.xml S/Bag96/a.xml",
                "S/Bag60>mods/Bag60 or S/Bag96>mods/Bag96",
            ),
            ("S/A/mod.xml S/More/B/mod.xml", "S/A>mods/A or S/More/B>mods/B"),
        ],
    );
    check(
        tables,
        automatic::fit,
        &[
            ("X/mod.json X/data/ships.csv X/data/a.csv X/data/b.csv", "X> or X>mods/X"),
            ("manifest.json icon.png data/ships.csv data/a.csv data/b.csv", "> or >mods/Own"),
            ("X/mod.json X/data/ships.csv X/data/guns.csv", "X>"),
            ("X/data/ships.csv X/data/a.csv X/data/b.csv", "X>"),
        ],
    );
}

#[test]
fn options_are_refused_with_every_part() {
    check(
        LOOSE,
        automatic::fit,
        &[
            (
                "assets/ui/a.png More/Dark/assets/ui/a.png More/Light/assets/ui/a.png",
                "assets>assets or More/Dark> or More/Light>",
            ),
            ("Dark/ui/a.png Light/ui/a.png Light/ui/b.png", "Dark>assets or Light>assets"),
            ("assets/new.png Optional/assets/ui/a.png", "assets>assets or Optional>"),
            ("Red/assets/ui/a.png Red/Extra/assets/ui/b.png", "Red/assets>assets or Red/Extra>"),
        ],
    );
    check(
        DATA,
        automatic::fit,
        &[
            ("BodyA/meshes/a.nif BodyB/meshes/b.nif", "BodyA>Data or BodyB>Data"),
            ("Core/Quest.esp Patch/Textures/rock.dds", "Core>Data or Patch>Data"),
            ("Quest.esp meshes/x.nif Dark/textures/rock.dds", ">Data or Dark>Data"),
        ],
    );
}

#[test]
fn into_and_plugins_say_it_once() {
    check(
        DATA,
        |download, game| directed::into(download, game, b"Data").0,
        &[
            ("Ships.esm", ">Data"),
            ("Ships/Ships.esm", "Ships>Data"),
            ("meshes/ship.nif", ">Data"),
            ("Ships/sound/horn.wav", "Ships>Data"),
            ("Ships/DATA/Ships.esm Ships/loader.exe", "Ships>"),
        ],
    );
    check(
        PLUGGED,
        |download, game| directed::into_plugins(download, game, b"games/g/mods"),
        &[
            ("ores/init.lua", "ores>games/g/mods/ores"),
            ("textures/ore.png", ">games/g/mods/Own"),
            ("mods/ores/init.lua", ">games/g"),
            ("Wrap/games/g/mods/ores/init.lua", "Wrap>"),
        ],
    );
}

#[test]
fn a_mod_that_is_built_like_an_inner_folder_is_not_spread_over_the_top() {
    let paths = "images/icon.png data/stories/old/main.cfg data/stories/old/maps/a.map data/stories/old/images/a.png";
    let story = "New/main.cfg New/maps/b.map New/images/b.png New/images/c.png New/images/d.png";
    check(paths, automatic::fit, &[(story, "nowhere")]);
    let advice = |download: &Download, game: &GamePaths| {
        advice::guess(download, game).map_or(Fit::Nowhere, Fit::At)
    };
    check(paths, advice, &[(story, "New>data/stories/New")]);
    check(
        "map-old/a.sol",
        advice,
        &[("map-new/b.sol holes.txt", "nowhere"), ("map-new/b.sol", "nowhere")],
    );
}
