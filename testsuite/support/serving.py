"""Starts `anelm serve` on a free port of the loopback address, and talks to it."""

import http.client
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path


class Server:
    def __init__(self, *arguments, program="anelm"):
        self.stderr = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [program, "serve", "--port=0", "--backend=cpu", *map(str, arguments)]
        self.process = subprocess.Popen(command, stderr=self.stderr)
        self.port = int(self.wait_for(r"listening on http://127\.0\.0\.1:(\d+)/v1")[1])
        self.url = f"http://127.0.0.1:{self.port}/v1"

    def log(self):
        return Path(self.stderr.name).read_text()

    def wait_for(self, pattern):
        deadline = time.monotonic() + 300
        while not (found := re.search(pattern, self.log())):
            assert self.process.poll() is None and time.monotonic() < deadline, self.log()
            time.sleep(0.01)
        return found

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log()

    def resident_bytes(self):
        command = ["ps", "-o", "rss=", "-p", str(self.process.pid)]
        return 1024 * int(subprocess.check_output(command))

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, whose response has not been read."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)
        text = json.dumps(body) if isinstance(body, dict) else body
        method = method or ("GET" if body is None else "POST")
        connection.request(method, "/v1" + path, text, headers or {})
        return connection

    def call(self, *arguments, **options):
        """Returns the status, and the JSON or the list of events."""
        return read(self.send(*arguments, **options))


def read(connection):
    response = connection.getresponse()
    text = response.read().decode()
    connection.close()
    if response.getheader("Content-Type") != "text/event-stream":
        return response.status, json.loads(text)
    *events, done, rest = text.split("\n\n")
    assert (done, rest) == ("data: [DONE]", ""), text
    assert all(len(event.splitlines()) == 1 for event in events), text
    return response.status, [json.loads(event.removeprefix("data: ")) for event in events]
