"""Reads a daemon's HTTP port."""

import re
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families


def url_of(daemon):
    return re.search(r"Metrics: (\S+/)metrics", daemon.log.read_text())[1]


def get(url, token=None, *, tls=None, **headers):
    """The status and the text."""
    headers |= {"Authorization": f"Bearer {token}"} if token else {}
    opener = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls)
    )
    try:
        reply = opener.open(urllib.request.Request(url, headers=headers), timeout=10)
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.status, reply.read().decode()


class Scrape:
    def __init__(self, url, token=None):
        status, text = get(url + "metrics", token)
        assert status == 200, text
        self.samples = [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    def values(self, name, **labels):
        return [s.value for s in self.samples if s.name == name and labels.items() <= s.labels.items()]

    def total(self, name, **labels):
        return sum(self.values(name, **labels))
