//! Servers that are paused, moved or killed, and the options that FUSE users bring along.

use crate::support::{Paused, Sandbox, build, eventually};

const MOUNT: &str = "arcfs mount $F/cecal/game.cecal";

#[test]
fn a_paused_mount_is_not_taken_for_dead_while_another_arcfs_exits() {
    needs!("fuse", "gcc");
    let s = Sandbox::new();
    s.write(
        "exiting.c",
        "#include <pthread.h>\n#include <unistd.h>\nvoid *linger(void *_) { sleep(5); return 0; }
         int main(void) { pthread_t t; pthread_create(&t, 0, linger, 0); pthread_exit(0); }",
    );
    s.ok(&format!("mkdir bin; gcc exiting.c -pthread -o bin/arcfs; {MOUNT} mnt"));
    let paused = Paused::new(&s, "mnt");
    s.refuses(&format!("bin/arcfs >/dev/null 2>&1 & {MOUNT} mnt"), "already mounted");
    drop(paused);
    s.ok("cat mnt/settings.json");
}

#[test]
fn no_command_hangs_on_a_paused_server_and_unmount_removes_it() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(&format!("mkdir game; touch game/f; ln -s game/a/assets link; {MOUNT} game/a"));
    let _paused = Paused::new(&s, "game/a");
    let commands = [
        "ls game/a",
        "ls link",
        "which game/a/x",
        "extract game game/a/out",
        "pack game a.cecal --all",
        "verify game",
        "mount game/a/assets other",
        "mount game game/a/x",
    ];
    for command in commands {
        s.refuses(&format!("timeout -s KILL 20 arcfs {command}"), "paused");
    }
    assert_eq!(s.ok("arcfs ls game").says("paused").out, "f\n");
    s.ok("arcfs mount game mnt").says("another arcfs mount");
    s.refuses("arcfs status game/a", "not answering");
    s.ok("arcfs unmount mnt; arcfs unmount game/a");
    assert_eq!(s.mounts(), 0);
}

#[test]
fn a_server_finds_its_mount_after_the_folder_above_is_renamed() {
    needs!("fuse");
    let s = Sandbox::new();
    s.ok(&format!("mkdir old; {MOUNT} old/mnt; pid=$(arcfs status old/mnt | grep -oP 'pid \\K\\d+'); mv old new; kill $pid"));
    eventually("it is unmounted", || s.mounts() == 0 && s.list("new").is_empty());
}

#[test]
fn run_and_auto_unmount_clear_the_mount_of_a_killed_server() {
    needs!("fuse");
    let s = Sandbox::new();
    s.write("kill", "kill -9 $(arcfs status mnt | grep -oP 'pid \\K\\d+'); exit 3");
    s.sh("arcfs run $F/cecal/game.cecal mnt -- sh kill").exits(3).says("server died");
    assert!(s.mounts() == 0 && !s.at("mnt").exists());
    s.sh(&format!("{MOUNT} mnt -o auto_unmount; sh kill")).exits(3);
    eventually("it is unmounted", || s.mounts() == 0);
}

#[test]
fn unmount_says_when_another_namespace_keeps_the_server() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    // Copies of other tests' mounts would keep their servers alive too.
    s.write("let-go", "findmnt -rno TARGET -t fuse.arcfs | grep -vF $PWD/ | xargs -r umount -cl");
    let holder = "unshare -m sh -c 'sh let-go; touch up; exec sleep 60' >/dev/null 2>&1 & trap 'kill $!' EXIT; until test -e up; do :; done";
    s.ok(&format!("{MOUNT} mnt; {holder}; arcfs unmount mnt")).says("a copy of the mount");
}

#[test]
fn a_guard_that_cannot_start_is_a_warning() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    s.write("script", "mkdir mod; mount --bind /dev/null $(realpath /bin/sh); arcfs mount mod mnt --log-file log -o auto_unmount
        trap 'arcfs unmount mnt' EXIT; touch mod/f; until grep -q 'warning: /bin/sh cannot be started' log; do sleep 0.01; done");
    s.ok_in_namespace("bash -eu script");
}

#[test]
fn the_options_of_other_fuse_programs_are_taken() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    s.ok(&format!(
        "{MOUNT} mnt -o nonempty,allow_root,fsname=game,kernel_cache,entry_timeout=1.5,use_ino"
    ));
    assert_eq!(s.ok("findmnt -no SOURCE $PWD/mnt").out, "game\n");
    s.sh("setpriv --reuid 1 --regid 1 --clear-groups cat mnt/assets/ui/panel.png")
        .exits(1)
        .says("denied");
}

#[test]
fn a_refusal_by_the_helper_says_what_to_do() {
    needs!("fuse", "root", "fusermount3");
    let s = Sandbox::new();
    s.write("a", build::cecal([("f", "1")]));
    let script =
        "mkdir mnt; fails alice arcfs mount a mnt; fails alice arcfs mount a own -o allow_root";
    crate::users::as_users(&s, script)
        .says("a folder of their own")
        .says("need the line user_allow_other");
}

#[test]
fn an_interrupted_extract_leaves_no_hidden_file() {
    needs!("strace");
    let s = Sandbox::new();
    s.write("a", build::cecal([("f", vec![0; 4 << 20])]));
    for signal in ["KILL", "INT", "TERM"] {
        let strace = format!("strace -fo /dev/null -e inject=write:signal={signal}:when=3");

        assert!(s.sh(&format!("{strace} arcfs extract a out; exit")).status > 128, "{signal}");
        assert!(s.list("out").is_empty(), "{signal}");
    }
}

#[test]
fn a_server_that_ends_late_leaves_the_mount_point_to_the_next() {
    needs!("fuse", "root", "strace");
    let s = Sandbox::new();
    s.write("layer/a", "text");
    s.ok("arcfs mount layer mnt");
    let Paused(_, first) = &Paused::new(&s, "mnt");
    // The first server goes on when the second has found the folder, and is about to mount on it.
    let ran = s.ok(&format!(
        "umount -cl mnt
        strace -fo calls -e trace=mount -e inject=mount:delay_enter=1s arcfs run layer mnt -- cat mnt/a &
        until grep -qs 'mount(' calls; do sleep 0.01; done
        kill -CONT {first}; wait $!"
    ));
    assert_eq!(ran.out, "text");
}
