//! Wherever no mod or archive has a say, a program in a writable mount gets what the real folder would
//! give it.

use std::time::Duration;

use crate::support::{Sandbox, files};
use crate::users::as_users;

/// The two ways to write: the command that mounts at `g`, and the real folder that takes the writes.
const MOUNTS: [(&str, &str); 2] =
    [("arcfs -q play g mod", "g"), ("arcfs -q play g mod --write w", "w")];

fn game() -> Sandbox {
    let s = Sandbox::new();
    s.write_all("g", &files(&[("assets/a.png", "base"), ("assets/own.png", "own")]));
    s.write_all("mod", &files(&[("Assets/a.png", "mod")]));
    s.ok("mkdir w");
    s
}

/// Runs a script in each kind of mount. `$REAL` leads to the real folder beneath the mount.
fn in_each_mount(prepare: &str, script: &str, expected: &str) {
    for (mount, real) in MOUNTS {
        let s = game();
        s.write("script", script);
        let ran = s.ok(&format!(
            "(cd {real}; {prepare}); exec 8< {real}; export REAL=/proc/self/fd/8 TOP=$PWD
            {mount} -- bash -eu -o pipefail $PWD/script"
        ));
        assert_eq!(ran.out, expected, "{mount}");
    }
}

#[test]
fn removing_a_folder_does_not_follow_its_links() {
    needs!("fuse");
    let prepare =
        "mkdir -p ../home pfx/user; echo kept > ../home/thesis; ln -s $PWD/../home pfx/user/home";
    in_each_mount(prepare, "rm -r pfx; test ! -e $REAL/pfx; cat $TOP/home/thesis", "kept\n");
}

#[test]
fn links_pipes_and_sockets_are_made_and_lead_to_the_mod() {
    needs!("fuse", "python3");
    let script = r#"ln -s assets data; ln -s /dev/null log; ln -s host-1 lock; echo 1 > f; ln f f2; mkfifo pipe
        python3 -c 'import socket; socket.socket(socket.AF_UNIX).bind("socket")'
        echo lost > log; cat data/a.png; readlink lock; echo 2 >> f2; cat f; echo piped > pipe & cat pipe
        cd $REAL; stat -c '%F %h' data f pipe socket"#;
    let expected = "modhost-1\n1\n2\npiped\nsymbolic link 1\nregular file 2\nfifo 1\nsocket 1\n";
    in_each_mount(":", script, expected);
}

#[test]
fn a_game_starts_through_its_link_with_write_too() {
    needs!("fuse");
    let s = game();
    s.write("g/bin/game", "#!/bin/sh\ncat \"$(dirname \"$(readlink -f \"$0\")\")/data\"");
    s.write("g/bin/data", "found");
    s.ok("chmod +x g/bin/game; ln -s bin/game g/game");
    for (mount, _) in MOUNTS {
        assert_eq!(s.ok(&format!("{mount} -- g/game")).out, "found");
    }
}

#[test]
fn a_linked_folder_merges_with_a_mods_folder_of_its_name() {
    needs!("fuse");
    let s = game();
    s.ok("mv g/assets elsewhere; ln -s ../elsewhere g/assets");
    for (mount, _) in MOUNTS {
        assert_eq!(s.ok(&format!("{mount} -- cat assets/a.png assets/own.png")).out, "modown");
    }
}

#[test]
fn names_that_differ_by_case_stay_apart_and_can_be_respelled() {
    needs!("fuse");
    let script = "echo bob > bob.sav; cat Bob.sav; mv slot Slot; test ! -e slot; mkdir d D; : > d/x; ls D
        [ $(stat -c %i d) != $(stat -c %i D) ]; cat ASSETS/A.PNG Assets/own.png; test ! -e assets/OWN.png; ls $REAL | grep -i slot";
    in_each_mount("echo BOB > Bob.sav; : > slot", script, "BOB\nmodownSlot\n");
}

#[test]
fn a_windows_games_folder_ignores_case_but_keeps_real_twins_apart() {
    needs!("fuse");
    let s = game();
    s.write_all("g", &files(&[("Game.EXE", "MZ"), ("twin", "lower"), ("TWIN", "upper")]));
    let script = "cat ASSETS/OWN.PNG twin TWIN; test ! -e SAVES/SLOT; mkdir Saves; ls SAVES; test ! -e saves/slot
        echo -n 1 > SAVES/Slot; cat saves/slot; rm Saves/SLOT; test ! -e saves/slot; echo -n 2 > saves/New";
    assert_eq!(s.ok(&format!("arcfs play g mod -- bash -euc '{script}'")).out, "ownlowerupper1");
    assert_eq!(s.tree("g/Saves"), files(&[("New", "2")]));

    s.write("g/start.sh", "wine Game.EXE");
    s.ok("arcfs play g mod -- test ! -e saves/new; arcfs play g --case insensitive -- test -e saves/new");
}

#[test]
fn appends_through_two_names_and_from_outside_keep_every_line() {
    needs!("fuse");
    let script = "exec 3>> a 4>> b 5>> $REAL/a; for n in $(seq 100); do echo 3 >&3; echo 4 >&4; echo 5 >&5; done
        wc -l < a; cmp b $REAL/a";
    in_each_mount(": > a; ln a b", script, "300\n");
}

#[test]
fn creating_and_appending_respect_an_outside_change_at_once() {
    needs!("fuse");
    let script = "mkdir d; for n in $(seq 50); do
            test ! -e d/$n; echo outside > $REAL/d/$n; echo inside >> d/$n; cat d/$n
            echo replaced > $REAL/new; mv $REAL/new $REAL/d/$n; echo again >> d/$n; cat $REAL/d/$n
        done | sort | uniq -c | tr -s ' \n' ' '";
    in_each_mount(":", script, " 50 again 50 inside 50 outside 50 replaced ");
}

#[test]
fn a_file_that_is_replaced_from_outside_without_pause_can_always_be_read() {
    needs!("fuse", "python3");
    let script = r#"python3 -c '
import os, threading
real, is_done = os.environ["REAL"], False
def replace():
    while not is_done:
        with open(real + "/new", "w") as file: file.write("whole")
        os.rename(real + "/new", real + "/f")
threading.Thread(target=replace, daemon=True).start()
print({open("f").read() for _ in range(3000)})
is_done = True'"#;
    in_each_mount("echo -n whole > f", script, "{'whole'}\n");
}

#[test]
fn locks_hold_on_the_real_file_and_end_with_their_owner() {
    needs!("fuse", "python3");
    let script = r#"flock f bash -c '! flock -n $REAL/f true'; flock -n f true; flock $REAL/f bash -c '! flock -n f true'
        flock f timeout 0.2 flock f true || echo interrupted $?
        python3 -c '
import fcntl, os, struct
def is_free(path, start):
    if (child := os.fork()) == 0:
        try: fcntl.lockf(open(path, "r+"), fcntl.LOCK_EX | fcntl.LOCK_NB, 1, start)
        except OSError: os._exit(1)
        os._exit(0)
    return os.waitpid(child, 0)[1] == 0
real = os.environ["REAL"] + "/f"
file = open("f", "r+"); fcntl.lockf(file, fcntl.LOCK_EX, 10, 0)
print([is_free(path, start) for start in (5, 10) for path in ("f", real)], flush=True)
if os.fork() == 0:
    found = fcntl.fcntl(open("f"), fcntl.F_GETLK, struct.pack("hhqqi", fcntl.F_RDLCK, 0, 0, 0, 0))
    print(struct.unpack("hhqqi", found)[3:] == (10, os.getppid()), flush=True); os._exit(0)
os.wait(); file.close(); print(is_free(real, 5))'"#;
    in_each_mount(": > f", script, "interrupted 124\n[False, False, True, True]\nTrue\nTrue\n");
}

#[test]
fn sqlite_keeps_every_commit_with_writers_inside_and_outside() {
    needs!("fuse", "sqlite3");
    let s = game();
    let script = r#"sqlite3 w/db 'create table t(n)'; arcfs mount g mnt --write w
        for folder in mnt w mnt; do
            for n in $(seq 30); do echo "insert into t values($n);"; done | sqlite3 -cmd '.timeout 20000' -cmd 'pragma synchronous=0' $folder/db &
        done; wait; sqlite3 w/db 'pragma integrity_check; select count(*) from t'"#;
    assert_eq!(s.ok(script).out, "ok\n90\n");
}

#[test]
fn whoever_gets_a_lock_reads_what_its_last_holder_wrote_outside() {
    needs!("fuse", "python3");
    let script = r#"python3 -c '
import fcntl, os
files = [os.open(path, os.O_RDWR) for path in ("f", os.environ["REAL"] + "/f")]
for lock in fcntl.lockf, fcntl.flock:
    for file in files * 250:
        lock(file, fcntl.LOCK_EX)
        os.pwrite(file, b"%d" % (int(os.pread(file, 9, 0)) + 1), 0)
        lock(file, fcntl.LOCK_UN)
'; cat $REAL/f"#;
    in_each_mount("printf 0 > f", script, "1000");
}

#[test]
fn a_second_mount_of_one_folder_is_refused_by_name() {
    needs!("fuse");
    let s = game();
    s.ok("arcfs mount mod first --write w; ln -s w alias");
    s.refuses("arcfs mount mod second --write alias", "/first already writes");
    s.refuses("arcfs play w", "/first already writes");
    s.ok("arcfs unmount first; arcfs mount mod second --write w");
}

#[test]
fn modes_times_and_attributes_are_real() {
    needs!("fuse", "setfattr");
    let script = "mkdir d; chmod 3750 d; echo > f; chmod 4700 f; touch -ad @7 f; touch -md @-9 f; ln -s f l; touch -hd @5 l
        setfattr -n user.DOSATTRIB -v 32 f; setfattr -n user.gone f; setfattr -x user.gone f
        for top in . $REAL; do (cd $top; stat -c %a d; stat -c '%a %X %Y' f; stat -c %Y l; getfattr -d f | grep user); done";
    in_each_mount(":", script, &"3750\n4700 7 -9\n5\nuser.DOSATTRIB=\"32\"\n".repeat(2));
}

#[test]
fn an_ordinary_user_gets_back_into_what_they_closed() {
    needs!("fuse", "root", "fusermount3");
    let script = "chown -R 65534 g; alice arcfs -q play g mod -- bash -euc '
        mkdir d; echo 1 > d/f; chmod 0 d; sleep 0.1; fails ls d; chmod 755 d; cat d/f
        chmod 200 d/f; echo 2 >> d/f; exec 3>> d/f; chmod 0 d/f; echo 3 >&3'; cat g/d/f";
    assert_eq!(as_users(&game(), script).out, "1\n1\n2\n3\n");
}

#[test]
fn another_user_owns_what_they_make_and_cannot_keep_set_user_id() {
    needs!("fuse", "root");
    let script =
        "chmod 777 w; echo > w/f; chmod 4666 w/f; arcfs mount g mnt --write w -o allow_other
        bob sh -c 'echo >> mnt/f; mkdir mnt/d; ln -s d mnt/l'; stat -c '%a %u' w/f w/d w/l";
    assert_eq!(as_users(&game(), script).out, "666 0\n755 1\n777 1\n");
}

#[test]
fn renaming_the_games_parent_harms_nothing() {
    needs!("fuse");
    let s = game();
    s.ok("mkdir games; mv g games/g; echo -n 1 > mod/config");
    let script = "echo -n 2 > config; mv $0/games $0/moved; sleep 0.2; echo -n 3 > save; cat assets/a.png assets/own.png";
    assert_eq!(s.ok(&format!("arcfs play games/g mod -- sh -ec '{script}' $PWD")).out, "modown");
    assert_eq!(s.mounts(), 0);
    assert_eq!(s.ok("arcfs play moved/g mod -- cat config save").out, "23");
}

#[test]
fn a_list_in_the_game_is_followed_into_the_write_folder() {
    needs!("fuse");
    let s = game();
    s.write("g/mods.txt", "# none\n");
    s.ok("mkdir g/mods; arcfs play g --mods g/mods.txt --mods g/mods --write w; echo ../mod >> g/mods.txt");
    s.becomes("g/assets/a.png", Some("mod"));
    s.ok("mkdir -p new/assets; echo -n new > new/assets/own.png; cp -r new g/mods/");
    s.becomes("g/assets/own.png", Some("new"));
    let again = "arcfs unmount g; arcfs play g --mods g/mods.txt --mods g/mods --write w -- cat assets/a.png assets/own.png";
    assert_eq!(s.ok(again).out, "modnew");
}

#[test]
fn a_mod_that_is_deleted_or_replaced_through_the_mount_is_not_loaded_again() {
    needs!("fuse");
    let replace = "rm -r mods/one; mkdir -p mods/one/assets; echo -n new > mods/one/assets/own.png";
    let replace_all = "rm -r mods; mkdir -p mods/two/assets; echo -n new > mods/two/assets/own.png";
    for (list, change) in [("mods", replace), ("mods", replace_all), ("mods.txt", replace)] {
        let s = game();
        s.write("g/mods.txt", "mods/one\n");
        s.write("g/mods/one/assets/own.png", "old");
        s.write("g/mods/one/assets/dropped.png", "old");
        let play = format!("arcfs play g --mods g/{list} --write w -- sh -c");
        s.ok(&format!("{play} '{change}'"));
        let seen = s.ok(&format!("{play} 'test ! -e assets/dropped.png && cat assets/own.png'"));
        assert_eq!(seen.out, "new", "{list}: {change}");

        // A list that names what has been deleted is an error, as it is without `--write`.
        s.ok(&format!("{play} 'rm -r mods'"));
        s.sh(&format!("{play} true")).exits(2).says("No such file");
    }
}

#[test]
fn status_is_one_answer_while_files_come_and_go() {
    needs!("fuse");
    let s = game();
    s.ok("arcfs mount g mnt --write w; cd mnt; seq -f 'a-name-that-is-long-enough-for-several-pages-%05g' 3000 | xargs touch");
    let script = "while test ! -e stop; do : > mnt/0; rm mnt/0; done &
        for n in $(seq 10); do arcfs status --json mnt > status$n; done; touch stop; wait";
    s.ok(script);
    for number in 1..=10 {
        let status = s.ok(&format!("cat status{number}")).json();
        let received = status["mounts"][0]["received"].as_array().unwrap();
        let lasting =
            received.iter().map(|path| path.as_str().unwrap()).filter(|path| *path != "0");
        assert!(lasting.eq(s.tree("w").keys().map(String::as_str)));
    }
}

#[test]
fn pjdfstest_finds_no_difference_from_the_disk() {
    needs!("fuse", "root", "pjdfstest");
    let s = Sandbox::lasting(Duration::from_secs(600));
    s.write("mod/a", "");
    s.ok("mkdir g; chmod 755 .");
    for write in ["", "--write w"] {
        let suite = "pjdfstest -c $F/pjdfstest.toml -p $PWD/g";
        let ran = s.sh(&format!("arcfs play g mod -o allow_other {write} -- {suite}"));
        let makes_a_device = |line: &&str| {
            ["::char ", "::block ", "char_block", "privileged"]
                .iter()
                .any(|word| line.contains(word))
        };
        // It skips `link_count_max`, since the C library knows no limit for any FUSE mount.
        let lines: Vec<_> = ran.out.lines().filter(|line| !makes_a_device(line)).collect();
        assert!(!lines.iter().any(|line| line.ends_with("FAILED")), "{}", ran.out);
        assert!(lines.iter().filter(|line| line.ends_with(" ok")).count() >= 281, "{}", ran.out);
    }
}
