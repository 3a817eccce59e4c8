"""Seeded fuzzing in both directions. CI runs it again with the kernels' bounds checked."""

import contextlib
import random
import struct

import numpy as np
import pytest

from hedgerow.errors import HedgerowError
from hedgerow.fleet import messages
from hedgerow.fleet.messages import BadMessage, add_counts, counts_to_state, decode, encode, message_from

ODD = [
    None,
    True,
    -1,
    0,
    1,
    255,
    2**31,
    2**70,
    0.5,
    float("nan"),
    "",
    "x",
    "\ud800",
    [],
    {},
    [[]],
    [0],
    ["x"],
]


def damaged(value, rng):
    if isinstance(value, dict | list) and value and rng.random() < 0.9:
        place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        if rng.random() < 0.1:
            del value[place]
        else:
            value[place] = damaged(value[place], rng)
        return value
    if not (isinstance(value, np.ndarray) and value.size and rng.random() < 0.9):
        return rng.choice(ODD)
    if rng.random() < 0.3:
        return rng.choice([value[1:], np.concatenate([value, value]), value[None], value[::-1], value > 0])
    value = value.copy()
    cells = value.reshape(-1).view(np.uint8)
    for _ in range(rng.choice([1, 1, 4])):
        cells[rng.randrange(len(cells))] ^= 1 << rng.randrange(8)
    return value


def test_counts_survive_the_wire():
    counts = np.array([0, 1, 254, 255, 256, 0, 70_000], np.int32)
    total = np.ones(7, np.int32)
    add_counts(total, decode(encode(counts_to_state(counts))), 70_000)
    assert total.tolist() == (counts + 1).tolist()
    with pytest.raises(ValueError, match="out of range"):
        add_counts(total, counts_to_state(counts), 69_999)


def test_damaged_bytes_are_refused_or_read():
    rng, message = random.Random(0), encode({"step": "count", "small": np.arange(300), "names": ["a", "b"]})
    n_refused = 0
    for _ in range(2000):
        bad = bytearray(message[: rng.choice([len(message), rng.randrange(1, len(message))])])
        bad[rng.randrange(len(bad))] ^= 1 << rng.randrange(8)
        try:
            with message_from("Site 'a'"):
                assert isinstance(decode(bytes(bad)), dict)
        except BadMessage:
            n_refused += 1
    assert n_refused > 1000


def test_a_message_cannot_unpack_beyond_the_limit_or_be_of_another_protocol():
    body = encode({"zeros": np.zeros(1000)})[12:]
    for protocol, size in ((1, messages.MAX_BYTES + 1), (1, 100), (2, 8000)):
        with pytest.raises(BadMessage, match="Site 'a' sent"), message_from("Site 'a'"):
            decode(struct.pack("<4sII", b"HDGR", protocol, size) + body)


@pytest.mark.parametrize("step", ["group", "bin", "count"])
def test_a_site_checks_every_task(wire, readings, step):
    sites, rng = wire({"a": readings["a"][:200]}), random.Random(step)
    sites.train(method="forest", trees=2)
    holder, tasks = sites.holders["a"], [task for task in sites.tasks if task["step"] == step]
    counts = [task for task in sites.tasks if task["step"] == "count"]
    n_refused = 0
    for _ in range(400):
        try:
            with message_from("The cloud"):
                encode(holder.answer(decode(encode(damaged(rng.choice(tasks), rng)))))
                holder.answer(counts[2])
        except HedgerowError as error:
            assert not isinstance(error.__cause__, IndexError) or "axis" in str(error.__cause__)
            n_refused += 1
    assert 100 < n_refused < 400


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("step", ["survey", "group", "bin", "count", "score"])
def test_the_cloud_checks_every_answer(wire, readings, step, tmp_path):
    sites, rng = (
        wire({name: table[:150] for name, table in readings.items() if name < "c"}),
        random.Random(step),
    )
    honest, n_refused = sites.ask, 0

    def ask(names, task):
        answers = honest(names, task)
        if task["step"] == step and (step != "count" or rng.random() < 0.3):
            with contextlib.suppress(TypeError):
                answers["b"] = damaged(answers["b"], rng)
                answers["b"] = answers["b"] if isinstance(answers["b"], dict) else {}
        return answers

    sites.ask = ask
    for _ in range(50):
        try:
            model = sites.train(method=rng.choice(["tree", "forest"]), trees=2, holdout=0.2, max_depth=3)
            type(model).from_state(model.to_state())
        except HedgerowError as error:
            assert not isinstance(error.__cause__, IndexError) or "axis" in str(error.__cause__)
            n_refused += 1
    assert n_refused > 10
