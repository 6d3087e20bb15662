"""Bare grpcio, as the floor for one small call: `python -m benchmarks.echo [UPSTREAM]` echoes, or relays to an echo."""

import queue
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc


def caller(address):
    """A function that sends bytes on one long-lived stream and returns the reply."""
    requests, channel = queue.SimpleQueue(), grpc.insecure_channel(address)
    replies = channel.stream_stream("/echo/Echo")(iter(requests.get, None))

    def call(request, _keep_open=channel):
        requests.put(request)
        return next(replies)

    return call


def serve(upstream=None):
    def echo(requests, _):
        return map(caller(upstream), requests) if upstream else iter(requests)

    server = grpc.server(ThreadPoolExecutor(4))
    handlers = {"Echo": grpc.stream_stream_rpc_method_handler(echo)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("echo", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    serve(*sys.argv[1:])
