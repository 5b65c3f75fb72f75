"""A stand-in for the W&B service on loopback, with as much of its API as the real client needs."""

import gzip
import json
import re
import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PROJECT = {"id": "p", "name": "softrl", "entity": {"id": "e", "name": "team"}}


class Service(ThreadingHTTPServer):
    """Each GraphQL operation is the method of its name. Any other gets an empty response."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.lines, self.summaries = defaultdict(dict), defaultdict(dict), {}
        self.sweep, self.trials, self.request_bodies = None, [], []

    def get_history(self, id):
        return [json.loads(line) for _, line in sorted(self.lines[id].items())]

    def store_chunks(self, id, files):
        """A chunk overwrites the stored lines from its `offset`."""
        if chunk := files.get("wandb-history.jsonl"):
            self.lines[id].update(enumerate(chunk["content"], start=chunk["offset"]))
        if chunk := files.get("wandb-summary.json"):
            self.summaries[id] = json.loads(chunk["content"][-1])

    def Viewer(self):
        return {"viewer": {"id": "u", "entity": "team", "username": "user", "teams": {"edges": []}}}

    def UpsertBucket(self, name, **fields):
        self.runs[name] |= {key: value for key, value in fields.items() if value is not None}
        return {"upsertBucket": {"bucket": {"id": name, "name": name, "project": PROJECT}}}

    def RunResumeStatus(self, name, **_):
        if name not in self.runs:
            return {"model": PROJECT | {"bucket": None}}
        lines = [json.dumps(row) for row in self.get_history(name)]
        bucket = {"id": name, "name": name, "config": self.runs[name]["config"], "wandbConfig": '{"t": 1}'}
        bucket |= {"historyLineCount": len(lines), "historyTail": json.dumps(lines[-1:])}
        bucket |= {"summaryMetrics": "{}", "eventsLineCount": 0, "eventsTail": "[]", "logLineCount": 0}
        return {"model": PROJECT | {"bucket": bucket}}

    def CreateRunFiles(self, files, **_):
        urls = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in files]
        return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": urls}}

    def UpsertSweep(self, config, **_):
        self.sweep = config
        return {
            "upsertSweep": {"sweep": {"name": "sweep", "project": PROJECT}, "configValidationWarnings": []}
        }

    def SweepWithRuns(self, **_):
        return {
            "project": {"sweep": {"id": "s", "name": "sweep", "config": self.sweep, "runs": {"edges": []}}}
        }

    def CreateAgent(self, **_):
        return {"createAgent": {"agent": {"id": "a"}}}

    def Heartbeat(self, **_):
        commands, self.trials = [{"type": "run", "program": "", **trial} for trial in self.trials], []
        return {"agentHeartbeat": {"agent": {"id": "a"}, "commands": json.dumps(commands)}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.read_body())
        if self.path.endswith("/file_stream"):
            self.server.store_chunks(self.path.split("/")[-2], request.get("files") or {})
            return self.send_json({})
        name = re.search(r"(?:query|mutation) (\w+)", request["query"])[1]
        operation = getattr(self.server, name, lambda **_: {})
        self.send_json({"data": operation(**request.get("variables") or {})})

    def do_PUT(self):
        self.read_body()
        self.send_json({})

    def read_body(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
        self.server.request_bodies.append(body)
        return body

    def send_json(self, value):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())

    def log_message(self, *_):
        pass


@contextmanager
def run_service():
    with Service() as service:
        threading.Thread(target=service.serve_forever, daemon=True).start()
        yield service
        service.shutdown()
