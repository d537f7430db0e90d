"""A loopback stand-in for the W&B server: enough for the real client, `wandb sweep`, `wandb agent` and workspaces."""

import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

PROJECT = {"id": "p", "name": "project", "entity": {"id": "e", "name": "team"}}


class Server(ThreadingHTTPServer):
    """Hands out `trials` (flat settings) to an agent, and keeps what each run sends."""

    def __init__(self, trials=()):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.trials, self.given, self.sweep, self.views, self.files = list(trials), 0, None, [], []
        self.runs = defaultdict(lambda: {"history": [], "summary": {}})
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def environment(self):
        login = {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
        return login | {"WANDB_ENTITY": "team", "WANDB_PROJECT": "project"}

    def answer(self, operation, variables):
        match operation:
            case "UpsertSweep":
                self.sweep = variables["config"]
                return {"upsertSweep": {"sweep": {"name": "abc", "project": PROJECT}, "configValidationWarnings": []}}
            case "SweepWithRuns":
                sweep = {"id": "s", "name": "abc", "state": "RUNNING", "config": self.sweep, "runs": {"edges": []}}
                return {"project": {"sweep": sweep}}
            case "CreateAgent":
                return {"createAgent": {"agent": {"id": "agent"}}}
            case "Heartbeat":
                return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(self.commands(variables))}}
            case "UpsertBucket":
                name = variables.get("name") or variables["id"]
                self.runs[name] |= {key: value for key, value in variables.items() if value is not None}
                bucket = {"id": name, "name": name, "displayName": name, "config": "{}", "project": PROJECT}
                return {"upsertBucket": {"bucket": bucket, "inserted": True}}
            case "CreateRunFiles":
                self.files += variables["files"]
                files = [{"name": name, "uploadUrl": f"{self.url}/upload"} for name in variables["files"]]
                return {"createRunFiles": {"runID": "r", "uploadHeaders": [], "files": files}}
            case "ArtifactType":
                return {"project": {"artifact": None}}
            case "CreateArtifact":
                artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
                return {"createArtifact": {"artifact": artifact}}
            case "UpsertView2":
                self.views.append(variables)
                return {
                    "upsertView": {"view": {"id": "v", "name": variables["name"], "updatedAt": "2020-01-01T00:00:00"}}
                }
        return {"viewer": {"id": "u", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}}

    def commands(self, variables):
        if json.loads(variables.get("runState") or "{}"):
            return []
        if self.given == len(self.trials):
            return [{"type": "exit"}]
        self.given += 1
        arguments = {key: {"value": value} for key, value in self.trials[self.given - 1].items()}
        program = yaml.safe_load(self.sweep)["program"]
        return [{"type": "run", "run_id": f"trial{self.given}", "program": program, "args": arguments}]

    def stream(self, name, body):
        run, files = self.runs[name], body.get("files", {})
        run["history"] += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run["summary"] = json.loads(line)
        if "exitcode" in body:
            run["exitcode"] = body["exitcode"]
        return {"exitcode": None, "limits": {}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(gzip.decompress(raw) if self.headers.get("Content-Encoding") == "gzip" else raw)
        if self.path.endswith("file_stream"):
            self.reply(self.server.stream(self.path.split("/")[-2], body))
        else:
            operation = re.search(r"(?:query|mutation)\s+(\w+)", body["query"])
            self.reply({"data": self.server.answer(operation and operation[1], body.get("variables") or {})})

    def do_PUT(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply({})

    def reply(self, value):
        data = json.dumps(value).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
