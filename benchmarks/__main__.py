"""Times Mixwell beside its peers and prints Markdown.

`cases` times every feature through each interface at three sizes (see benchmarks/cases). A cell gives the
quickest of several runs, and how many times faster that is than the fastest peer.
`targets` runs the inputs that have speed targets, and `limits` the largest inputs, most of them on a cluster.
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import json
import pkgutil
import re
import subprocess
import sys
import time
import traceback
from pathlib import Path

from benchmarks import cases, report
from benchmarks.clusters import Interface
from benchmarks.harness import machine_and_versions
from benchmarks.measuring import measure

PROGRAMS = {"targets": ("online", "batch", "iterative"), "limits": ("batch_limits", "iterative_scale")}


def chosen_cases(options):
    """The cases of each module that has any."""
    chosen = {}
    for found in pkgutil.iter_modules(cases.__path__):
        module = importlib.import_module(f"{cases.__name__}.{found.name}")
        for case in getattr(module, "CASES", ()):
            named = re.search(options.only, f"{found.name}: {case.feature}", re.IGNORECASE)
            if named and set(case.interfaces) & set(options.interface):
                chosen.setdefault(module, []).append(case)
    return chosen or sys.exit(f"No case matches {options.only!r}.")


def run_cases(options):
    chosen, rows, failed, causes = chosen_cases(options), [], [], {}
    print(machine_and_versions(*sorted({peer for module in chosen for peer in module.PEERS})))
    for module, own_cases in chosen.items():
        started = time.monotonic()
        report.print_times_head(module.__doc__.splitlines()[0].rstrip("."))
        with contextlib.ExitStack() as stack:
            interfaces = {name: Interface(name, stack) for name in options.interface}
            for case in own_cases:
                try:
                    rows += run_case(case, interfaces, options.size, causes)
                except Exception:  # the other cases still count
                    traceback.print_exc()
                    failed.append(case.feature)
        print(f"{module.__name__} took {time.monotonic() - started:.0f} s", file=sys.stderr)
    report.print_causes(causes)
    report.print_growth(rows)
    if options.json:
        records = [
            {"feature": case.feature} | dataclasses.asdict(result)
            for case, _, results in rows
            for result in results.values()
        ]
        options.json.write_text(json.dumps(records, indent=1))
    return failed


def run_case(case, interfaces, sizes, causes):
    by_interface = {}
    for result in measure(case, [interfaces[name] for name in case.interfaces if name in interfaces], sizes):
        by_interface.setdefault(result.interface, {})[result.size] = result
    rows = [(case, interface, results) for interface, results in by_interface.items()]
    report.print_times(rows, causes)
    return rows


def run_programs(section, options):
    """Each in a process of its own, which no other's peers have patched."""
    failed = []
    for name in PROGRAMS[section]:
        if re.search(options.only, name):
            print(f"\n### {section.capitalize()}: {name}\n", flush=True)
            if subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]):
                failed.append(name)
    return failed


def main():
    sections = {"cases": run_cases} | {
        section: functools.partial(run_programs, section) for section in PROGRAMS
    }
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("section", nargs="*", choices=list(sections), default="cases")
    parser.add_argument("--only", default="", metavar="PATTERN", help="searched for in 'module: feature'")
    parser.add_argument("--size", nargs="+", choices=cases.SIZES, default=cases.SIZES)
    parser.add_argument("--interface", nargs="+", choices=cases.INTERFACES, default=cases.INTERFACES)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write every timing of the cases here")
    options = parser.parse_args()
    chosen = [options.section] if isinstance(options.section, str) else options.section
    failed = [name for section in chosen for name in sections[section](options)]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
