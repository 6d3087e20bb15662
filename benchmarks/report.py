"""The results as Markdown. A row is a case and its results through one interface, by size."""

from benchmarks.cases import SIZES, TEN_TIMES, USUAL
from benchmarks.harness import print_cells, print_table_head, verdict

GROWTH_LIMIT = 12
NOISE_BYTES = 32e6  # allocators keep about this much, so a smaller rise counts as this


def _short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.{3 if number >= 1 else 2}g}"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{_short(seconds * scale)} {unit}"


def print_times_head(title):
    print(f"\n### {title}")
    print_table_head("Feature and sizes", "Interface", *map(str.capitalize, SIZES), "Quality", "Target")


def print_times(rows, causes):
    """The rows of one case. `causes` numbers each reason for which a peer wins, and gains the new ones."""
    for place, (case, interface, results) in enumerate(rows):
        amounts = (f"{amount:,}" if isinstance(amount, int) else str(amount or "–") for amount in case.sizes)
        usual = results.get(USUAL)
        print_cells(
            "" if place else f"{case.feature}: {' / '.join(amounts)} {case.unit}",
            interface,
            *(_time_and_ratio(case, results[size], causes) if size in results else "" for size in SIZES),
            _qualities(usual or next(iter(results.values()))),
            _verdict(case.target_at(interface), usual),
        )


def _time_and_ratio(case, result, causes):
    if not result.peers:
        return duration(result.ours.seconds)
    cell = f"{duration(result.ours.seconds)}, {_short(result.ratio)}× {result.fastest_peer}"
    if result.ratio >= 1:
        return cell
    cause = case.cause_at(result.interface, result.size) or "**not stated**"
    return f"{cell} [{causes.setdefault(cause[0].upper() + cause[1:], len(causes) + 1)}]"


def _qualities(result):
    peer = result.peers and result.peers[result.fastest_peer].quality
    return result.ours.quality + (f" (peer {peer})" if peer else "")


def _verdict(target, usual):
    return verdict(usual.ratio, target) if usual and usual.peers else ""


def print_causes(causes):
    print("\n### Why a peer wins\n")
    for cause, number in causes.items():
        print(f"{number}. {cause}.")


def print_growth(rows):
    growths = []
    for case, interface, results in rows:
        if case.linear and {USUAL, TEN_TIMES} <= results.keys():
            usual, large = results[USUAL].ours, results[TEN_TIMES].ours
            memory = max(large.peak_bytes, NOISE_BYTES) / max(usual.peak_bytes, NOISE_BYTES)
            growths.append((large.seconds / usual.seconds, memory, large.peak_bytes, case.feature, interface))
    missed = [growth for growth in growths if max(growth[:2]) > GROWTH_LIMIT]
    print("\n### Growth from usual to ten-times\n")
    print(
        f"{len(growths) - len(missed)} of {len(growths)} linear cases stay within {GROWTH_LIMIT}× the time and memory."
    )
    if missed:
        print_table_head("Missed", "Interface", "Time", "Memory", "Peak at ten-times")
    for time, memory, peak, feature, interface in sorted(missed, key=lambda growth: -max(growth[:2])):
        print_cells(feature, interface, f"{time:.1f}×", f"{memory:.1f}×", f"{peak / 1e6:,.0f} MB")
