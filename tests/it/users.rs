//! Ordinary users, each in a mount namespace with a `/dev/fuse` that all may open.

use crate::support::{ARCFS, Ran, Sandbox, build};

/// In the script, `alice` and `bob` run a command as two users with no privileges.
pub fn as_users(s: &Sandbox, script: &str) -> Ran {
    let setup = format!(
        r#"mkdir -p dev bin; mount -t tmpfs none dev; mknod -m 666 dev/fuse c 10 229; mount --bind dev/fuse /dev/fuse
        : > dev/fuse.conf; mount --bind dev/fuse.conf /etc/fuse.conf
        cp {ARCFS} bin/; PATH=$PWD/bin:/usr/bin:/bin:/usr/sbin; chown 65534 .
        alice() {{ setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; }}
        bob() {{ setpriv --reuid 1 --regid 1 --clear-groups "$@"; }}
        trap 'umount -cfl $PWD/mnt $PWD/g 2>/dev/null || true' EXIT
        "#
    );
    s.write("script", setup + script);
    s.ok_in_namespace("bash -eu script")
}

fn sandbox() -> Sandbox {
    let s = Sandbox::new();
    s.write("a,b.cecal", build::cecal([("d/f", "packed")]));
    s
}

#[test]
fn an_ordinary_user_mounts_with_the_stock_configuration() {
    needs!("fuse", "root", "fusermount3");
    let ran = as_users(
        &sandbox(),
        r#"alice arcfs mount a,b.cecal mnt -o noexec,nosuid,nodev,user; findmnt -no FSTYPE $PWD/mnt
        alice cp -a mnt copy; alice sh -c 'echo edited >> copy/d/f; rm -r copy'
        fails alice sh -c 'exec 3< mnt/d/f; arcfs unmount mnt'
        kill -9 $(alice arcfs status mnt | grep -oP 'pid \K\d+')
        alice arcfs mount a,b.cecal mnt; alice cat mnt/d/f; alice arcfs unmount mnt
        alice arcfs run a,b.cecal new -- cat new/d/f; test ! -e new"#,
    );
    assert_eq!(ran.says("busy").out, "fuse.arcfs\npackedpacked");
}

#[test]
fn a_user_with_no_helper_is_told_what_to_install() {
    needs!("fuse", "root", "fusermount3");
    let script = "mount --bind /dev/null $(command -v fusermount3); fails alice arcfs mount a,b.cecal mnt; test ! -e mnt";
    as_users(&sandbox(), script).says("fuse3");
}

#[test]
fn another_user_cannot_read_a_private_mount_or_its_status() {
    needs!("fuse", "root", "fusermount3");
    let script = "alice arcfs mount a,b.cecal mnt; alice cat mnt/d/f >/dev/null
        fails bob cat mnt/d/f; fails bob ls mnt; fails bob arcfs status mnt; fails bob arcfs which mnt/d/f
        fails bob arcfs unmount mnt; bob arcfs status; alice arcfs unmount mnt";
    assert_eq!(as_users(&sandbox(), script).says("another user's").out, "");
}

#[test]
fn with_allow_other_modes_hold_and_links_stay_inside() {
    needs!("fuse", "root");
    let script = "mkdir -p mod/private; echo own > mod/own; echo s | tee outside mod/secret mod/private/f >/dev/null
        chmod 600 mod/secret; chmod 700 mod/private; ln -s ../outside mod/out; ln -s own mod/in
        arcfs mount a,b.cecal mod mnt -o allow_other; cat mnt/secret mnt/private/f >/dev/null
        bob cat mnt/in mnt/d/f; fails bob cat mnt/secret; fails bob cat mnt/private/f; fails cat mnt/out
        fails bob arcfs status mnt
        ln -s /etc mod/later; touch mod/after; until test -e mnt/after; do sleep 0.01; done; fails ls mnt/later";
    assert_eq!(as_users(&sandbox(), script).says("leaves its layer").out, "own\npacked");
}

#[test]
fn a_layer_that_loses_its_permissions_comes_back_with_them() {
    needs!("fuse", "root", "fusermount3");
    let script = r#"alice mkdir -p mod/d; alice sh -c 'echo -n loose > mod/d/f'; alice arcfs mount a,b.cecal mod mnt
        shows() { until [ "$(alice cat mnt/d/f)" = "$1" ]; do sleep 0.01; done; echo -n "$1 "; }
        for folder in mod mod/d; do chmod 0 $folder; shows packed; chmod 755 $folder; shows loose; done
        chmod 0 mod/d/f; shows ''; chmod 644 mod/d/f; shows loose; alice arcfs unmount mnt"#;
    assert_eq!(as_users(&sandbox(), script).out, "packed loose packed loose  loose ");
}

#[test]
fn an_unreadable_source_fails_a_pack_and_leaves_the_old_output() {
    needs!("fuse", "root");
    let script = "mkdir -p src/d src/.git; echo 1 > src/d/a.png; chmod 0 src/.git; alice arcfs pack src out.cecal; cp out.cecal old
        echo 22 > src/d/a.png; chmod 0 src/d/a.png; fails alice arcfs pack src out.cecal
        chmod 0 src/d; touch src/b.png; fails alice arcfs pack src out.cecal; cmp out.cecal old";
    as_users(&sandbox(), script).says("a.png: Permission denied").says("src/d: Permission denied");
}

#[test]
fn mount_8_and_fstab_reach_the_helper() {
    needs!("fuse", "root");
    let s = sandbox();
    s.write("mod/d/g", "loose");
    let script = r#"mkdir mnt sbin; ln -s $PWD/bin/arcfs sbin/mount.fuse.arcfs; PATH=$PATH:$PWD/sbin
        echo "$PWD/a,b.cecal $PWD/mnt fuse.arcfs ro,nofail,user,overlay=$PWD/mod,case=insensitive 0 0" > fstab
        mount --bind sbin /sbin; mount -T fstab $PWD/mnt; cat mnt/D/f mnt/d/g; umount mnt
        mount -t fuse.arcfs a,b.cecal mnt; cat mnt/d/f; umount mnt"#;
    assert_eq!(as_users(&s, script).out, "packedloosepacked");
}

#[test]
fn an_ordinary_users_next_mount_fetches_ahead() {
    needs!("fuse", "root", "fusermount3", "prefetch");
    let s = Sandbox::new();
    s.write("a", build::cecal((0..64).map(|at| (at.to_string(), vec![1; 100_000]))));
    let script = r#"export XDG_CACHE_HOME=$PWD/cache XDG_DATA_HOME=$PWD/data
        alice arcfs run a mnt -- sh -c 'cd mnt; cat $(seq 0 63)' > /dev/null
        alice arcfs mount a mnt; pid=$(alice arcfs status mnt | grep -oP 'pid \K\d+')
        until [ $(awk '/rchar/ { print $2 }' /proc/$pid/io) -gt 6000000 ]; do sleep 0.01; done
        alice fusermount3 -u mnt; echo fetched"#;
    as_users(&s, script).prints("fetched");
}
