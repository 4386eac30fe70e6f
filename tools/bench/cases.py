"""What is measured. Each case takes one sample of each of its rows, for each contender in turn."""

import json
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from data import CECAL, FOLDER, FUSE_ZIP, PAK, PCK, SQUASHFUSE, VPK, Contender, Data, small_paths
from machine import (
    ARCFS,
    LIMIT,
    WORKLOAD,
    drop_caches,
    forget_orders,
    mounted,
    peak_megabytes,
    run,
    server_clock,
    timed,
    touch_memory,
    until_drawn,
    warm,
    workload,
)
from report import Samples


@cache
def expected(*arguments: object) -> int:
    return workload(*arguments)[1]


@dataclass
class Bench:
    data: Data
    contenders: list[Contender]
    samples: Samples = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))
    server_times: Samples = field(default_factory=lambda: defaultdict(lambda: defaultdict(list)))

    def record(self, row: str, name: str, value: float) -> None:
        self.samples[row][name].append(value)

    def loop(self, row: str, name: str, kind: str, point: Path, source: Path, *rest: object) -> None:
        """Times a workload, which must come to the same figure as on the source folder."""
        clock = server_clock(point) if name.startswith("arcfs") else float
        # What a fresh mount has fetched ahead counts too.
        before = clock() if row.endswith("again") else 0
        milliseconds, figure = workload(kind, point, *rest)
        self.server_times[row][name].append(clock() - before)
        assert figure == expected(kind, source, *rest), f"{name}: wrong sizes in '{row}'"
        self.record(row, name, milliseconds)

    def check_bytes(self, name: str, point: Path, source: Path) -> None:
        assert workload("digest", point)[1] == expected("digest", source), f"{name}: wrong bytes"

    @contextmanager
    def fresh(self, contender: Contender, folder: Path, cold: bool = False) -> Iterator[Path]:
        image = contender.image(folder)
        if cold:
            drop_caches(pages=True)
        else:
            warm(image)
        touch_memory(1200 if folder == self.data.large() else 500)
        with mounted(self.data.root / "mnt", *contender.command, image) as point:
            yield point


def walk(bench: Bench) -> None:
    for contender in bench.contenders:
        with bench.fresh(contender, bench.data.small()) as point:
            bench.loop("stat walk of S", contender.name, "stat", point, bench.data.small())


def read_set(bench: Bench, label: str, source: Path, again: bool = False, cold: bool = False) -> None:
    for contender in bench.contenders:
        with bench.fresh(contender, source, cold) as point:
            bench.loop(label, contender.name, "read", point, source)
            if again:
                bench.loop(f"{label} again", contender.name, "read", point, source)
            if not cold:
                bench.check_bytes(contender.name, point, source)


def large(bench: Bench) -> None:
    """By default arcfs checks files this large as they are read. A second row has it check them first."""
    source = bench.data.large()
    read_set(bench, "read L", source)
    checking = {it: replace(it, command=(*it.command, "--verify", "always")) for it in (CECAL, PAK)}
    contenders = [checking.get(it, it) for it in bench.contenders if it in (*checking, SQUASHFUSE)]
    read_set(replace(bench, contenders=contenders), "read L, checked first", source)


def diff(bench: Bench) -> None:
    warm(bench.data.small())
    # diff would see that the plain folder is the source itself, and read nothing.
    for contender in (it for it in bench.contenders if it != FOLDER):
        with bench.fresh(contender, bench.data.small()) as point:
            bench.record("diff -r of S", contender.name, timed("diff", "-r", bench.data.small(), point))


def paths(bench: Bench) -> None:
    for contender in bench.contenders:
        with bench.fresh(contender, bench.data.small()) as point:
            for row in ("5,000 of S by path", "5,000 of S by path again"):
                bench.loop(row, contender.name, "paths", point, bench.data.small(), bench.data.random_paths())
        with bench.fresh(contender, bench.data.small()) as point:
            bench.loop("5,000 by path, next mount", contender.name, "paths", point, bench.data.small(), bench.data.random_paths())


def four_readers(bench: Bench) -> None:
    small, order = bench.data.small(), bench.data.random_paths()
    for contender in bench.contenders:
        with bench.fresh(contender, small) as point:
            bench.loop("5,000 by path, four readers", contender.name, "readers", point, small, order)


def seek(bench: Bench) -> None:
    for contender in bench.contenders:
        with bench.fresh(contender, bench.data.large()) as point:
            bench.loop("10,000 random pages of L", contender.name, "seek", point, bench.data.large(), "large0.oct")


def real_game(bench: Bench) -> None:
    """From the start of the command until Neverball has drawn its first level."""
    folder = bench.data.installed_game()
    warm(folder)
    script = 'cd "$0" && HOME=$0/.. NEVERBALL_DATA=$0/data SDL_AUDIODRIVER=dummy exec ./neverball --level data/map-easy/easy.sol'
    game = ("sh", "-c", script, folder / "game")
    commands = {"arcfs play": (ARCFS, "play", folder / "game", folder / "mod", "--", *game), "plain disk": game}
    # The first start fills the graphics driver's caches.
    until_drawn(bench.data.root, *game)
    for name, command in 2 * list(commands.items()):
        bench.record("Neverball, to its first level", name, until_drawn(bench.data.root, *command))


def release(bench: Bench) -> None:
    root, row = bench.data.root, "compare two builds of S"
    old, new = CECAL.image(bench.data.small()), bench.data.next_build()
    warm(old)
    warm(new)
    differs = ("sh", "-c", '"$@"; test $? = 1', "sh")
    bench.record(row, "arcfs diff --stat", timed(*differs, ARCFS, "diff", "--stat", old, new))
    touch_memory(900)
    with mounted(root / "lower", *CECAL.command, old) as a, mounted(root / "mnt", *CECAL.command, new) as b:
        bench.record(row, "diff -r of mounts", timed(*differs, "diff", "-rq", a, b))


def previews(bench: Bench) -> None:
    image, names = PAK.image(bench.data.textures()), bench.data.root / "texture-paths"
    warm(image)
    for name, options, suffix in (("arcfs", (), ""), ("with previews", ("--previews",), ".png")):
        forget_orders()
        names.write_text("\n".join(path + suffix for path in small_paths()[:5000]))
        started = time.perf_counter()
        with mounted(bench.data.root / "mnt", *PAK.command, *options, image) as point:
            workload("stat", point)
            bench.record("mount and walk 5,000 textures", name, (time.perf_counter() - started) * 1000)
        touch_memory(900)
        with mounted(bench.data.root / "mnt", *PAK.command, *options, image) as point:
            bench.record("read them, or their previews", name, workload("paths", point, names)[0])


def serve(bench: Bench) -> None:
    """Only large files are copied, since with small ones rclone mostly times its own pause between requests."""
    out, rclone = bench.data.root / "out", ("env", "RCLONE_WEBDAV_PACER_MIN_SLEEP=0", "rclone", "--config", "")
    source = bench.data.large()
    servers = {
        "arcfs serve": (ARCFS, "serve", CECAL.image(source)),
        "rclone serve": (*rclone, "serve", "webdav", "--read-only", "--addr", "127.0.0.1:0", source),
    }
    warm(source)
    warm(CECAL.image(source))
    for name, command in servers.items():
        run("rm", "-rf", out)
        touch_memory(1200)
        words = ["timeout", str(LIMIT), *map(str, command)]
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
            try:
                url = next(word for line in server.stdout or () for word in line.split() if "http://" in word)
                copy = (*rclone, "copy", "--webdav-url", url.strip("[]"), ":webdav:", out)
                bench.record("rclone copy of L", name, timed(*copy))
            finally:
                server.terminate()
        bench.check_bytes(name, out, source)
    run("rm", "-rf", out)


def pack_memory(bench: Bench) -> None:
    out = bench.data.root / "out"
    for label, source in (("loose files", bench.data.million()), ("entries of a pak", bench.data.index("pak", 1_000_000))):
        run("rm", "-rf", out)
        peak = peak_megabytes(ARCFS, "pack", source, out / "a.cecal", "--all")
        bench.record(f"peak memory to pack 1,000,000 {label}", "MB", peak)
    run("rm", "-rf", out)


def overlay(bench: Bench) -> None:
    root, small, loose = bench.data.root, bench.data.small(), bench.data.overlay()

    @contextmanager
    def ours() -> Iterator[Path]:
        with mounted(root / "mnt", ARCFS, "mount", CECAL.image(small), loose) as point:
            yield point

    @contextmanager
    def theirs() -> Iterator[Path]:
        with mounted(root / "lower", *SQUASHFUSE.command, SQUASHFUSE.image(small)) as lower:
            with mounted(root / "mnt", "fuse-overlayfs", "-o", f"lowerdir={loose}:{lower}") as point:
                yield point

    for path in (loose, CECAL.image(small), SQUASHFUSE.image(small)):
        warm(path)
    for row, kind in (("walk S under an overlay", "stat"), ("read S under an overlay", "read")):
        figures = set()
        for name, stack in ((CECAL.name, ours), ("fuse-overlayfs", theirs)):
            touch_memory(900)
            with stack() as point:
                milliseconds, figure = workload(kind, point)
                figures.add(workload("digest", point)[1] if kind == "read" else figure)
                bench.record(row, name, milliseconds)
        assert len(figures) == 1, "the two overlays differ"


def write(bench: Bench) -> None:
    root, small = bench.data.root, bench.data.small()
    out = root / "out"

    @contextmanager
    def ours() -> Iterator[Path]:
        with mounted(root / "mnt", ARCFS, "mount", "--write", out / "upper", CECAL.image(small)) as point:
            yield point

    @contextmanager
    def theirs() -> Iterator[Path]:
        with mounted(root / "lower", *SQUASHFUSE.command, SQUASHFUSE.image(small)) as lower:
            folders = f"lowerdir={lower},upperdir={out}/upper,workdir={out}/work"
            with mounted(root / "mnt", "fuse-overlayfs", "-o", folders) as point:
                yield point

    for row, count, size in (("write 5,000 files of 16 KiB", 5000, 16 << 10), ("write one file of 1 GiB", 1, 1 << 30)):
        digests = set()
        for name, stack in ((CECAL.name, ours), ("fuse-overlayfs", theirs)):
            run("rm", "-rf", out)
            run("mkdir", "-p", out / "upper", out / "work")
            run("sync")
            touch_memory(2400 if count == 1 else 400)
            with stack() as point:
                bench.record(row, name, workload("write", point, count, size)[0])
                digests.add(workload("digest", point / "saves0")[1])
        assert len(digests) == 1, "the two write layers differ"
    run("rm", "-rf", out)


def play(bench: Bench) -> None:
    """From the start of arcfs until it has unmounted, with the first byte of one file read between."""
    game, loose = bench.data.volume_game(), bench.data.overlay()
    segment = game / "res/eda18e57f4796c04.vol"
    commands = {
        "arcfs play": ("play", game, loose, "--", "head", "-c1", segment),
        "mount": ("run", game / "res", loose, game.parent / "mnt", "--", "head", "-c1", game.parent / "mnt" / small_paths()[0]),
    }
    for name, command in 3 * list(commands.items()):
        bench.record("start on a volume of 2 GiB", name, timed("sh", "-c", '"$@" >/dev/null', "sh", ARCFS, *command))
        time.sleep(0.1)


def play_godot(bench: Bench) -> None:
    """The same, for a Godot pack."""
    game, loose = bench.data.godot_game(), bench.data.overlay()
    point = game.parent / "mnt"
    commands = {
        "arcfs play": ("play", game, loose, "--", "head", "-c1", game / "game.pck"),
        "mount": ("run", game / "game.pck", loose, point, "--", "head", "-c1", point / small_paths()[0]),
    }
    for name, command in 3 * list(commands.items()):
        bench.record("start on a Godot pack of 2 GiB", name, timed("sh", "-c", '"$@" >/dev/null', "sh", ARCFS, *command))
        time.sleep(0.1)


def packs(bench: Bench) -> None:
    small = bench.data.small()

    def read(contender: Contender, verify: str) -> float:
        forget_orders()
        with bench.fresh(replace(contender, command=(*contender.command, "--verify", verify)), small) as point:
            milliseconds, _ = workload("read", point)
            bench.check_bytes(contender.name, point, small)
            return milliseconds

    cecal = read(CECAL, "never")
    for contender, label in ((PCK, "a Godot pack"), (VPK, "a VPK")):
        unchecked = read(contender, "never")
        bench.record(f"read S unchecked, {label}", "cecal", cecal)
        bench.record(f"read S unchecked, {label}", contender.extension[1:], unchecked)
        bench.record(f"the checks of {label}, reading S", "without", unchecked)
        bench.record(f"the checks of {label}, reading S", "with", read(contender, "auto"))


def compressed(bench: Bench) -> None:
    data, point, out = bench.data, bench.data.root / "mnt", bench.data.root / "out"
    for name, command in (("arcfs zip", (ARCFS, "mount")), (FUSE_ZIP.name, FUSE_ZIP.command)):
        warm(data.deflated())
        touch_memory(500)
        with mounted(point, *command, data.deflated()):
            bench.loop("read T, deflated", name, "read", point, data.text())
            bench.check_bytes(name, point, data.text())

    row = "read T in shuffled order, from a solid 7z"
    warm(data.solid())
    touch_memory(900)
    with mounted(point, ARCFS, "mount", data.solid()):
        bench.loop(row, "arcfs 7z", "paths", point, data.text(), data.shuffled_paths())
        bench.check_bytes("arcfs 7z", point, data.text())
    run("rm", "-rf", out)
    touch_memory(900)
    bench.record(row, "7z x", timed("7z", "x", f"-o{out}", data.solid()))
    run("rm", "-rf", out)


def mods(bench: Bench) -> None:
    root, folder = bench.data.root, bench.data.mods()
    lines, listing = [f"mods/{mod.name}" for mod in sorted(folder.iterdir())], root / "mods.txt"
    listing.write_text("\n".join(lines))
    warm(folder)
    started = time.perf_counter()
    with mounted(root / "mnt", ARCFS, "mount", "--mods", listing, CECAL.image(bench.data.small())) as point:
        bench.record("mount 1,000 mods", "ms", (time.perf_counter() - started) * 1000)
        file = point / small_paths()[0]
        before, started = file.read_bytes(), time.perf_counter()
        listing.write_text("\n".join(lines[1:]))
        while file.read_bytes() == before:
            assert time.perf_counter() < started + 60, "the list was not followed"
            time.sleep(0.002)
        bench.record("a change to their list shows", "ms", (time.perf_counter() - started) * 1000)


def merge(bench: Bench) -> None:
    folder = bench.data.tables()
    warm(folder)
    play = (ARCFS, "play", "-q", folder / "game", "--mods", folder / "mods")
    for name, options in (("arcfs", ()), ("with --merge", ("--merge", "--strict"))):
        bench.record("start with 50 mods of one JSON file", name, timed(*play, *options, "--", "true"))


def first_file(bench: Bench) -> None:
    small, path = bench.data.small(), small_paths()[12_345]
    for contender in bench.contenders:
        image = contender.image(small)
        warm(image)
        for _ in range(3):
            started = time.perf_counter()
            with mounted(bench.data.root / "mnt", *contender.command, image) as point:
                content = (point / path).read_bytes()
                bench.record("mount S, read one file", contender.name, (time.perf_counter() - started) * 1000)
            assert content == (small / path).read_bytes()
            time.sleep(0.1)


def heap(point: Path) -> int:
    """The server's anonymous resident memory, in bytes."""
    pid = json.loads(run(ARCFS, "status", "--json", point))["mounts"][0]["pid"]
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))


def scale(bench: Bench) -> None:
    for name, form in (("cecal", "cecal"), ("pak", "pak"), ("volume", "volume"), ("volume, unnamed", "volume")):
        for count in (100_000, 1_000_000):
            image = bench.data.index(form, count)
            names = ("--names", image.with_suffix(".names")) if name == "volume" else ()
            warm(image)
            started = time.perf_counter()
            with mounted(bench.data.root / "mnt", ARCFS, "mount", *names, image) as point:
                bench.record(f"mount {name}", f"{count:,} entries", (time.perf_counter() - started) * 1000)
                time.sleep(0.2)
                if count == 1_000_000:
                    bench.record(f"heap an entry, {name}", "bytes", heap(point) / count)
            time.sleep(0.1)


def check(bench: Bench) -> None:
    (vector, ours), (scalar, theirs) = workload("keystream", "vector"), workload("keystream", "scalar")
    assert ours == theirs, "the two keystreams differ"
    bench.record("pak keystream, 1 GiB", "arcfs", vector)
    bench.record("pak keystream, 1 GiB", "scalar loop", scalar)
    image = PAK.image(bench.data.small())
    warm(image)
    bench.record("verify S as a pak", "arcfs", timed(ARCFS, "verify", image))
    bench.record("verify S as a pak", "serial check", timed(WORKLOAD, "check", image))


def pack(bench: Bench) -> None:
    out = bench.data.root / "out"
    for label, source in (("S", bench.data.small()), ("L", bench.data.large())):
        warm(source)
        tar = ("sh", "-c", 'tar cf "$0" -C "$1" . && sync "$0"', out / "a.tar", source)
        packs = {form: (ARCFS, "pack", source, out / f"a.{form}", "--all") for form in ("pak", "cecal")}
        for name, command in (("tar and fsync", tar), *packs.items()):
            run("rm", "-rf", out)
            out.mkdir()
            run("sync")
            touch_memory(1200 if label == "L" else 500)
            milliseconds = timed(*command)
            for form in packs:
                if name in (form, "tar and fsync"):
                    bench.record(f"pack {label} as {form}", "arcfs" if name == form else name, milliseconds)
        if label == "S":
            bench.record("pack S, nothing changed", "arcfs", timed(*packs["cecal"]))
            bench.record("pack S, nothing changed", "find", timed("find", source, "-fprintf", "/dev/null", "%s %T@\n"))
    run("rm", "-rf", out)


def live(bench: Bench) -> None:
    layers, point = bench.data.layers(), bench.data.root / "mnt"
    edited = layers[-1] / "dir0/edited"
    workload("stat", layers[0].parent)
    started = time.perf_counter()
    with mounted(point, ARCFS, "mount", *layers):
        bench.record("mount 200 loose layers of 500 files", "ms", (time.perf_counter() - started) * 1000)
        delays = [float(line.split()[0]) for line in run(WORKLOAD, "edit", edited, point / "dir0/edited").splitlines()]
    edited.unlink()
    bench.record("an edit shows through them, median", "ms", statistics.median(delays))
    bench.record("an edit shows through them, 99th percentile", "ms", statistics.quantiles(delays, n=100)[98])

    names = bench.data.root / "lowest-paths"
    names.write_text("\n".join(str(file.relative_to(layers[0])) for file in layers[0].rglob("*.oct")))
    for name, stack in (("200 layers", layers), ("1 layer", layers[:1])):
        with mounted(point, ARCFS, "mount", "--no-preload", *stack):
            bench.record("500 loose files by path", name, workload("paths", point, names)[0])


CASES: dict[str, Callable[[Bench], None]] = {
    "walk": walk,
    "read": lambda bench: read_set(bench, "read S", bench.data.small(), again=True),
    "diff": diff,
    "paths": paths,
    "readers": four_readers,
    "seek": seek,
    "large": large,
    "game": lambda bench: read_set(bench, "read Neverball", bench.data.game()),
    "first-file": first_file,
    "overlay": overlay,
    "write": write,
    "play": play,
    "play-godot": play_godot,
    "packs": packs,
    "real-game": real_game,
    "release": release,
    "previews": previews,
    "serve": serve,
    "compressed": compressed,
    "mods": mods,
    "merge": merge,
    "scale": scale,
    "check": check,
    "pack": pack,
    "pack-memory": pack_memory,
    "live": live,
    "cold": lambda bench: read_set(bench, "read S, cold cache", bench.data.small(), cold=True),
}
