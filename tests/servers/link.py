"""The way to a server, which a test can cut."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tests.servers.programs import HOST


class Link(ThreadingTCPServer):
    """`state` is up, down (connections are dropped), silent (never answered) or deaf (answers are lost)."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, target_port):
        super().__init__((HOST, 0), _Forwarder)
        self.target_port = target_port
        self.state = "up"
        self.url = f"http://{HOST}:{self.server_address[1]}"
        self.troubled = threading.Event()  # a request has met the trouble
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Forwarder(BaseRequestHandler):
    def handle(self):
        link, client = self.server, self.request
        with suppress(OSError), socket.create_connection((HOST, link.target_port)) as target:
            while True:
                source = select.select([client, target], [], [])[0][0]
                data, state = source.recv(65536), link.state
                if not data:
                    return
                if state == "up" or (state == "deaf" and source is client):
                    (target if source is client else client).sendall(data)
                    continue
                link.troubled.set()
                if state != "silent":
                    return
