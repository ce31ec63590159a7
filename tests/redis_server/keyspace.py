"""A real Redis database, with the library calls that a commit and an undo make on it."""

import shlex
from dataclasses import replace

from evoundo import planner
from evoundo.model.change import Change
from evoundo.model.policy import parse_policy
from evoundo.model.proposal import Proposal
from evoundo.model.run import Run
from evoundo.model.server import Server
from evoundo.model.state import Excerpt, Image, State
from evoundo.resources.table import SERVERS
from evoundo.verify import verify

REDIS = SERVERS["redis"]
TOP = "@cache"


def state(content):
    return State({TOP: Image("redis", content, 0o600)})


def send(client, script):
    """Commands with `;` between them, or a list of them in words. It gives the last reply, as the server sent it."""
    connection = client.connection_pool.get_connection()
    try:
        for command in map(shlex.split, filter(str.strip, script.split(";"))) if isinstance(script, str) else script:
            connection.send_command(*command)
            reply = connection.read_response()
        return reply if script else None
    finally:
        client.connection_pool.release(connection)


def contents(client):
    """All that a program can see, read without the product. A stream's counters and times are left out."""

    def stream(name):
        groups = {
            group["name"]: (
                group["last-delivered-id"],
                sorted(consumer["name"] for consumer in client.xinfo_consumers(name, group["name"])),
                [
                    (one["message_id"], one["consumer"], one["times_delivered"])
                    for one in client.xpending_range(name, group["name"], "-", "+", 1000)
                ],
            )
            for group in client.xinfo_groups(name)
        }
        return client.xrange(name), groups

    readers = {
        b"string": client.get,
        b"hash": client.hgetall,
        b"list": lambda name: client.lrange(name, 0, -1),
        b"set": client.smembers,
        b"zset": lambda name: client.zrange(name, 0, -1, withscores=True),
        b"stream": stream,
    }
    return {
        name: (type := client.type(name), readers.get(type, client.dump)(name), client.pexpiretime(name))
        for name in client.scan_iter()
    }


class Keyspace:
    def __init__(self, client):
        self.client, self.server = client, Server(TOP, "REDIS_URL", client.url)

    def __call__(self, script):
        return send(self.client, script)

    def contents(self):
        return contents(self.client)

    def after(self, script):
        """What an empty database holds after these commands. It is left so."""
        self.client.flushall()
        self(script)
        return self.contents()

    def only(self, *patterns):
        self.server = replace(self.server, only=patterns)

    def image(self):
        return REDIS.client.read(self.server, None).content

    def change(self, script):
        """Makes it, and gives it as the store would."""
        before = self.image()
        self(script)
        whole = Change(state(before), state(self.image()))
        return whole.with_datasets(Excerpt, lambda kind, old, new: REDIS.merger.excerpt(old, new))

    def undo(self, change, way="raise"):
        """The places of the conflicts."""
        now = state(self.image())
        return self._commit(now, planner.revert(planner.plan(change), change, now, way))

    def rebase(self, change):
        now = state(self.image())
        return self._commit(now, planner.rebase(change, now))

    def _commit(self, now, outcome):
        result = outcome.state[TOP].content
        with REDIS.client.prepare(self.server, *REDIS.merger.excerpt(now[TOP].content, result)) as prepared:
            assert not prepared.conflicts
            prepared.commit()
        assert not list(REDIS.oracle.mismatches(TOP, result, self.image(), exact=True))
        return [conflict.address.removeprefix(f"{TOP}#") for conflict in outcome.conflicts]


def sides(change):
    return change.before[TOP].content, change.after[TOP].content


def effects(change):
    return {one.address.removeprefix(f"{TOP}#"): one.change for one in REDIS.merger.differences(TOP, *sides(change))}


def verdict_on(keys, start, script, policy=""):
    keys(start)
    before = state(keys.image())
    keys(script)
    run = Run(before, state(keys.image()))
    return verify(Proposal(), before, policy=parse_policy(policy), sandbox=None, observed=run).verdict
