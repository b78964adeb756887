"""Someone who pushes settings."""
import itertools
import json

from harness import ask, saccade


def poll_of(host):
    return json.dumps({"labels": {"host": host}, "interval_seconds": 10}).encode()


class Operator:
    def __init__(self, url, folder):
        self.url, self.token = url, folder / "data/admin.token"
        self.files = (folder / f"push-{i}.yaml" for i in itertools.count())

    def words(self, text, *flags):
        (path := next(self.files)).write_bytes(text.encode())
        return "config", "push", self.url, path, "--token-file", self.token, *flags

    def push(self, text, *flags, **options):
        return saccade(*self.words(text, *flags), **options)

    def pushed(self, text, *flags, **options):
        return json.loads(self.push(text, *flags, "--format", "json", **options).stdout)["version"]

    def status(self):
        return ask("config", "status", self.url)

    def history(self):
        return ask("config", "history", self.url)["versions"]

    def versions(self):
        """What each host runs, of those that have acted on their offers."""
        return {host["host"]: host["config_version"] for host in self.status()["hosts"]
                if host["state"] == "applied"}
