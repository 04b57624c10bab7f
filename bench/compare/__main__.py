"""Runs the same workloads against several brokers and prints the medians.

Every run gets a fresh broker on loopback, in an empty folder. Rounds are
interleaved, so that a slow minute on the machine is spread over all brokers.
"""

import argparse
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

import jms
from brokers import BROKERS, DEFAULT_BROKERS, Mosquitto
from chart import draw
from report import print_tables, summarize
from results import Results
from running import Run, Runner, count_of
from servers import PORT_RANGE, ROOT, Missing
from workloads import GROUPS, WORKLOADS


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"unknown {', '.join(unknown)}; choose from {', '.join(known)}")
        return text.split(",")
    return parse


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="compare", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("-b", "--brokers", type=names_from(BROKERS), help=", ".join(BROKERS))
    add("-w", "--workloads", type=names_from([*GROUPS, *WORKLOADS]), default=["core", "users"],
        help=f"the groups {', '.join(GROUPS)}, or {', '.join(WORKLOADS)} (core,users)")
    add("-r", "--rounds", type=int, default=3, help="runs of each workload on each broker (3)")
    add("-d", "--duration", type=float, default=3, help="seconds measured in each run (3)")
    add("--sustain", type=float, default=600, help="seconds measured in the sustained workload (600)")
    add("--warmup", type=float, help="seconds of load before measuring (1; RabbitMQ 2; ActiveMQ 45; JMS at least 20)")
    add("--size", type=int, default=0, help="body bytes (128; backlog 1024)")
    add("--inflight", type=int, default=4000, help="most undelivered messages (4000)")
    add("--backlog", type=int, help="messages in the backlog workload (100000)")
    add("--connections", type=int, help="connections in the idle workload (10000)")
    add("--scale", type=float, default=1, help="multiplies devices, connections, subscriptions and what is stored (1)")
    add("--timeout", type=int, help="seconds allowed for one load (its duration and 70 more; up to 1800 if it is large)")
    add("--port", type=int, default=21000, help=f"first of the {PORT_RANGE} ports to use (21000)")
    add("--dir", type=os.path.abspath, help="where brokers keep their data; use a real disk (the temporary folder)")
    add("--json", metavar="FILE", type=Path, help="also write every run and the medians here")
    add("--svg", metavar="FILE", type=Path, help="also draw Trestle's rates beside the best peer's here")
    add("--from", dest="saved", metavar="FILE", type=Path, nargs="+", help="run nothing, and report what --json wrote")
    add("--list", action="store_true", help="show which brokers are installed and how to get the rest, and stop")
    options = parser.parse_args()
    options.brokers = options.brokers or list(BROKERS if options.list else DEFAULT_BROKERS)
    options.workloads = list(dict.fromkeys(name for word in options.workloads for name in GROUPS.get(word, [word])))
    return options


def build_loadgen(folder: Path) -> Path:
    program = folder / "loadgen"
    command = ["go", "build", "-buildvcs=false", "-o", str(program), "./bench/loadgen"]
    if not shutil.which("go") or subprocess.run(command, cwd=ROOT).returncode != 0:
        sys.exit("compare: cannot build bench/loadgen, which needs Go and Linux")
    return program


def run_rounds(options: argparse.Namespace, paths: dict[str, str]) -> list[Run]:
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    sockets = [count_of(WORKLOADS[name], options) for name in options.workloads if WORKLOADS[name].many_connections]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard_limit, 2 * max([32768, *sockets])), hard_limit))
    runs: list[Run] = []
    with tempfile.TemporaryDirectory(prefix="bench-tools-") as tools:
        runner = Runner(options, build_loadgen(Path(tools)))
        for round_number in range(1, options.rounds + 1):
            order = list(paths if round_number % 2 else reversed(paths))
            for workload in (WORKLOADS[name] for name in options.workloads):
                for name in order:
                    if BROKERS[name].runs(paths[name], workload):
                        run = runner.run(BROKERS[name], paths[name], workload)
                        runs.append({**run, "workload": workload.name, "broker": name, "round": round_number})
                        print(json.dumps(runs[-1]), file=sys.stderr, flush=True)
    return runs


def find_brokers(options: argparse.Namespace, results: Results) -> dict[str, str]:
    """Returns the installed brokers' paths, and notes their versions."""
    paths: dict[str, str] = {}
    for name in options.brokers:
        kind = BROKERS[name]
        try:
            path = kind.find()
            results.versions[name] = kind.version(path) + (f" on {kind.store.version()}" if kind.store else "")
        except Missing as advice:
            results.missing[name] = str(advice)
            print(f"- {name} is missing: {advice}", flush=True)
        else:
            paths[name] = path
            if options.list:
                print(f"- {name} {results.versions[name]}: {path}")
    return paths


def runnable(workloads: list[str]) -> list[str]:
    """Leaves out the workloads that need a program which is not installed."""
    needed: list[tuple[str, Callable[[], object], list[str]]] = [
        ("the client for the JMS workloads", jms.require_client, [name for name in workloads if WORKLOADS[name].jms]),
        ("the Mosquitto to bridge to", Mosquitto.find, [name for name in workloads if WORKLOADS[name].needs == "mqtt-bridge"]),
    ]
    for program, require, users in needed:
        try:
            if users:
                require()
        except Missing as advice:
            print(f"- {program} is missing: {advice}", flush=True)
            workloads = [name for name in workloads if name not in users]
    return workloads


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # unwind, so that the servers are stopped

    results = Results()
    if options.saved:
        for file in options.saved:
            results.merge(file)
    else:
        paths = find_brokers(options, results)
        options.workloads = runnable(options.workloads)
        if options.list:
            return 0
        results.runs = run_rounds(options, paths)
    if not results.runs:
        sys.exit("compare: no installed broker among those chosen runs these workloads")

    if options.json:
        results.save(options.json)
    rows = summarize(results.runs)
    print_tables(rows, results.versions)
    if options.svg:
        options.svg.write_text(draw(rows), encoding="utf-8")
    return int(any(row.errors for row in rows if not BROKERS[row.broker].peer))


if __name__ == "__main__":
    sys.exit(main())
