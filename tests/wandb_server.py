"""A loopback stand-in for the W&B server: enough for the real client, `wandb sweep`, `wandb agent` and workspaces.

It is strict where the client's source, or the errors that W&B's users quote, show that the service is.
"""

import base64
import gzip
import json
import re
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import yaml

KEY = "0" * 40
MOST_TRIALS = 5
LONGEST = {"project": 128, "name": 64, "groupName": 128, "displayName": 128, "jobType": 64}
FORBIDDEN = {"project": "/\\#?%:", "name": ":;,#?/'"}


class Refused(Exception):
    """An HTTP status and a message."""


def check(condition, status, message):
    if not condition:
        raise Refused(status, message)


def project(name="project"):
    return {"id": "p", "name": name, "entity": {"id": "e", "name": "team"}}


class Server(ThreadingHTTPServer):
    """A server that hands out trials to an agent, and keeps what each run sends, and every request's text.

    W&B's own search chooses the trials, unless `trials` lists their settings. It gets no more than `MOST_TRIALS`, so
    that a search that repeats itself ends. While `rate_limited`, it answers 429 to everything.
    """

    def __init__(self, trials=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.listed, self.sweep, self.views, self.files, self.requests = trials, None, [], [], []
        self.trials = {}  # the settings that were handed out, by run id
        self.runs = defaultdict(lambda: {"history": [], "summary": {}, "state": "running"})
        self.deleted, self.rate_limited, self.lock = set(), False, threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def environment(self):
        login = {"WANDB_BASE_URL": self.url, "WANDB_API_KEY": KEY, "WANDB_MODE": "online"}
        return login | {"WANDB_ENTITY": "team", "WANDB_PROJECT": "project"}

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def delete(self, name):
        """As in the web page: the run is gone, and its id can never be used again."""
        with self.lock:
            del self.runs[name]
            self.deleted.add(name)

    def answer(self, operation, variables):
        match operation:
            case "UpsertSweep":
                self.sweep = variables["config"]
                return {"upsertSweep": {"sweep": {"name": "abc", "project": project()}, "configValidationWarnings": []}}
            case "SweepWithRuns" | "GetSweep":
                sweep = {"id": "s", "name": "abc", "state": "RUNNING", "config": self.sweep, "runs": {"edges": []}}
                return {"project": {"sweep": sweep}}
            case "CreateAgent":
                return {"createAgent": {"agent": {"id": "agent"}}}
            case "Heartbeat":
                return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(self.commands(variables))}}
            case "RunResumeStatus":
                return {"model": project(variables["project"]) | {"bucket": self.resume_status(variables["name"])}}
            case "Runs":
                return {"project": self.find_runs(variables)}
            case "UpsertBucket":
                return {"upsertBucket": self.upsert(variables)}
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
                self.check_view(variables)
                self.views.append(variables)
                return {
                    "upsertView": {"view": {"id": "v", "name": variables["name"], "updatedAt": "2020-01-01T00:00:00"}}
                }
        return {"viewer": {"id": "u", "entity": "team", "username": "user", "flags": "{}", "teams": {"edges": []}}}

    def resume_status(self, name):
        if name not in self.runs:
            return None
        run = self.runs[name]
        run["state"] = "running"
        config = json.loads(run.get("config", "{}"))
        counts = {"historyLineCount": len(run["history"]), "eventsLineCount": 0, "logLineCount": 0}
        texts = {
            "config": config,
            "wandbConfig": config.get("_wandb", {}).get("value", {}),
            "summaryMetrics": run["summary"],
            "historyTail": [json.dumps(row) for row in run["history"][-1:]],
            "eventsTail": [],
        }
        texts = {key: json.dumps(value) for key, value in texts.items()}
        return {"id": name, "name": name, "tags": run.get("tags", []), **counts, **texts}

    def find_runs(self, variables):
        in_project = {name: run for name, run in self.runs.items() if run.get("project") == variables["project"]}
        if variables["entity"] != "team" or not in_project:
            return None
        group = json.loads(variables["filters"])["group"]
        nodes = [
            {"id": name, "name": name, "state": run["state"], "tags": run.get("tags", []), "config": run["config"]}
            | {"summaryMetrics": json.dumps(run["summary"])}
            for name, run in in_project.items()
            if run.get("groupName") == group
        ]
        start = int(variables.get("cursor") or 0)
        end = start + variables["perPage"]
        edges = [{"node": node, "cursor": str(number)} for number, node in enumerate(nodes[start:end], start + 1)]
        return {"runCount": len(nodes), "runs": {"edges": edges, "pageInfo": {"hasNextPage": end < len(nodes)}}}

    def upsert(self, variables):
        given = {key: value for key, value in variables.items() if value is not None}
        name = given.get("name") or given["id"]
        for key, longest in LONGEST.items():
            check(len(given.get(key, "")) <= longest, 400, f"invalid parameters: {longest} limit exceeded for {key}")
        for key, characters in FORBIDDEN.items():
            check(not set(given.get(key, "")) & set(characters), 400, f"invalid {key}: cannot contain {characters}")
        for tag in given.get("tags", []):
            check(1 <= len(tag) <= 64, 400, f"invalid tag '{tag}'. must be between 1 and 64 characters")
        check(given.get("entity", "team") == "team", 404, f"entity {given.get('entity')} not found")
        check(name not in self.deleted, 409, f"run {name} was previously created and deleted; try a new run id")
        inserted = name not in self.runs
        run = self.runs[name]
        run |= given
        bucket = {"id": name, "name": name, "displayName": run.get("displayName", name), "config": "{}"}
        bucket |= {"project": project(run.get("project", "project")), "historyLineCount": len(run["history"])}
        return {"bucket": bucket, "inserted": inserted}

    def check_view(self, view):
        from wandb_workspaces.workspaces.internal import WorkspaceViewspec

        projects = {run.get("project") for run in self.runs.values()}
        check(view["entityName"] == "team" and view["projectName"] in projects, 404, "project not found")
        check(view["type"] == "project-view" and re.fullmatch(r"nw-\w+-v", view["name"]), 400, "invalid view")
        try:
            WorkspaceViewspec.model_validate_json(view["spec"])
        except ValueError as error:
            raise Refused(400, "invalid view spec") from error

    def commands(self, variables):
        if json.loads(variables.get("runState") or "{}"):
            return []
        spec = yaml.safe_load(self.sweep)
        name = self.requeued_trial() or self.new_trial(spec)
        if name is None:
            return [{"type": "exit"}]
        return [{"type": "run", "run_id": name, "program": spec["program"], "args": self.trials[name]}]

    def requeued_trial(self):
        for name in self.trials:
            if self.runs.get(name, {}).get("state") == "preempted":
                self.runs[name]["state"] = "pending"
                return name
        return None

    def new_trial(self, spec):
        if self.listed is None:
            config = self.search(spec)
        else:
            left = self.listed[len(self.trials) :]
            config = left and {key: {"value": value} for key, value in left[0].items()}
        if not config or len(self.trials) == MOST_TRIALS:
            return None
        name = f"trial{len(self.trials) + 1}"
        self.trials[name] = config
        return name

    def search(self, spec):
        """Asks W&B's search for the next config. What a run has sent replaces what it was handed."""
        import sweeps

        tried = []
        for name, handed in self.trials.items():
            run = self.runs.get(name, {"config": json.dumps(handed), "state": "pending", "summary": {}})
            config = json.loads(run["config"])
            tried.append(sweeps.SweepRun(name=name, config=config, state=run["state"], summaryMetrics=run["summary"]))
        chosen = sweeps.next_run(spec, tried)
        return chosen and json.loads(json.dumps(chosen.config, default=lambda number: number.item()))

    def stream(self, name, body):
        check(name in self.runs, 404, "run not found")
        run, files = self.runs[name], body.get("files", {})
        if chunk := files.get("wandb-history.jsonl"):
            start, lines = chunk["offset"], chunk["content"]
            check(start <= len(run["history"]), 400, "the offset is beyond the file's end")
            run["history"][start : start + len(lines)] = map(json.loads, lines)  # lines are replaced, not added
        for line in files.get("wandb-summary.json", {}).get("content", []):
            run["summary"] = json.loads(line)
        if body.get("preempting"):
            run["state"] = "preempting"
        if "exitcode" in body:
            run["exitcode"] = body["exitcode"]
            unfinished = "preempted" if run["state"] == "preempting" else "failed"
            run["state"] = unfinished if body["exitcode"] else "finished"
        return {"exitcode": None, "limits": {}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(gzip.decompress(raw) if self.headers.get("Content-Encoding") == "gzip" else raw)
        self.server.requests.append(json.dumps(body))
        try:
            with self.server.lock:
                answer = self.answer(body)
        except Refused as refusal:
            status, message = refusal.args
            self.reply({"errors": [{"message": message}]}, status)
        else:
            self.reply(answer)

    def answer(self, body):
        check(not self.server.rate_limited, 429, "rate limit exceeded")
        login = "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()
        check(self.headers.get("Authorization") == login, 401, "user is not logged in")
        if self.path.endswith("file_stream"):
            return self.server.stream(self.path.split("/")[-2], body)
        operation = re.search(r"(?:query|mutation)\s+(\w+)", body["query"])
        return {"data": self.server.answer(operation and operation[1], body.get("variables") or {})}

    def do_PUT(self):
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(raw.decode(errors="replace"))
        self.reply({})

    def reply(self, value, status=200):
        data = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *arguments):
        pass
