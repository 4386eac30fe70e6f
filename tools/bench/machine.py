"""Running commands with a time limit, and mounts that always go again."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
ARCFS = Path(os.environ.get("ARCFS", PROJECT / "target/release/arcfs"))
WORKLOAD = PROJECT / "target/release/examples/workload"
LIMIT = 600


def run(*command: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True, timeout=LIMIT)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout[:2000]}{done.stderr}")
    return done.stdout


def timed(*command: object) -> float:
    """Milliseconds, from start to exit."""
    started = time.perf_counter()
    run(*command)
    return (time.perf_counter() - started) * 1000


def workload(*arguments: object) -> tuple[float, int]:
    """The milliseconds that the loop itself took, and its check figure."""
    milliseconds, figure = run(WORKLOAD, *arguments).split()
    return float(milliseconds), int(figure)


def drop_caches(pages: bool) -> None:
    os.sync()
    Path("/proc/sys/vm/drop_caches").write_text("3" if pages else "2")


def touch_memory(megabytes: int) -> None:
    """In a virtual machine, the first use of a free page can cost more than the read that fills it.
    Using some just before keeps that from falling on whichever contender comes first."""
    run("dd", "if=/dev/zero", "of=/dev/shm/arcfs-bench", "bs=1M", f"count={megabytes}")
    os.remove("/dev/shm/arcfs-bench")


def warm(path: Path) -> None:
    """Brings a file, or a folder's files, into the page cache."""
    if path.is_dir():
        workload("read", path)
    else:
        run("dd", f"if={path}", "of=/dev/null", "bs=1M")


@contextmanager
def mounted(point: Path, *command: object) -> Iterator[Path]:
    """Runs `command` with the mount point as its last argument."""
    point.mkdir(exist_ok=True)
    try:
        quiet = subprocess.DEVNULL
        # With a time limit, `wait` polls, which would blur a short mount's time.
        subprocess.run(["timeout", str(LIMIT), *map(str, command), point], stdout=quiet, stderr=quiet, check=True)
        deadline = time.monotonic() + 60
        while f" {point} " not in Path("/proc/self/mountinfo").read_text():
            assert time.monotonic() < deadline, f"{command[0]} did not mount"
            time.sleep(0.0005)
        yield point
    finally:
        subprocess.run(["umount", "-l", point], capture_output=True, timeout=LIMIT)


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "unknown processor")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    kernel = os.uname().release.split("-")[0]
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, Linux {kernel}"
