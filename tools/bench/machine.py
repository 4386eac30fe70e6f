"""Running commands with a time limit, and mounts that always go again."""

import mmap
import os
import subprocess
import time
from collections.abc import Callable, Iterator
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


def peak_megabytes(*command: object) -> float:
    """The largest resident size of the command. A child of this process would count this one's peak as its own."""
    words = ["timeout", str(LIMIT), "time", "--format", "%M", *map(str, command)]
    report = subprocess.run(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=True).stderr
    return int(report.split()[-1]) * 1024 / 1e6


def until_drawn(folder: Path, *command: object) -> float:
    """Milliseconds, until a program has drawn more than a pointer on a black screen of its own."""
    quiet = subprocess.DEVNULL
    screen = ["timeout", str(LIMIT), "Xvfb", "-displayfd", "1", "-screen", "0", "800x600x24", "-br", "-fbdir", folder]
    with subprocess.Popen(screen, stdout=subprocess.PIPE, stderr=quiet, text=True) as server:
        display = {**os.environ, "DISPLAY": f":{next(iter(server.stdout or ())).strip()}"}
        with open(folder / "Xvfb_screen0", "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pixels:
            started = time.perf_counter()
            with subprocess.Popen(["timeout", "60", *map(str, command)], env=display, stdout=quiet, stderr=quiet) as program:
                while sum(map(bool, pixels[-1_600_000::4004])) < 40 and program.poll() is None:
                    time.sleep(0.002)
                milliseconds, has_drawn = (time.perf_counter() - started) * 1000, program.poll() is None
                # A program ends with its screen.
                server.terminate()
    assert has_drawn, f"{command[0]} drew nothing"
    return milliseconds


def server_clock(point: Path) -> Callable[[], float]:
    """Gives the milliseconds of processor time that the server of a mount has had since its start."""
    pid = int(os.getxattr(point, "user.arcfs.pid"))
    # What clock_getcpuclockid computes, which Python lacks.
    return lambda: time.clock_gettime(~pid << 3 | 2) * 1000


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


def forget_orders() -> None:
    run("rm", "-rf", Path(os.environ["XDG_CACHE_HOME"]) / "arcfs")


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
        # That waits for the server, which writes down the order of its reads as it ends.
        if command[0] == ARCFS:
            subprocess.run([ARCFS, "unmount", point], capture_output=True, timeout=LIMIT)
        subprocess.run(["umount", "-l", point], capture_output=True, timeout=LIMIT)


def describe() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.split(": ")[1] for line in lines if line.startswith("model name")), "unknown processor")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    kernel = os.uname().release.split("-")[0]
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, Linux {kernel}"
