"""The results as Markdown. A row is a case and its results through one interface, by size."""

from benchmarks.cases import SIZES, TEN_TIMES, USUAL

GROWTH_LIMIT = 12
NOISE_BYTES = 32e6  # allocators keep about this much, so a smaller rise counts as this


def print_table_head(*columns):
    print(f"\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def print_cells(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def _short(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.{3 if number >= 1 else 2}g}"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 0.9995e-3 else (1e6, "µs")
    return f"{_short(seconds * scale)} {unit}"


def print_times_head(title):
    print(f"\n### {title}")
    print_table_head("Feature", "Sizes", "Interface", *map(str.capitalize, SIZES), "Quality", "Target")


def print_times(case, interface, results):
    amounts = (f"{amount:,}" if isinstance(amount, int) else str(amount or "–") for amount in case.sizes)
    usual = results.get(USUAL)
    print_cells(
        case.feature,
        f"{' / '.join(amounts)} {case.unit}",
        interface,
        *(_time_and_ratio(results[size]) if size in results else "" for size in SIZES),
        _qualities(usual or next(iter(results.values()))),
        _verdict(case.target_at(interface), usual),
    )


def _time_and_ratio(result):
    against = f", {_short(result.ratio)}× {result.fastest_peer}" if result.peers else ""
    return duration(result.ours.seconds) + against


def _qualities(result):
    peer = result.peers and result.peers[result.fastest_peer].quality
    return result.ours.quality + (f" (peer {peer})" if peer else "")


def _verdict(target, usual):
    if target is None or usual is None or not usual.peers:
        return ""
    return f"≥ {target:.3g}×" + ("" if usual.ratio >= target else " **missed**")


def print_losses(rows):
    losses = [
        (case, interface, lost)
        for case, interface, results in rows
        if (lost := {size: result for size, result in results.items() if result.peers and result.ratio < 1})
    ]
    print("\n### Where a peer wins, worst first")
    print_table_head("Feature", "Interface", *map(str.capitalize, SIZES), "Cause")
    for case, interface, lost in sorted(
        losses, key=lambda loss: min(each.ratio for each in loss[2].values())
    ):
        causes = dict.fromkeys(
            case.cause_at(interface, size) or f"**Not stated for {size}**" for size in lost
        )
        ratios = (f"{lost[size].ratio:.2g}×" if size in lost else "" for size in SIZES)
        print_cells(case.feature, interface, *ratios, ". ".join(causes))


def print_growth(rows):
    growths = []
    for case, interface, results in rows:
        if case.linear and {USUAL, TEN_TIMES} <= results.keys():
            usual, large = results[USUAL].ours, results[TEN_TIMES].ours
            memory = max(large.peak_bytes, NOISE_BYTES) / max(usual.peak_bytes, NOISE_BYTES)
            growths.append((large.seconds / usual.seconds, memory, large.peak_bytes, case.feature, interface))
    print(f"\n### Growth from usual to ten-times (limit {GROWTH_LIMIT}×)")
    print_table_head("Feature", "Interface", "Time", "Memory", "Peak at ten-times")
    for time, memory, peak, feature, interface in sorted(growths, key=lambda growth: -max(growth[:2])):
        factors = (f"{by:.1f}×" + (" **missed**" if by > GROWTH_LIMIT else "") for by in (time, memory))
        print_cells(feature, interface, *factors, f"{peak / 1e6:,.0f} MB")
