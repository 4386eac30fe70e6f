//! A server that is starved or killed.

use crate::support::{Files, Sandbox, build, eventually, noise, try_tree};

#[test]
fn few_descriptors_are_enough_for_many_loose_files() {
    needs!("fuse");
    let s = Sandbox::new();
    let loose: Files = (0..600).map(|at| (format!("d{}/f{at}", at % 7), noise(at, 100))).collect();
    s.write_all("mod", &loose);
    s.ok("ulimit -n 40; arcfs mount mod mnt; arcfs pack mod a.pak --all; arcfs diff mod a.pak; arcfs extract mod out");
    assert!(s.tree("mnt") == loose);
}

#[test]
fn a_server_with_no_descriptors_left_recovers() {
    needs!("fuse", "prlimit");
    let s = Sandbox::new();
    s.write("base", build::cecal([("a", "1")]));
    s.write("mod/b", noise(1, 100));
    s.ok("arcfs mount base mod mnt");
    let server = s.server();
    s.ok(&format!("prlimit --pid {server} --nofile=3:"));
    s.write("mod/new/c", "2");
    s.replace("base", build::cecal([("a", "3")]));
    s.sh("cat mnt/b").exits(1).says("Input/output error");
    eventually("the reload fails", || s.status()["layers"][0]["trouble"].is_string());
    assert_eq!(s.ok("cat mnt/a").out, "1");
    s.ok(&format!("prlimit --pid {server} --nofile=500:"));
    s.becomes("mnt/new/c", Some("2"));
    s.becomes("mnt/a", Some("3"));
    assert_eq!(s.read("mnt/b"), noise(1, 100));
}

#[test]
fn after_a_kill_under_load_the_same_command_mounts_again() {
    needs!("fuse");
    let s = Sandbox::new();
    let content: Files =
        (0..3000).map(|at| (format!("d{}/f{at}", at % 30), noise(at, 9000))).collect();
    s.write("a", build::pak(&content));
    s.ok("arcfs mount a mnt");
    for round in 0..12 {
        let server = s.server();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    assert!(try_tree(&s.at("mnt")).ok().is_none_or(|tree| {
                        tree.iter().all(|(path, bytes)| content[path] == *bytes)
                    }));
                });
            }
            s.ok(&format!("sleep 0.0{}; kill -9 {server}; arcfs mount a mnt", round % 4));
        });
        let is_gone =
            || std::fs::read_dir(format!("/proc/{server}/task")).map_or(0, Iterator::count) <= 1;
        eventually("the old server is gone", is_gone);
    }
    assert!(s.tree("mnt") == content && s.mounts() == 1);
}

#[test]
fn readers_are_freed_even_if_a_killed_server_cannot_close_its_device() {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    needs!("fuse", "root");
    // Copies of its files stand in for those of a thread which is stuck in a notification. With
    // the pipes held, only the signal can tell the guard. Without them, their end may come first.
    for held in ["-lname /dev/fuse -o -lname 'pipe:*'", "-lname /dev/fuse"] {
        let s = Sandbox::new();
        s.write("mod/f", "1");
        s.ok("arcfs mount mod mnt; cat mnt/f");
        s.replace("mod/f", "2");
        s.becomes("mnt/f", Some("2"));

        let server = s.server();
        let pid = Pid::from_raw(server as i32).unwrap();
        let process = pidfd_open(pid, PidfdFlags::empty()).unwrap();
        let numbers = s.ok(&format!("find /proc/{server}/fd \\( {held} \\) -printf '%f\\n'")).out;
        let copy = |number| pidfd_getfd(&process, number, PidfdGetfdFlags::empty()).unwrap();
        let _copies: Vec<_> = numbers.lines().map(|line| copy(line.parse().unwrap())).collect();
        s.sh(&format!("kill -9 {server}; timeout -s KILL 20 cat mnt/unseen")).exits(1);
        s.sh("timeout -s KILL 20 cat mnt/unseen").exits(1).says("not connected");
    }
}

#[test]
fn an_idle_server_never_wakes() {
    needs!("fuse", "root");
    let s = Sandbox::new();
    // In a root of its own, since other tests keep changing the folders above this one. Once it has
    // closed the files that were read, a server must sleep through a whole second.
    let script = "mkdir -p root; mount -t tmpfs none root; mount --bind root /mnt; cd /mnt; mkdir mod; for n in {1..99}; do echo $n > mod/$n; done
        arcfs mount mod mnt; trap 'arcfs unmount mnt' EXIT; cat mnt/{1..99} >/dev/null; pid=$(arcfs status mnt | grep -oP 'pid \\K\\d+')
        while ls -l /proc/$pid/fd | grep -q /mod/; do sleep 0.1; done
        switches() { cat /proc/$pid/task/*/status | grep ctxt_switches; }
        for try in 1 2 3 4; do before=$(switches); sleep 1; if [ \"$before\" = \"$(switches)\" ]; then echo idle; exit; fi; done; echo busy";
    s.write("script", script);
    assert_eq!(s.ok_in_namespace("bash -eu script").out, "idle\n");
    // A server that polls shows that the test can fail.
    assert_eq!(s.ok_in_namespace("ARCFS_WITHOUT=inotify bash -eu script").out, "busy\n");
}
