"""A proxy on loopback that cuts a connection between a COMMIT and its answer."""

import select
import socket
import socketserver
import threading
from contextlib import suppress


class CommitCutter(socketserver.ThreadingTCPServer):
    """Cuts at every second COMMIT, alternately after and before the server has got it."""

    daemon_threads = True

    def __init__(self, server_port):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.server_port = server_port
        self.port = self.server_address[1]
        self.n_commits = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        with (
            socket.create_connection(("127.0.0.1", proxy.server_port)) as server,
            suppress(OSError),
        ):
            while True:
                for source in select.select([client, server], [], [])[0]:
                    if not (data := source.recv(2**16)):
                        return
                    is_commit = source is client and data.rstrip(b"\0").endswith(b"COMMIT")
                    proxy.n_commits += is_commit
                    if is_commit and proxy.n_commits % 4 == 3:
                        return
                    (server if source is client else client).sendall(data)
                    if is_commit and proxy.n_commits % 4 == 1:
                        client.shutdown(socket.SHUT_RDWR)
                        server.recv(2**16)
                        return
