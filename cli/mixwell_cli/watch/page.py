"""The dashboard as HTML. It is built as a tree of elements, so users' text can only ever be text."""

import itertools
import math
from collections.abc import Iterable, Sequence
from xml.etree.ElementTree import Element, tostring

from mixwell.batch.reports import JobInfo
from mixwell_cli.output import plain
from mixwell_cli.watch.monitor import MemberRow, ModelCard, Picture, Series, descent

_WIDTH, _HEIGHT = 100, 30  # of a chart, before it is stretched to fit


def _tag(name: str, *content: Element | str, **attributes: str) -> Element:
    """The content is elements, or one text. `kind` stands for the attribute `class`."""
    element = Element(name, {"class" if key == "kind" else key: value for key, value in attributes.items()})
    for part in content:
        if isinstance(part, str):
            element.text = plain(part)
        else:
            element.append(part)
    return element


def _chart(heights: Sequence[float]) -> Element:
    """Heights run from 0 to 1, and NaN leaves a gap."""
    step, shapes = _WIDTH / max(len(heights) - 1, 1), []
    for is_gap, stretch in itertools.groupby(enumerate(heights), lambda point: math.isnan(point[1])):
        if not is_gap:
            points = [(index * step, _HEIGHT * (1 - height)) for index, height in stretch]
            line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
            floor = f"{points[-1][0]:.1f},{_HEIGHT} {points[0][0]:.1f},{_HEIGHT}"
            shapes += [_tag("polygon", points=f"{line} {floor}"), _tag("polyline", points=line)]
    return _tag("svg", *shapes, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", preserveAspectRatio="none")


def _table(headings: Sequence[str], rows: Iterable[Element], kind: str) -> Element:
    heading = _tag("thead", _tag("tr", *(_tag("th", text) for text in headings)))
    return _tag("div", _tag("table", heading, _tag("tbody", *rows), kind=kind), kind="card")


def _member(member: MemberRow) -> Element:
    counts = member.trained, member.unmixed, member.lag
    return _tag(
        "tr",
        _tag("td", member.role),
        _tag("td", member.id, kind="id"),
        _tag("td", member.address, kind="id"),
        _tag("td", member.state, kind=f"state {member.health}"),
        *(_tag("td", "" if count is None else f"{count:,}") for count in counts),
    )


def _figure(series: Series) -> Element:
    return _tag(
        "figure",
        _tag("figcaption", _tag("strong", series.now), _tag("span", series.title)),
        _tag("small", series.top_text),
        _chart([value / series.top for value in series.values]),
    )


def _model(model: ModelCard) -> Element:
    return _tag(
        "article",
        _tag("header", _tag("h3", model.name), _tag("p", model.facts)),
        _tag("div", *map(_figure, model.series), kind="figures"),
        _tag("ul", *(_tag("li", label) for label in model.labels), kind="labels"),
        kind="card",
    )


def _job(job: JobInfo) -> Element:
    health = {"done": "good", "running": "busy", "failed": "bad"}.get(job.state, "poor")
    heights = descent(job)
    return _tag(
        "tr",
        _tag("td", job.id[:8], kind="id", title=job.id),
        _tag("td", job.kind),
        _tag("td", job.state, kind=f"state {health}"),
        _tag("td", _tag("progress", value=f"{job.fraction:.3f}"), _tag("span", f"{job.fraction:.0%}")),
        _tag("td", f"{job.seconds:,.1f} s"),
        _tag("td", *([_chart(heights)] if heights else [])),
        _tag("td", job.error or job.message),
    )


def _main(picture: Picture) -> Element:
    def section(title: str, aside: str, *content: Element) -> Element:
        return _tag("section", _tag("header", _tag("h2", title), _tag("p", aside)), *content)

    problems = [_tag("p", problem, kind="problem", role="alert") for problem in picture.problems]
    if not picture.members:
        return _tag("main", *problems)
    left_out = f"; {picture.models_left_out:,} quieter ones are left out" if picture.models_left_out else ""
    members = ["role", "id", "address", "state", "trained", "unmixed", "mixes behind"]
    jobs = ["id", "kind", "state", "progress", "time", "residual, log scale", ""]
    return _tag(
        "main",
        *problems,
        section("Members", "", _table(members, map(_member, picture.members), "members")),
        section(
            "Models", picture.span + left_out if picture.models else "none yet", *map(_model, picture.models)
        ),
        section("Jobs", "", _table(jobs, map(_job, picture.jobs), "jobs"))
        if picture.jobs
        else section("Jobs", "none yet"),
    )


def html(picture: Picture) -> str:
    head = _tag(
        "head",
        _tag("title", "Mixwell"),
        Element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        _tag("link", rel="icon", href="data:,"),
        _tag("link", rel="stylesheet", href="style.css"),
        _tag("script", src="refresh.js", defer=""),
    )
    banner = _tag("header", _tag("h1", "Mixwell"), _tag("p", id="link", role="status"))
    document = _tag("html", head, _tag("body", banner, _main(picture)), lang="en")
    return "<!doctype html>\n" + tostring(document, "unicode", method="html")
