"""Bare grpcio, as the floor for one small call: `python -m benchmarks.echo [UPSTREAM]` echoes, or relays to an echo."""

import atexit
import functools
import queue
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


@functools.cache
def address(relayed):
    """Of an echo in a process of its own or, like a proxy before a worker, of a relay to it."""
    command = [sys.executable, "-m", "benchmarks.echo", *([address(False)] if relayed else [])]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    atexit.register(process.kill)
    return process.stdout.readline().strip()


def caller(address):
    """A function that sends bytes on one long-lived stream and returns the reply."""
    requests, channel = (
        queue.SimpleQueue(),
        grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)]),
    )
    replies = channel.stream_stream("/echo/Echo")(iter(requests.get, None))

    def call(request, _keep_open=channel):
        requests.put(request)
        return next(replies)

    return call


def serve(upstream=None):
    def echo(requests, _):
        return map(caller(upstream), requests) if upstream else iter(requests)

    server = grpc.server(ThreadPoolExecutor(1024))
    handlers = {"Echo": grpc.stream_stream_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("echo", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(*sys.argv[1:])
