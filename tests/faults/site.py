"""One scenario's API, link, worker and destination, and the tries on them."""

import os
import tempfile
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.api import Api

from . import released
from .promises import Promises
from .relay import Relay
from .shop import Shop
from .targets import open_target
from .tokens import shop_connection
from .tries import Try, Worker
from .worker import Job


@dataclass(frozen=True)
class Disks:
    destination: Path
    temporary: Path


class Site:
    """A round is one run of the pipeline. If the API has moved under it, it is then cleared and runs again."""

    def __init__(self, scenario, target, disks, worker, random):
        self.scenario, self.target, self.disks, self.worker, self._random = scenario, target, disks, worker, random
        self.shop = Shop(scenario, random)
        self.promises = Promises(scenario, self.shop, target)
        self.usual = None
        """A try that did all of a load's work, by which the faults are timed."""
        self.trouble, self.statuses, self._stirs_at = None, set(), ()
        self._is_released_data = scenario.is_migration
        self._api = Api(self._respond, None)
        self.link = Relay(int(self._api.url.rpartition(":")[2]))

    def __str__(self):
        return f"{self.scenario} ({self.target.label})"

    def close(self):
        self.link.close()
        self._api.close()

    def connection(self, **settings):
        return shop_connection(f"http://127.0.0.1:{self.link.port}", self.scenario, **settings)

    def next_round(self):
        luck = self._random.random() if self.shop.round >= 0 else 1
        self._is_refresh = luck < 0.2
        self._has_expired = 0.2 <= luck < 0.45 and self.scenario.window == "sync"
        self._moves = self._random.random() < 0.5
        self.shop.next_round(forgets_changes=self._has_expired)
        self.promises.next_round(self._is_refresh, self._has_expired)
        self._start_run()

    def clear(self):
        """Run the round again, while the API stands still."""
        self._moves = False
        self.promises.clear()
        self._start_run()

    def _start_run(self):
        self._finished, self._last_try, self._serial_when_asked = {}, None, self.shop.serial

    @property
    def is_settled(self):
        """Whether the API has stood still for as long as the last try may have taken rows from."""
        return self.shop.serial == self._serial_when_asked

    def new_try(self):
        scenario, shop = self.scenario, self.shop
        self.trouble, self.statuses = None, set()
        self._api.requests.clear()
        if self.target.relay:
            self.target.relay.mend()
        shop.polls_until_done = 0 if scenario.runner == "task" else 1
        environment = {**os.environ, **self.connection(), "TMPDIR": str(self.disks.temporary)}
        run_id = None if scenario.runner == "bare script" else f"round {shop.round}"
        interval = shop.interval if scenario.window == "interval" else None
        to = {**self.target.to, "allow_empty": True}  # all the orders of an earlier window may have moved on
        attempt = Try(Job(scenario, to, run_id, interval, self._is_refresh, environment, self._finished))
        attempt.features = self._features()
        if self._moves and self._last_try and self._random.random() < 0.6:
            self._stir()
            attempt.features.add("API changed between tries")
        if self._moves and self.usual:
            self._stirs_at = [self._random.randint(1, self.usual.requests)]
        if run_id is None:  # it takes up nothing of an earlier try
            self._serial_when_asked = shop.serial
        return attempt

    def run(self, attempt):
        serial = self.shop.serial
        attempt.run(self.worker)
        self._stirs_at, self._last_try = (), attempt
        attempt.requests = len(self._api.requests)
        attempt.messages = self.target.relay.messages.copy() if self.target.relay else Counter()
        if self.shop.serial != serial:
            attempt.features.add("API changed during the try")
        if attempt.was_postponed:
            attempt.features.add("reschedule")
        if attempt.is_loaded:
            self._is_released_data = False

    def take_as_usual(self, attempt):
        if attempt.has_resumed and self.usual:  # its commit was a whole one, but its walk was not
            attempt.requests = self.usual.requests
        self.usual = attempt

    def _stir(self):
        # A refresh reads one window after another, and no real edit moves a row into a window that has ended.
        self.shop.stir(edits=not (self._is_refresh and self.scenario.window == "interval"))

    def _features(self):
        scenario = self.scenario
        applies = {
            "migration": self._is_released_data,
            "full refresh": self._is_refresh,
            "export job": scenario.job,
            "sync token": scenario.window == "sync",
            "expired sync token": self._has_expired and not self.promises.is_cleared,
            "watermark": scenario.window == "watermark",
            "slices": scenario.is_sliced and self.shop.round == 0,
            "run interval": scenario.window == "interval",
            "back from a reschedule": self._last_try and self._last_try.was_postponed,
            "deletions": self.promises.deletes_rows,
            "array table": scenario.child_tables,
            "child in the same task": scenario.children == "inline",
            "fan-out": scenario.children == "fan-out",
        }
        return {feature for feature, does in applies.items() if does}

    def _respond(self, request):
        if request.number in self._stirs_at:
            self._stir()
        numbers, answer = self.trouble or ((), None)
        reply = answer(self, request) if request.number in numbers else self.shop.respond(request)
        self.statuses.add(reply.status)
        return reply


@contextmanager
def open_site(scenario, servers, disks, random, breakage=None):
    with (
        tempfile.TemporaryDirectory(prefix="restingest-tokens-") as tokens,
        open_target(scenario, servers, disks.destination, random) as target,
        closing(Worker(scenario, Path(tokens), breakage)) as worker,
        closing(Site(scenario, target, disks, worker, random)) as site,
    ):
        if scenario.is_migration:
            released.restore(scenario, target, Path(tokens))
            site.shop.next_round()
            site.promises.take_as_loaded()
        yield site
