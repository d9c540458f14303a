"""A Hugging Face Hub on loopback, with a file server at another address, and a fault proxy before each."""

import hashlib
import json
import re
import urllib.parse
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Self

from support.fault_proxy import FaultProxy
from support.web import Answer, Call, Server, file_answer

TOKEN = "hf_goodTokenOfTheTests"
EXPIRED_TOKEN = "hf_expiredTokenOfTheTests"
SIGNATURE = "signatureOfTheTests"

_PAGE_ENTRIES = 2
_SMALLEST_LFS_FILE = 1000
_API = re.compile(r"/api/datasets/([^/]+/[^/]+)(?:/(revision|tree)/([^/]+)(?:/(.*))?)?")
_RESOLVE = re.compile(r"/(?:datasets|api/resolve-cache/datasets)/([^/]+/[^/]+)/(?:resolve/)?([^/]+)/(.+)")


@dataclass
class Repo:
    commits: dict[str, dict[str, bytes]] = field(default_factory=dict)
    revisions: dict[str, str] = field(default_factory=dict)
    gated: bool = False
    private: bool = False


def _error(status: int, code: str, message: str) -> Answer:
    headers = {"X-Error-Message": message} | ({"X-Error-Code": code} if code else {})
    return Answer(status, json.dumps({"error": message}), headers)


class Hub:
    """A context manager. Set HF_ENDPOINT to `url`."""

    def __init__(self) -> None:
        self.repos: dict[str, Repo] = {}
        self.resolves: Counter[str] = Counter()
        """By the file's path."""
        self._blobs: dict[str, bytes] = {}
        self._key = 0

    def __enter__(self) -> Self:
        self._stack = ExitStack()
        self.server = self._stack.enter_context(Server(self._answer))
        self.files = self._stack.enter_context(Server(self._answer_for_file))
        self.proxy = self._stack.enter_context(FaultProxy(self.server.url))
        self.files_proxy = self._stack.enter_context(FaultProxy(self.files.url))
        self.url = self.proxy.url
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    is_mirror = False
    """It serves large files itself, with no redirect."""

    def commit(self, name: str, files: dict[str, bytes], revision: str = "main") -> str:
        """Makes `files` the whole content of a dataset's revision, and returns the commit."""
        repo = self.repos.setdefault(name, Repo())
        commit = hashlib.sha1(f"{name} {len(repo.commits)}".encode()).hexdigest()
        repo.commits[commit] = files
        repo.revisions[revision] = commit
        return commit

    def expire_urls(self) -> None:
        self._key += 1

    def _answer(self, call: Call) -> Answer:
        token = call.headers.get("Authorization", "").removeprefix("Bearer ")
        if token == EXPIRED_TOKEN:
            return _error(401, "", f"User Access Token {token} is expired")
        if token not in ("", TOKEN):
            return _error(401, "", "Invalid credentials in Authorization header")
        target = urllib.parse.urlsplit(call.target).path
        if api := _API.fullmatch(target):
            name, verb, revision, path = api.groups()
        elif resolve := _RESOLVE.fullmatch(target):
            verb, (name, revision, path) = "resolve", resolve.groups()
        else:
            return Answer(404)
        revision, path = urllib.parse.unquote(revision or "main"), urllib.parse.unquote(path or "")
        repo = self.repos.get(name)
        if repo is None or (repo.private and not token):
            if token:
                return _error(404, "RepoNotFound", "Repository not found")
            return _error(401, "", "Invalid username or password.")
        if repo.gated and verb == "resolve":
            return _error(403 if token else 401, "GatedRepo", f"Access to dataset {name} is restricted.")
        commit = repo.revisions.get(revision, revision)
        if commit not in repo.commits:
            return _error(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        if verb == "tree":
            return self._tree(call, repo.commits[commit], path)
        if verb == "resolve":
            return self._resolve(call, name, commit, path)
        return Answer(200, json.dumps({"id": name, "sha": commit}))

    def _tree(self, call: Call, files: dict[str, bytes], folder: str) -> Answer:
        prefix = f"{folder}/" if folder else ""
        entries = {}
        for path, content in files.items():
            entries[path] = {"type": "file", "size": len(content), "oid": hashlib.sha1(content).hexdigest()}
            for slash in re.finditer("/", path):
                entries[path[: slash.start()]] = {"type": "directory", "size": 0, "oid": "0" * 40}
        recursive = call.query.get("recursive", "").lower() == "true"
        paths = sorted(p for p in entries if p.startswith(prefix) and (recursive or "/" not in p[len(prefix) :]))
        if folder and not paths:
            return _error(404, "EntryNotFound", f"{folder} does not exist")
        start = int(call.query.get("cursor", 0))
        end = start + _PAGE_ENTRIES
        query = urllib.parse.urlencode(call.query | {"cursor": str(end)})
        link = f'<{self.url}{urllib.parse.urlsplit(call.target).path}?{query}>; rel="next"'
        page = [entries[path] | {"path": path} for path in paths[start:end]]
        return Answer(200, json.dumps(page), {"Link": link} if end < len(paths) else {})

    def _resolve(self, call: Call, name: str, commit: str, path: str) -> Answer:
        content = self.repos[name].commits[commit].get(path)
        if content is None:
            return _error(404, "EntryNotFound", "Entry not found")
        if call.path.startswith("/api/resolve-cache/"):
            answer = file_answer(call, content)
            answer.headers["X-Repo-Commit"] = commit
            return answer
        self.resolves[path] += 1
        if len(content) < _SMALLEST_LFS_FILE:
            location = f"/api/resolve-cache/datasets/{name}/{commit}/{urllib.parse.quote(path)}"
            return Answer(307, headers={"Location": location, "X-Repo-Commit": commit})
        digest = hashlib.sha256(content).hexdigest()
        self._blobs[digest] = content
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{digest}"', "X-Linked-Size": str(len(content))}
        location = f"{self.files_proxy.url}/{digest}?Expires={self._key}&Signature={SIGNATURE}"
        if self.is_mirror:
            return file_answer(call, content)
        if "Range" in call.headers:  # the URL is then good for no other
            location += "&" + urllib.parse.urlencode({"Range": call.headers["Range"]})
        return Answer(302, "Found", headers | {"Location": location})

    def _answer_for_file(self, call: Call) -> Answer:
        signed = {"Expires": str(self._key), "Signature": SIGNATURE}
        if call.query not in (signed, signed | {"Range": call.headers["Range"]}):
            return Answer(403, "<Error><Code>AccessDenied</Code><Message>Request has expired</Message></Error>")
        return file_answer(call, self._blobs[call.path[1:]])
