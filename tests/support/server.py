"""A loopback server for a folder, which also serves the simple API and misbehaves on request."""

import html
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote, urlsplit


class Server:
    def __init__(self, root, ssl_context=None):
        self.root = root
        # By index, then project: a PEP 691 entry for each file.
        self.projects = {}
        self.json_api = True
        self.pep_658 = True
        self.ranges = True
        # Called with the handler first. If it returns true, it has answered.
        self.intercept = lambda handler: False
        self.requests = []
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.request_queue_size = 128
        self._http.server_bind()
        self._http.server_activate()
        self._http.owner = self
        self._http.handle_error = lambda *arguments: None
        if ssl_context:
            self._http.socket = ssl_context.wrap_socket(self._http.socket, server_side=True)
        self.url = f"{'https' if ssl_context else 'http'}://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def reply(self, status, body=b"", headers=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)
        return True

    def do_GET(self):
        server = self.server.owner
        path = unquote(urlsplit(self.path).path)
        server.requests.append((path, self.headers.get("Range")))
        if server.intercept(self):
            return
        if match := re.fullmatch(r"/([^/]+)/simple/([^/]+)/", path):
            self._project(server, *match.groups())
            return
        file = server.root / path.lstrip("/")
        if not file.is_file() or (path.endswith(".metadata") and not server.pep_658):
            self.reply(404)
            return
        self._file(server, file)

    do_HEAD = do_GET

    def _file(self, server, file):
        data = file.read_bytes()
        headers = {"ETag": f'"{hash(data)}"', "Content-Type": "text/html" if file.suffix == ".html" else "a/b"}
        match = re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))
        if not match or not server.ranges:
            self.reply(200, data, headers)
            return
        first = int(match[1]) if match[1] else max(0, len(data) - int(match[2]))
        last = min(int(match[2]), len(data) - 1) if match[1] and match[2] else len(data) - 1
        self.reply(206, data[first : last + 1], {**headers, "Content-Range": f"bytes {first}-{last}/{len(data)}"})

    def _project(self, server, index, name):
        files = server.projects.get(index, {}).get(name)
        if files is None:
            self.reply(404)
            return
        files = [{**file, "url": f"../../files/{quote(file['filename'])}"} for file in files.values()]
        if not server.pep_658:
            files = [{**file, "core-metadata": False} for file in files]
        if server.json_api and "json" in self.headers.get("Accept", ""):
            page = {"meta": {"api-version": "1.1"}, "name": name, "files": files}
            self.reply(200, json.dumps(page).encode(), {"Content-Type": "application/vnd.pypi.simple.v1+json"})
        else:
            self.reply(200, "\n".join(map(_anchor, files)).encode(), {"Content-Type": "text/html"})


def _anchor(file):
    attributes = {"href": f"{file['url']}#sha256={file['hashes']['sha256']}"}
    if file["requires-python"]:
        attributes["data-requires-python"] = file["requires-python"]
    if file["yanked"]:
        attributes["data-yanked"] = file["yanked"] if isinstance(file["yanked"], str) else ""
    if file["core-metadata"]:
        attributes["data-core-metadata"] = f"sha256={file['core-metadata']['sha256']}"
    text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
    return f"<a {text}>{html.escape(file['filename'])}</a>"
