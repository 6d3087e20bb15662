"""Draws how a sparse product's time and traffic depend on size, density, workers and strategy.

python -m benchmarks.batch_scaling [PICTURE [LARGEST_SCALE]]

Every worker is a process with one thread, reached over gRPC.
"""

import sys
import time

from matplotlib.figure import Figure

from benchmarks.clusters import cluster_of

SETTINGS = {
    "hash (20, 6, 20)": {"schema": (20, 6, 20), "placement": "hash"},
    "hash (40, 6, 40)": {"schema": (40, 6, 40), "placement": "hash"},
    "row (20, 6, 20)": {"schema": (20, 6, 20), "placement": "row"},
    "planner": {},
}
SCALE, LOG_DENSITY, WORKERS = 13, -7, 4


def measure(mw, workers, scale, log_density):
    """For each setting, the better of two runs: (seconds, megabytes moved)."""
    a, b = (mw.generate(2**scale, 2**scale, 2.0**log_density, seed=seed) for seed in (0, 1))

    def once(setting):
        started = time.perf_counter()
        product = mw.multiply(a, b, **setting)
        seconds = time.perf_counter() - started
        product.delete()
        return seconds, product.job.bytes_moved / 1e6

    results = {name: min(once(setting) for _ in range(2)) for name, setting in SETTINGS.items()}
    ratio = results["planner"][0] / min(
        seconds for name, (seconds, _) in results.items() if name != "planner"
    )
    cells = " | ".join(f"{seconds:.2f} s, {moved:,.1f} MB" for seconds, moved in results.values())
    verdict = "" if ratio <= 1.2 else " **missed**"
    print(f"| 2^{scale} | 2^{log_density} | {workers} | {cells} | {ratio:.2f}×{verdict} |", flush=True)
    return results


def draw(path, by_size, by_density, by_workers):
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    size, density, workers = f"2^{SCALE} square", f"density 2^{LOG_DENSITY}", f"{WORKERS} workers"
    panels = [
        (by_size, 0, "rows and columns", f"Time by size ({density}, {workers})"),
        (by_density, 0, "density", f"Time by density ({size}, {workers})"),
        (by_workers, 0, "workers", f"Time by workers ({size}, {density})"),
        (by_size, 1, "rows and columns", f"Bytes moved by size ({density}, {workers})"),
    ]
    for axes, (points, field, label, title) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        for name, marker in zip(SETTINGS, "os^D", strict=True):
            axes.plot(
                list(points), [results[name][field] for results in points.values()], marker=marker, label=name
            )
        axes.set(xlabel=label, ylabel=("seconds", "MB between workers")[field], yscale="log")
        axes.set_title(title, fontsize=11)
        axes.set_xticks(list(points)) if points is by_workers else axes.set_xscale("log", base=2)
        axes.grid(alpha=0.3)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def main(picture="docs/multiply.png", largest_scale=14):
    print(f"| Size | Density | Workers | {' | '.join(SETTINGS)} | planner / best |\n{'|---' * 8}|")
    with cluster_of(1, "--threads", 1) as cluster:
        mw, by_workers = cluster.connect(), {}
        for workers in range(1, WORKERS + 1):
            if workers > 1:
                cluster.add("server").ready()
            by_workers[workers] = measure(mw, workers, SCALE, LOG_DENSITY)

        def point(scale, log_density):
            known = (scale, log_density) == (SCALE, LOG_DENSITY)
            return by_workers[WORKERS] if known else measure(mw, WORKERS, scale, log_density)

        by_density = {2.0**log_density: point(SCALE, log_density) for log_density in range(-13, -6)}
        by_size = {2**scale: point(scale, LOG_DENSITY) for scale in range(10, int(largest_scale) + 1)}
    draw(picture, by_size, by_density, by_workers)


if __name__ == "__main__":
    main(*sys.argv[1:])
