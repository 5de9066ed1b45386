"""An API whose orders change from round to round, and also while they are read."""

import gzip
import json
import threading
import uuid
from collections import Counter
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from random import Random

from tests.support.api import Reply

from .scenarios import SECOND_SLICE, SLICED_START, WATERMARK_START

START = datetime(2024, 3, 1, tzinfo=UTC)
GIVEN_REFRESH_TOKEN, ROTATED_REFRESH_TOKEN = "refresh-as-given", "refresh-as-rotated"
_FIRST_ORDERS, _NEW_ORDERS, _PAGE = 14, 1, 2
_AMOUNTS = [7, 7.25, 12345678901234567891, "n/a"]


@dataclass(frozen=True)
class Version:
    serial: int
    updated: str
    order: dict | None
    """None once it is deleted."""
    lines: list
    has_tombstone: bool = False


class Shop:
    """A round is a day. The first is the same in every shop, so that the stored samples fit it."""

    def __init__(self, scenario, random):
        self._scenario, self._later_random, self._random = scenario, random, Random(0)
        self.round, self.serial = -1, 0
        self.versions = {}
        """For each order, those that it has had in this round."""
        self.refresh_token = ROTATED_REFRESH_TOKEN
        self.revoked_tokens_refused = 0
        self._tokens = {}
        """Whether each is "new", "used" or "revoked". They last for a round."""
        self.polls_until_done = 0
        self.exports_created = Counter()
        """In this round, for each window."""
        self.was_read_from_start = False
        self._exports, self._oldest_sync, self._lock = {}, 0, threading.Lock()

    @property
    def interval(self):
        return START + timedelta(days=self.round), START + timedelta(days=self.round + 1)

    def next_round(self, forgets_changes=False):
        """Most orders change, some go or come back, and one is new. `forgets_changes` makes all sync tokens expire."""
        self.round += 1
        self._random = self._later_random if self.round else self._random
        self._tokens.clear()
        self.exports_created.clear()
        self.was_read_from_start = False
        if forgets_changes:
            self._oldest_sync = self.serial + 1
        for number in range(len(self.versions) + _NEW_ORDERS if self.round else _FIRST_ORDERS):
            at, luck = timedelta(minutes=20 * number), self._random.random()
            if number not in self.versions or number == 0 or luck < 0.65:
                self._write(number, at)
            elif luck < 0.8:
                self._delete(number, at, leaves_trace=not forgets_changes)
        self.versions = {number: versions[-1:] for number, versions in self.versions.items()}

    def stir(self, edits=True):
        """Two changes in the middle of a run. They are dated late in the day, within a watermark's lookback."""
        with self._lock:
            for _ in range(2):
                at, luck = timedelta(hours=23, seconds=self.serial), self._random.random()
                # The first order always stays, so that no table is ever empty.
                alive = [number for number, versions in self.versions.items() if number and versions[-1].order]
                if luck < 0.2 or not alive:
                    self.versions[number := len(self.versions)] = [Version(0, "", None, [])]
                    self._write(number, at)
                else:
                    (self._write if edits and luck < 0.7 else self._delete)(self._random.choice(alive), at)

    def revoke_tokens(self):
        """Only those that have worked. To a client, a new one that is refused means that its credentials are wrong."""
        with self._lock:
            self._tokens |= {token: "revoked" for token, state in self._tokens.items() if state == "used"}

    def respond(self, request):
        with self._lock:
            body, status = self._answer(request)
        content = json.dumps(body).encode()
        if request.number % 2:
            return Reply(content, status)
        return Reply(gzip.compress(content, 1), status, {"Content-Encoding": "gzip"})

    def _answer(self, request):
        if request.path == "/token":
            return self._grant(request.form)
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._tokens.get(token) not in ("new", "used"):
            self.revoked_tokens_refused += token in self._tokens
            return {"error": "invalid_token"}, 401
        self._tokens[token] = "used"
        query = request.query
        match request.path.split("/")[1:]:
            case ["orders"] if self._scenario.window == "sync":
                return self._changes(query)
            case ["orders"]:
                return _page(self._listed(query), query), 200
            case ["orders", number, "lines"]:
                return self.versions[int(number)][-1].lines, 200
            case ["exports"]:
                # A refresh may have two intervals with one start. A watermark's end is the clock, and tells none apart.
                end = query["to"] if self._scenario.window == "interval" else None
                self.exports_created[query.get("from"), end] += 1
                self._exports[name := f"e{len(self._exports)}"] = self._listed(query)
                return {"id": name}, 200
            case ["exports", _]:
                self.polls_until_done -= 1
                return {"state": "running" if self.polls_until_done >= 0 else "done"}, 200
            case ["exports", name, "rows"]:
                return _page(self._exports[name], query), 200

    def _grant(self, form):
        granted = {"access_token": uuid.uuid4().hex, "token_type": "Bearer", "expires_in": 3600}
        if form["grant_type"] == "refresh_token":
            if form["refresh_token"] != self.refresh_token:
                return {"error": "invalid_grant"}, 400
            granted["refresh_token"] = self.refresh_token = ROTATED_REFRESH_TOKEN
        self._tokens[granted["access_token"]] = "new"
        return granted, 200

    def _shown(self):
        for number, (*_, version) in self.versions.items():
            if version.order or version.has_tombstone:
                yield version, version.order or {"id": number, "updated": version.updated, "deleted": True}

    def _listed(self, query):
        """Pairs of a position in the list, and a record."""
        start, end = query.get("from", "0"), query.get("to", "9")
        self.was_read_from_start |= start.startswith((WATERMARK_START, SLICED_START))
        if start == SECOND_SLICE and self.round == 0:
            self._delete(1, timedelta(hours=22))
        return [(record["id"], record) for version, record in self._shown() if start <= version.updated < end]

    def _changes(self, query):
        """A feed in the order of the changes, in which an order comes again if it changes during a walk."""
        since = int(query.get("since", "s0")[1:])
        self.was_read_from_start |= not since
        if 0 < since < self._oldest_sync:
            return {"error": "the token is too old"}, 410
        page = _page(sorted((each.serial, record) for each, record in self._shown() if each.serial > since), query)
        return page if page["next"] else {**page, "sync": f"s{self.serial}"}, 200

    def _stamp(self, at):
        self.serial += 1
        return {"serial": self.serial, "updated": f"{self.interval[0] + at:%Y-%m-%dT%H:%M:%SZ}"}

    def _write(self, number, at):
        stamp, random = self._stamp(at), self._random
        drift = min(self.round, 3) if self._scenario.drifts else 0
        values = {"amount": _AMOUNTS[drift], f"extra{drift}": number, "serial": self.serial}
        fewest = 0 if number else 1
        order = {
            "id": number,
            "updated": stamp["updated"],
            "paid": number % 2 == 0 if drift < 2 else "partly",
            "note": random.randbytes(200).hex() + "x",
            "tags": [f"tag {self.serial}.{index}" for index in range(random.randint(fewest, 2))],
            **values,
        }
        lines = [{"line": index, **values} for index in range(random.randint(fewest, 2))]
        self.versions.setdefault(number, []).append(Version(**stamp, order=order, lines=lines))

    def _delete(self, number, at, leaves_trace=True):
        """Its lines are still served, for a run that has just listed it."""
        if (last := self.versions[number][-1]).order:
            has_tombstone = leaves_trace and self._scenario.deleted == "tombstone"
            self.versions[number].append(replace(last, **self._stamp(at), order=None, has_tombstone=has_tombstone))


def _page(listed, query):
    after = int(query.get("after", "c-1")[1:])
    left = [(position, record) for position, record in listed if position > after]
    cursor = f"c{left[_PAGE - 1][0]}" if len(left) > _PAGE else None
    return {"data": [record for _, record in left[:_PAGE]], "next": cursor}
