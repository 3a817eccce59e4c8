"""A cloud and three sites on this machine, from enrolment to a prediction, on generated readings."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np
import pyarrow as pa
import pyarrow.csv

from hedgerow.errors import HedgerowError
from hedgerow.fleet.local import LocalFleet

_SITES = {
    "north": (6000, ["press", "lathe"]),
    "south": (3000, ["press", "mill"]),
    "harbour": (1000, ["lathe", "mill", "crane"]),
}
"""Each site's rows, and its kinds of machine."""
_RECORD = {"machine": "crane", "temperature": 88.5, "vibration": 6.1, "hours": None}


def demonstration(stack: ExitStack, stays: bool) -> Iterator[str]:
    """Says what happens. The processes and their folder last as long as `stack`."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-demo-")))
    fleet = LocalFleet(folder)
    stack.callback(fleet.close)
    admin = fleet.start_cloud()
    yield f"The cloud is at {admin.link.url}."
    for seed, (name, (n_rows, machines)) in enumerate(_SITES.items()):
        pyarrow.csv.write_csv(machine_readings(n_rows, machines, seed), folder / f"{name}.csv")
        fleet.add_site(name, folder / f"{name}.csv", "--report-every", 2)
    fleet.await_sites()
    for name, (n_rows, _) in _SITES.items():
        yield f"Site {name} has {n_rows:,} generated readings of machines, and is at {fleet.url(name)}."

    yield "Training a forest on their counts. The first run compiles the engine, and takes longer."
    job = admin.finished(admin.submit(target="status", trees=32, min_rows=40))
    scores = admin.version(job["version"])["scores"]
    yield (
        f"Version {job['version']} took {job['report']['rounds']} rounds. On {scores['rows']:,} rows that "
        f"the sites held out, its accuracy is {scores['accuracy']:.3f} and its Kappa {scores['kappa']:.3f}."
    )

    for names, whom in ((["harbour"], "harbour"), ([], "every site")):
        if behind := admin.laggards(admin.roll_out(job["version"], names)["sites"], 300):
            raise HedgerowError(f"Site {behind[0]['name']!r} did not switch. {behind[0]['problem'] or ''}")
        yield f"Version {job['version']} is in service at {whom}."

    url = f"{fleet.url('north')}/predict"
    yield f"North has never seen a crane. Asking it about one:\n  curl {url} -d '{json.dumps(_RECORD)}'"
    yield f"  {httpx.post(url, json=_RECORD, trust_env=False, timeout=60).raise_for_status().text}"
    if stays:
        yield f"The page is at {admin.page_link}"
        yield f"Try `hedgerow cloud --state {folder / 'cloud'} sites`. Ctrl-C stops and removes everything."


def machine_readings(n_rows: int, machines: list[str], seed: int) -> pa.Table:
    """Generated. A machine fails when it is hot, shaking and worn, and a crane sooner."""
    rng = np.random.default_rng(seed)
    machine = rng.choice(machines, n_rows)
    temperature, vibration = rng.normal(70, 10, n_rows), rng.gamma(4, 1, n_rows)
    hours = rng.integers(0, 20_000, n_rows)
    strain = (temperature - 70) / 10 + (vibration - 4) / 2 + hours / 10_000 + (machine == "crane")
    return pa.table(
        {
            "machine": machine,
            "temperature": temperature.round(1),
            "vibration": vibration.round(2),
            "hours": pa.array(hours, mask=rng.random(n_rows) < 0.05),
            "status": np.where(strain + rng.normal(0, 0.5, n_rows) > 2, "failing", "sound"),
        }
    )
