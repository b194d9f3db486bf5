"""A loopback server that follows the Hub's protocol: create, preupload, LFS, commit and resolve."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

USERS = {"hf_me": "me", "hf_other": "other"}


@dataclass
class Repo:
    private: bool
    commits: dict = field(default_factory=lambda: {"0" * 40: {}})

    def commit(self, revision):
        return list(self.commits)[-1] if revision in (None, "main") else revision if revision in self.commits else None


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.repos, self.objects, self.uploads_fail = {}, {}, False
        self.address = f"http://127.0.0.1:{self.server_port}"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, content=b"{}", **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content_Length": len(content)}).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    def answer(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        user = USERS.get(self.headers.get("Authorization", "").removeprefix("Bearer "))
        if path.startswith("/upload/"):
            hub.objects[path[8:]] = self.body[: len(self.body) // 2] if hub.uploads_fail else self.body
            return self.reply(400 if hub.uploads_fail else 200)
        if path == "/api/validate-yaml":
            return self.reply(200, {"errors": [], "warnings": []})
        if path == "/api/repos/create":
            return self.create(user, json.loads(self.body))
        found = re.fullmatch(r"(?:/api/models)?/([\w-]+/[\w.-]+?)(?:\.git)?(?:/(\w+)(?:/([^/]+)(?:/(.+))?)?)?", path)
        name, action, revision, file = found.groups() if found else (None,) * 4
        repo = hub.repos.get(name)
        if repo is None or (repo.private and not name.startswith(f"{user}/")):
            return self.reply(404 if user else 401, {"error": "Repository not found"}, X_Error_Code="RepoNotFound")
        if self.command in ("POST", "PUT"):
            return self.write(name, repo, action) if name.startswith(f"{user}/") else self.reply(403)
        return self.read(name, repo, action, repo.commit(revision), file)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self, user, request):
        name = f"{request['organization']}/{request['name']}"
        if user != request["organization"]:
            return self.reply(403 if user else 401)
        status = 409 if name in self.server.repos else 200
        self.server.repos.setdefault(name, Repo(request.get("private", request.get("visibility") == "private")))
        return self.reply(status, {"url": f"{self.server.address}/{name}"})

    def write(self, name, repo, action):
        hub = self.server
        if action == "commit":
            files = dict(repo.commits[repo.commit("main")])
            for line in map(json.loads, self.body.splitlines()[1:]):
                value = line["value"]
                files[value["path"]] = (
                    hub.objects[value["oid"]] if line["key"] == "lfsFile" else base64.b64decode(value["content"])
                )
            repo.commits[sha := f"{len(repo.commits):040x}"] = files
            return self.reply(200, {"commitOid": sha, "commitUrl": f"{hub.address}/{name}/commit/{sha}"})
        request = json.loads(self.body)
        if action == "settings":
            repo.private = request.get("private", request.get("visibility") == "private")
            return self.reply(200)
        if action == "preupload":
            modes = {f["path"]: "regular" if f["path"].endswith((".json", ".md")) else "lfs" for f in request["files"]}
            return self.reply(
                200, {"files": [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes.items()]}
            )
        objects = [
            o | {"actions": {"upload": {"href": f"{hub.address}/upload/{o['oid']}"}}} for o in request["objects"]
        ]
        return self.reply(200, {"transfer": "basic", "objects": objects})

    def read(self, name, repo, action, sha, file):
        if sha is None:
            return self.reply(404, X_Error_Code="RevisionNotFound")
        files = repo.commits[sha]
        digests = {path: hashlib.sha1(content).hexdigest() for path, content in files.items()}
        if action == "resolve":
            return self.reply(200, files[file], ETag=f'"{digests[file]}"', X_Repo_Commit=sha)
        if action == "tree":
            return self.reply(
                200, [{"type": "file", "path": p, "size": len(files[p]), "oid": d} for p, d in digests.items()]
            )
        return self.reply(
            200, {"id": name, "sha": sha, "private": repo.private, "siblings": [{"rfilename": p} for p in files]}
        )
