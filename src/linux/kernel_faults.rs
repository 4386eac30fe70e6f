//! Tells from the kernel's version whether it may have one of two faults that a mount can run into.
//!
//! Many distributions show 0 as the last number, whatever fixes they have taken. That leaves a doubt, and in
//! doubt the answer is yes.

use std::sync::LazyLock;

/// The three numbers at the start of a kernel's release, such as 6, 12 and 64.
type Version = [u32; 3];

static RUNNING: LazyLock<Version> = LazyLock::new(|| {
    parse(&std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default())
});

/// The first release of each series that has the fix. All series after the last have it too.
const DEADLOCK_FIXED: [Version; 4] = [[6, 1, 160], [6, 12, 64], [6, 18, 3], [6, 19, 0]];
const STALE_MEMORY_FIXED: [Version; 3] = [[6, 1, 107], [6, 10, 7], [6, 11, 0]];

fn parse(release: &str) -> Version {
    let digits = release.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next();
    let mut numbers = digits.unwrap_or_default().split('.').map(|part| part.parse().unwrap_or(0));
    std::array::from_fn(|_| numbers.next().unwrap_or(0))
}

fn lacks_fix(version: Version, fixed: &[Version]) -> bool {
    let is_in_fixed_series =
        fixed.iter().any(|first| first[..2] == version[..2] && version >= *first);
    !is_in_fixed_series && fixed.last().is_some_and(|last| version < *last)
}

/// Whether a mount that skips opens can deadlock under memory pressure (CVE-2025-68821).
pub fn may_deadlock_without_opens() -> bool {
    lacks_fix(*RUNNING, &DEADLOCK_FIXED)
}

/// Whether a file whose content was sent ahead can show stale memory past its end (CVE-2024-44947).
pub fn may_show_stale_memory() -> bool {
    lacks_fix(*RUNNING, &STALE_MEMORY_FIXED)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_is_trusted_only_if_its_version_proves_the_fix() {
        for (release, may_deadlock, may_show_stale_memory) in [
            ("5.15.0-91-generic", true, true),
            ("6.1.0-59-amd64", true, true),
            ("6.1.160", false, false),
            ("6.8.0-45-generic", true, true),
            ("6.11.11-valve24-2-neptune", true, false),
            ("6.12.63+deb13-amd64", true, false),
            ("6.12.122+deb12-amd64\n", false, false),
            ("6.18.2-arch2-1", true, false),
            ("6.18.3", false, false),
            ("6.19.0", false, false),
            ("7.3.0", false, false),
            ("", true, true),
        ] {
            assert_eq!(lacks_fix(parse(release), &DEADLOCK_FIXED), may_deadlock, "{release}");
            assert_eq!(
                lacks_fix(parse(release), &STALE_MEMORY_FIXED),
                may_show_stale_memory,
                "{release}"
            );
        }
    }
}
