"""Runs real loads through faults, and checks after each that the tables are whole and that a retry completes them.

The seed fixes the scenarios and their data. Where exactly a fault lands also depends on the machine's timing.
"""

import argparse
import itertools
import logging
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from pathlib import Path
from random import Random

from tests.servers.databases import mariadb_server, mysql8_server, postgres_server
from tests.servers.s3 import moto_server
from tests.servers.snowflake import snowflake_server

from . import released
from .breakages import BREAKAGES
from .disks import small_disk
from .faults import faults_for, kill_in_a_commit
from .report import Report
from .scenarios import MODES, draw, migrations, sliced_group
from .site import Disks, open_site
from .targets import Servers

SHARES = {
    "files": 40,
    "sqlite": 27,
    "one file": 9,
    "postgres": 5,
    "mariadb": 3,
    "duckdb": 3,
    "delta": 3,
    "iceberg": 2.5,
    "mysql8": 2,
    "s3": 1.5,
    "delta-s3": 1.2,
    "iceberg-s3": 1.2,
    "snowflake": 1.2,
}
"""How the faults are spread over the destinations. The slower one is, the fewer it gets."""
_MOST_FAULTS_IN_A_ROW = 5
# Over this, a lease or a server's time-out may have run out.
_LONGEST_HARMLESS_STALL_SECONDS = 10


class BrokenPromise(Exception):
    """It ends the scenario, as nothing is known of the tables any more."""


class Campaign:
    def __init__(self, servers, folder, seed, shares=SHARES, rounds=6, breakage=None, only_migrates=False):
        self._servers, self._folder, self._seed, self._shares = servers, folder, seed, shares
        self._rounds, self._breakage, self._only_migrates = rounds, breakage, only_migrates
        self._usual = {}
        self.report = Report()

    def run(self, faults, first=0, after_each=lambda report: None):
        """Play each destination's scenarios from the `first` on, until this many faults have taken effect."""
        played = Counter()
        with small_disk(self._folder / "disk") as disk, small_disk(self._folder / "tmp") as temporary:
            while (so_far := self.report.faults).total() < faults and not self._should_stop():
                destination = min(self._shares, key=lambda name: (so_far[name] / self._shares[name], played[name]))
                self._play(destination, first + played[destination], Disks(disk, temporary))
                played[destination] += 1
                after_each(self.report)
        return self.report

    def _should_stop(self):
        """A broken commit has to be caught only once, and a product that always fails would let no fault count."""
        return len(self.report.problems) >= (1 if self._breakage else 50)

    def _play(self, destination, number, disks):
        random = Random(f"{self._seed}.{destination}.{number}")
        scenario = self._scenario(destination, number, random)
        name = f"seed {self._seed}, {destination} {number}"
        try:
            with open_site(scenario, self._servers, disks, random, self._breakage) as site:
                self._play_rounds(site, Random(random.random()))
        except Exception as error:  # also where a table cannot be read
            said = str(error) if isinstance(error, BrokenPromise) else f"{scenario}:\n{traceback.format_exc()}"
            self.report.problems.append(f"{name}: {said}")
            print("BROKEN", self.report.problems[-1], flush=True)
        else:
            print(f"{self.report.faults.total():5} faults after {name}: {site}", flush=True)

    def _scenario(self, destination, number, random):
        if self._breakage:
            return BREAKAGES[self._breakage].scenario
        if destination in released.DESTINATIONS and (self._only_migrates or number % 5 == 1):
            return random.choice(migrations(destination))
        if destination != "one file" and number % 10 == 2:
            return sliced_group(destination, random)
        modes = {"one file": [None], "s3": [*MODES, None]}.get(destination, MODES)
        return draw(destination, modes[number % len(modes)], random)

    def _play_rounds(self, site, random):
        scenario = site.scenario
        faults = [kill_in_a_commit] if self._breakage else faults_for(scenario)
        deck = itertools.cycle(random.sample(faults, len(faults)))
        alike = scenario.destination, scenario.children
        site.usual = self._usual.get(alike) or self._usual.get((scenario.destination, None))
        # A migration is over after its first load. A second round shows that the upgraded tables go on.
        migration_rounds = 1 if self._only_migrates else 2
        for _ in range(migration_rounds if scenario.is_migration else self._rounds):
            site.next_round()
            self._try_until_loaded(site, deck, random)
            if not site.is_settled:
                site.clear()
                self._try_until_loaded(site, deck, random)
            self.report.outcomes["rounds that ended equal to the API"] += 1
            self._usual[alike] = site.usual

    def _try_until_loaded(self, site, deck, random):
        """Faults in a row also hit the recovery from the one before. Then a try with no fault has to succeed."""
        faults = itertools.islice(deck, random.randint(2, _MOST_FAULTS_IN_A_ROW) if site.usual else 0)
        is_excused = False
        for fault in itertools.chain(faults, itertools.repeat(None)):
            attempt = site.new_try()
            does_all_the_work = not attempt.job.finished
            kind = fault(site, attempt, random) if fault else site.run(attempt)
            self._count(site, attempt, kind)
            broken = list(site.promises.broken_by(attempt, site.is_settled))
            if attempt.failure and not fault:
                if attempt.stalled_seconds > _LONGEST_HARMLESS_STALL_SECONDS:
                    self.report.outcomes["retries that were repeated, as the machine had stalled"] += 1
                elif site.promises.excuses(attempt) and not is_excused:
                    is_excused = True
                else:
                    broken.append(f"it failed with no fault:\n{attempt.failure.text}")
            if broken:
                raise BrokenPromise(f"{site}, round {site.shop.round}, {kind or 'no fault'}: " + "\n".join(broken))
            if attempt.is_loaded:
                if does_all_the_work and not site.promises.is_cleared:
                    site.take_as_usual(attempt)
                return

    def _count(self, site, attempt, kind):
        outcomes = self.report.outcomes
        outcomes["tries"] += 1
        outcomes["tries that resumed an earlier one"] += attempt.has_resumed
        if kind:
            self.report.count(kind, site.scenario, attempt.features)
            outcomes["faults that were absorbed" if attempt.is_loaded else "faults that ended the try"] += 1


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--faults", type=int, default=1000, help="how many must take effect")
    add("--seed", type=int, default=1)
    usual = [destination for destination in SHARES if destination != "snowflake"]  # it has its own environment
    add("--only", nargs="+", choices=SHARES, default=usual, help="the destinations")
    add("--first", type=int, default=0, help="the number of the scenario to start with, to play one again")
    add("--migrations", action="store_true", help="play only migrations, on the destinations that have them")
    add("--break", dest="breakage", choices=BREAKAGES, help="break the commit, and stop once that is caught")
    add("--save", type=Path, metavar="JSON", help="keep the report there, from scenario to scenario")
    add("--add", type=Path, metavar="JSON", nargs="+", help="run nothing, and print the sum of these reports")
    return parser.parse_args()


def _start_servers(stack, destinations):
    plain_mysql8 = partial(mysql8_server, tls=False)  # so that the relay can see a COMMIT
    starts = (postgres_server, mariadb_server, moto_server, plain_mysql8, snowflake_server)
    # Each field of Servers is part of the names of the destinations that need it.
    return Servers(
        **{
            server.name: stack.enter_context(start())
            for server, start in zip(fields(Servers), starts, strict=True)
            if any(server.name in destination for destination in destinations)
        }
    )


def _run(options):
    destinations = [BREAKAGES[options.breakage].scenario.destination] if options.breakage else options.only
    if options.migrations:
        destinations = [destination for destination in destinations if destination in released.DESTINATIONS]
    commit = subprocess.run("git describe --always --dirty", shell=True, capture_output=True, text=True).stdout.strip()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers stop and the disks are unmounted
    logging.disable(logging.WARNING)  # what the libraries that read the tables have to say
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="restingest-faults-")))
        os.environ.update(AIRFLOW_HOME=str(folder / "airflow"), AWS_EC2_METADATA_DISABLED="true")
        shares = {destination: SHARES[destination] for destination in destinations}
        campaign = Campaign(
            _start_servers(stack, destinations),
            folder,
            options.seed,
            shares,
            breakage=options.breakage,
            only_migrates=options.migrations,
        )
        only = ", ".join(destinations) + (", migrations only" if options.migrations else "")
        campaign.report.runs.append(f"seed {options.seed} from scenario {options.first} at {commit or '?'}: {only}")
        campaign.run(options.faults, options.first, lambda report: options.save and report.save(options.save))
    return campaign.report


def main():
    options, report = _options(), Report()
    for path in options.add or ():
        report.add_saved(path)
    if not options.add:
        report = _run(options)
    print(report)
    return 1 if report.problems else 0


if __name__ == "__main__":
    sys.exit(main())
