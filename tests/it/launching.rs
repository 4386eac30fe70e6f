//! `play` under a launcher: its environment, its signals, and no terminal.

use crate::support::{Sandbox, eventually};
use crate::users::as_users;

fn modded() -> Sandbox {
    let s = Sandbox::new();
    s.write("g/data/a", "own");
    s.write("m/data/a", "modded");
    s.ok("mkdir g/bin; cp /bin/sleep g/game");
    s
}

#[test]
fn the_dot_is_the_install_folder_when_steam_starts_in_a_subfolder() {
    needs!("fuse", "root");
    let s = modded();
    let play = "arcfs play . $top/m -- cat ../data/a";
    let named = format!("top=$PWD; cd g/bin; STEAM_COMPAT_INSTALL_PATH=$top/g {play}");
    assert_eq!(s.ok(&named).out, "modded");
    s.ok("mkdir -p steamapps/common; mv g steamapps/common");
    assert_eq!(
        s.ok(&format!("top=$PWD; cd steamapps/common/g/bin; SteamAppId=1 {play}")).out,
        "modded"
    );
}

#[test]
fn under_steam_the_mount_is_private_and_listed_and_killing_everything_leaves_nothing() {
    needs!("fuse", "root", "fusermount3");
    // The save belongs to a user who has no number in the namespace.
    let script = r#"chown 65534 g; touch g/save; chmod 666 g/save
        tree() { echo $1; for child in $(pgrep -P $1); do tree $child; done; }
        SteamAppId=1 alice arcfs play g m -- sh -c 'cat data/a > save; touch up; exec ./game 60' &
        until test -e g/up; do sleep 0.01; done
        cat g/data/a g/save; alice arcfs status g; alice arcfs status --json; fails alice arcfs unmount g
        alice arcfs which g/data/a 2>&1 | grep -q 'running game alone'
        kill -KILL $(tree $!); wait; cat g/data/a >&2"#;
    let ran = as_users(&modded(), script).says("for the running game alone").says("own");
    ran.prints("ownmodded").prints("/g: live, private, 4 files").prints("\"is_private\": true");
}

#[test]
fn a_shared_mount_says_how_to_clear_it() {
    needs!("fuse");
    modded().ok("LUTRIS_GAME_UUID=1 arcfs play g m -- true").says("arcfs unmount /");
}

#[test]
fn a_signal_reaches_the_game_once_whoever_it_is_sent_to() {
    needs!("fuse", "python3", "pgrep");
    let s = modded();
    // The wake-up descriptor gets a byte for each signal. The last signal marks the end.
    s.write(
        "count.py",
        "import os, signal, sys
out, into = os.pipe(); os.set_blocking(into, False); signal.set_wakeup_fd(into)
for each in signal.SIGTERM, signal.SIGUSR1: signal.signal(each, lambda *_: open(sys.argv[1] + '-got', 'w').close())
open(sys.argv[1], 'w').close()
print(len(list(iter(lambda: os.read(out, 1), bytes([signal.SIGUSR1])))))",
    );
    for command in ["play g m --", "run m mnt --", "play g m -- setsid --wait"] {
        for receivers in ["$!", "-$!", "$(tree $! | grep -vx $server)"] {
            let script = format!(
                r#"tree() {{ echo $1; for child in $(pgrep -P $1); do tree $child; done; }}
                rm -f up up-got; setsid arcfs -q {command} python3 $PWD/count.py $PWD/up &
                until test -e up; do sleep 0.01; done; server=$(pgrep -oP $!)
                kill -TERM -- {receivers}; until test -e up-got; do sleep 0.01; done
                sleep 0.5; kill -USR1 $!; wait $!"#
            );
            assert_eq!(s.ok(&script).out, "1\n", "{command} {receivers}");
        }
    }
}

#[test]
fn a_preloaded_thread_and_an_ignored_sigchld_break_nothing() {
    needs!("fuse", "root", "fusermount3", "gcc");
    let s = modded();
    s.write("overlay.c", "#include <pthread.h>\n#include <unistd.h>
        static void *rest(void *unused) { while (1) pause(); }
        __attribute__((constructor)) static void begin(void) { pthread_t id; pthread_create(&id, 0, rest, 0); }");
    let script = r#"gcc -shared -fPIC overlay.c -o overlay.so; chown 65534 g
        for steam in '' 1; do
            alice env --ignore-signal=CHLD SteamAppId=$steam LD_PRELOAD=$PWD/overlay.so arcfs play g m -- sh -c 'cat data/a; basename $LD_PRELOAD'
        done"#;
    assert_eq!(as_users(&s, script).out, "moddedoverlay.so\n".repeat(2));
}

#[test]
fn with_no_terminal_a_failure_is_logged_and_shown() {
    needs!("fuse");
    let s = modded();
    s.write("bin/notify-send", "#!/bin/sh\nprintf '%s\\n' \"$@\" >> $NOTICES");
    s.ok("chmod +x bin/notify-send");
    let start = "PATH=$PWD/bin:$PATH DISPLAY=:9 NOTICES=$PWD/notices arcfs play";
    let usual_log = s.cache.path().join("state/arcfs/play.log");
    for (arguments, status, cause) in [
        ("g m -- ./absent", 127, "absent: No such file"),
        ("g gone -- true", 2, "gone: No such file"),
        ("nowhere -- true", 2, "nowhere: No such file"),
        ("g --fullscreen", 2, "--fullscreen"),
        ("g --mdos m -- true", 2, "did you mean --mods?"),
        ("g --mods '~/m' -- true", 2, "write the whole path"),
        ("g m -- sh -c 'exit 3'", 3, "the game ended with the status 3"),
    ] {
        s.sh(&format!("{start} {arguments}")).exits(status);
        assert!(std::fs::read_to_string(&usual_log).unwrap().contains(cause), "{arguments}");
        eventually("a notice", || s.text("notices").is_some_and(|text| text.contains(cause)));
    }
    s.sh(&format!("{start} g --log-file log -- './<b>'")).exits(127);
    assert!(s.text("log").unwrap().contains("<b>: No such file"));
    assert!(s.text("notices").unwrap().contains("&lt;b&gt;"));
    s.sh(&format!("{start} g --fullscreen --log-file log")).exits(2);
    assert!(s.text("log").unwrap().contains("--fullscreen"));
    s.sh(&format!("{start} g m/data/a --fullscreen --log-file=m/data/a")).exits(2);
    assert_eq!(s.text("m/data/a").unwrap(), "modded");
}

#[test]
fn the_next_start_clears_a_dead_mount_even_from_within_it() {
    needs!("fuse", "root");
    let s = modded();
    for start in ["arcfs", "SteamAppId=1 arcfs"] {
        let script = format!(
            r#"arcfs play g m; cd g; kill -KILL $(arcfs status --json . | sed -n 's/.*"pid": \([0-9]*\).*/\1/p')
            while ls data > /dev/null 2>&1 && touch probe; do sleep 0.01; done
            {start} play . ../m -- cat data/a"#
        );
        assert_eq!(s.ok(&script).says("clearing a dead mount").out, "modded");
    }
}

#[test]
fn a_mistake_in_the_launch_line_gets_its_own_advice() {
    needs!("fuse");
    let s = modded();
    s.ok("cp /bin/true reaper");
    s.write("g/Game.EXE", "MZ and the rest");
    for line in [
        "g m g/game",
        "g m ./game",
        "g m g/Game.EXE",
        "g m proton run Game.EXE",
        "g m sleep 1",
        "g m ./reaper SteamLaunch -- g/game",
        "g m x --windowed",
    ] {
        s.refuses(&format!("arcfs play {line}"), "put `--` before");
    }
    for program in ["game", "./game"] {
        let whole = format!("so write {}/g/game", s.root.display());
        s.sh(&format!("arcfs play g m -- {program}")).exits(127).says(&whole);
    }
    assert_eq!(s.mounts(), 0);
}

#[test]
fn a_sandbox_gets_a_private_mount_or_advice_that_fits() {
    needs!("fuse", "root", "fusermount3");
    let script = "chown 65534 g; alice --no-new-privs arcfs play g m -- cat data/a
        fails alice --no-new-privs arcfs play g m
        chmod 600 /dev/fuse; fails alice env FLATPAK_ID=com.example.Launcher arcfs play g m -- true";
    assert_eq!(
        as_users(&modded(), script).says("--private").says("inside a Flatpak").out,
        "modded"
    );
}

#[test]
fn the_log_stays_open_in_the_server_and_never_lands_in_a_save() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g/a", "own");
    s.write("mod/a", "mod");
    let script = "exec 3> 3 4> 4 5> 5 6> 6 7> 7; echo -n changed > a; cat 3 4 5 6 7 a";
    assert_eq!(s.ok(&format!("arcfs play g mod -- sh -ec '{script}'")).out, "changed");
    s.ok("cat $XDG_STATE_HOME/arcfs/play.log").prints("a belongs to a mod");
}
