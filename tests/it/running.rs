//! `arcfs run`, and `--trace`.

use serde_json::{Value, json};

use crate::support::{Sandbox, build, eventually};

const RUN: &str = "arcfs run $F/cecal/game.cecal mnt --";

#[test]
fn run_exits_as_its_command_did_and_always_unmounts() {
    needs!("fuse");
    let s = Sandbox::new();
    for (command, status) in [
        ("test -f mnt/settings.json", 0),
        ("sh -c 'exit 7'", 7),
        ("sh -c 'kill -9 $$'", 137),
        ("no-such-program", 127),
        ("mnt/settings.json", 126),
        ("sh -c 'cd mnt; sleep 1 >/dev/null 2>&1 &'", 0),
    ] {
        s.sh(&format!("{RUN} {command}")).exits(status);
        assert!(s.mounts() == 0 && !s.at("mnt").exists(), "{command}");
    }
    assert_eq!(s.ok(&format!("echo in | {RUN} cat -")).out, "in\n");
    s.refuses("arcfs run nowhere mnt -- touch ran", "nowhere");
    assert!(!s.at("ran").exists());
}

#[test]
fn run_passes_signals_on_and_the_mount_outlasts_them() {
    needs!("fuse");
    let s = Sandbox::new();
    for signal in ["TERM", "HUP", "USR1"] {
        let game = format!(
            "trap 'test -f mnt/settings.json && exit 5' {signal}; touch up; while :; do sleep 0.01; done"
        );
        let script = format!(
            "rm -f up; {RUN} sh -c \"{game}\" & until test -e up; do sleep 0.01; done; kill -{signal} $!; wait $!"
        );
        s.sh(&script).exits(5);
        assert_eq!(s.mounts(), 0);
    }
}

#[test]
fn the_mount_goes_even_if_run_is_killed() {
    needs!("fuse");
    let s = Sandbox::new();
    s.sh(&format!("{RUN} sh -c 'kill -9 $PPID'; true")).exits(137);
    eventually("it is unmounted", || s.mounts() == 0 && !s.at("mnt").exists());
}

#[test]
fn a_command_started_in_the_mount_point_sees_the_mount() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("g/game.cecal", build::cecal([("a", "packed")]));
    assert_eq!(s.ok("cd g; arcfs run --game . . -- cat a").out, "packed");
}

#[test]
fn a_trace_has_every_first_open_and_invents_none() {
    needs!("fuse");
    let s = Sandbox::new();
    let archive = |text| {
        build::cecal(
            ["Dir/a", "Dir/b", "Dir/c", "Dir/empty"]
                .map(|path| (path, if path.len() > 5 { "" } else { text })),
        )
    };
    s.write("base", archive("1"));
    s.ok("mkdir mod; arcfs mount base mod mnt --trace mod/trace; ls -lR mnt; cat mnt/dir/A; sleep 0.1; cat mnt/Dir/c mnt/DIR/empty
          test ! -e mnt/dir/Nope -a -e mnt/.ciopfs -a ! -e mnt/trace");
    let events = || -> Vec<Value> {
        s.text("mod/trace")
            .unwrap()
            .lines()
            .map(|line| {
                let mut event: Value = serde_json::from_str(line).unwrap();
                assert!(event.as_object_mut().unwrap().remove("time").unwrap().is_number());
                event
            })
            .collect()
    };
    let event = |event, path: &str| json!({"event": event, "path": path});
    let opens = ["Dir/a", "Dir/c", "Dir/empty"].map(|path| event("open", path));
    assert_eq!(
        events(),
        [&opens[..], &[event("miss", "dir/Nope"), event("miss", "trace")]].concat()
    );

    s.write("mod/dir/new", "");
    s.replace("base", archive("2"));
    let later = [event("change", "Dir/new"), event("reload", s.at("base").to_str().unwrap())];
    eventually("both are traced", || later.iter().all(|event| events().contains(event)));

    assert_eq!(s.ok("arcfs ls base --unused mod/trace").out, "Dir/b\n");
    s.write(
        "saved",
        format!("\u{feff}\r\n{}", s.text("mod/trace").unwrap().replace('\n', "\r\n\r\n")),
    );
    assert_eq!(s.ok("arcfs ls base --unused saved").out, "Dir/b\n");
    s.ok("arcfs ls base --subdir dir --unused saved").says("not in this tree");
    s.refuses("arcfs mount base other --trace base", "not a trace");
    s.refuses("arcfs mount base other --log-file base", "one of the layers");
    s.refuses("echo Dir/a > list; arcfs ls base --unused list", "line 1");
}
