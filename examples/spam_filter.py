"""A spam filter behind a web handler. It learns from each report while it answers.

    python examples/spam_filter.py --port 8000
    curl -d 'Claim your free prize now' localhost:8000/spam
    curl -d 'Lunch at noon?' localhost:8000/ham
    curl -d 'A free prize for you' localhost:8000/check

With --at, any number of these handlers share one model on a cluster.
"""

import argparse
import contextlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mixwell

LONGEST_MESSAGE = 1 << 20


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > LONGEST_MESSAGE:
            return self.send_error(413, "Send a message of at most 1 MiB, with its length")
        message, model = self.rfile.read(int(length)).decode(errors="replace"), self.server.model
        if self.path in ("/spam", "/ham"):
            model.learn_one(message, self.path.removeprefix("/"))
        elif self.path != "/check":
            return self.send_error(404)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(model.predict_proba_one(message)).encode() + b"\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--at", help="a Mixwell proxy or server; without it, the model lives in this process")
    options = parser.parse_args()
    with (
        mixwell.connect(options.at) as mw,
        ThreadingHTTPServer(("127.0.0.1", options.port), Handler) as server,
    ):
        server.model = mw.classifier("spam")
        server.model.add_label("spam")
        server.model.add_label("ham")
        print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            server.serve_forever()


if __name__ == "__main__":
    main()
