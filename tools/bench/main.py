"""Races arcfs against other archive mounters, and prints medians and ratios."""

import argparse
import os
import re
import shutil
import signal
import sys
from pathlib import Path

import report
from cases import CASES, Bench
from data import CONTENDERS, Data
from machine import PROJECT, describe, forget_orders
from playing import PLAY_CASES

CASES.update(PLAY_CASES)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="samples of each figure (default: 5)")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES), help="only these cases")
    parser.add_argument("--without", nargs="+", default=[], metavar="WORD", help="skip contenders with this in their name")
    parser.add_argument("--data", type=Path, default=PROJECT / "target/bench", help="where to keep about 20 GiB of data")
    parser.add_argument("--write-docs", action="store_true", help="put the tables and the chart into docs/")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    # Unmount on these as on Ctrl-C.
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)

    options.data.mkdir(parents=True, exist_ok=True)
    os.environ["XDG_CACHE_HOME"] = str(options.data.resolve() / "cache")
    os.environ["XDG_DATA_HOME"] = str(options.data.resolve() / "share")
    if not shutil.which("erofsfuse"):
        print("erofsfuse is not installed, and is left out; Debian has it from 13 on", file=sys.stderr)
        options.without.append("erofsfuse")
    contenders = [it for it in CONTENDERS if not any(word in it.name for word in options.without)]
    bench = Bench(Data(options.data.resolve()), contenders)
    for case in options.cases:
        for number in range(options.rounds):
            print(f"{case}, round {number + 1}", file=sys.stderr)
            forget_orders()
            CASES[case](bench)

    text = f"Medians of {options.rounds} round{'s' * (options.rounds > 1)} on {describe()}.\n\n{report.tables(bench.samples, bench.server_times)}"
    print(text)
    if options.write_docs:
        page = PROJECT / "docs/performance.md"
        between = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- end -->)", re.DOTALL)
        page.write_text(between.sub(lambda _: text, page.read_text()))
        (PROJECT / "docs/performance.svg").write_text(report.chart(bench.samples))


if __name__ == "__main__":
    main()
