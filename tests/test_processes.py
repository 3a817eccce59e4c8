"""Promises that only a real process can show: start-up, the compiled cache, forks, signals and pipes."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

import hedgerow

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, terminals and /dev/full")

PACKAGE = Path(hedgerow.__file__).parent
HEDGEROW = [sys.executable, "-m", "hedgerow"]
FIT = ["fit", "loans.csv", "--target", "repaid", "--method", "forest"]
PREDICT = ["predict", "loans.hedgerow", "loans.csv"]
NO_HOME = {"HOME": os.devnull, "XDG_CACHE_HOME": None, "NUMBA_CACHE_DIR": None}

# A kernel that compiles in a fraction of the engine's time, through the same decorators.
CALLER = """
from hedgerow.callee import part
from hedgerow.runtime.kernel import kernel
@kernel
def whole(): return part()
"""
CALLEE = """
from hedgerow.runtime.kernel import inline
@inline
def part(): return 1
"""
CALL = "from hedgerow.caller import whole; print(whole())"


def python(code, *arguments, **environment):
    environment = {name: str(value) for name, value in {**os.environ, **environment}.items() if value}
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True, env=environment
    )


def output_of(process):
    with process:
        output = process.stdout.read()
    assert process.returncode == 0
    return output


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture
def model(loans, hedgerow_command):
    """An earlier model beside the example, and the kernels that the commands need in the cache."""
    for arguments in ([*FIT, "--trees", 10], PREDICT):
        assert hedgerow_command(*arguments).status == 0


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"]])
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "hedgerow", *arguments]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numba", "sklearn", "numpy", "pyarrow"}


def test_a_later_process_compiles_nothing(model):
    code = """
from numba.core.event import install_recorder
from hedgerow.cli import app
with install_recorder("numba:compile") as recorder:
    app(standalone_mode=False)
print("compiled", [event.data["dispatcher"] for _, event in recorder.buffer])
"""
    for arguments in ([*FIT, "--trees", "10"], PREDICT):
        assert output_of(python(code, *arguments)).endswith("compiled []\n")


@pytest.fixture
def site(tmp_path):
    """A folder with a copy of the package and one more kernel, and nothing compiled."""
    package = tmp_path / "site" / "hedgerow"
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE)
    return package.parent


def test_four_cold_processes_share_one_cache_until_a_called_file_changes(site):
    def call():
        return python(CALL, PYTHONPATH=site, NUMBA_CACHE_DIR=site / "cache")

    def cached():
        return {path: path.stat().st_mtime_ns for path in site.glob("cache/**/*.nb?")}

    assert [output_of(process) for process in [call() for _ in range(4)]] == ["1\n"] * 4
    before = cached()
    assert before
    assert output_of(call()) == "1\n"
    assert cached() == before
    (site / "hedgerow" / "callee.py").write_text(CALLEE.replace("1", "22"))
    assert output_of(call()) == "22\n"


def test_kernels_run_with_nowhere_to_cache_them(site):
    for package in site.rglob("__init__.py"):
        package.with_name("__pycache__").touch()  # a file in the folder's place stops even root
    assert output_of(python(CALL, PYTHONPATH=site, **NO_HOME)) == "1\n"


def test_a_fit_runs_from_a_zip_with_no_home(site):
    code = """
import hedgerow
forest = hedgerow.ForestClassifier(2, bootstrap=False).fit([[0.0], [1.0]], ["a", "b"])
print(*forest.predict([[1.0], [0.0]]), hedgerow.__file__)
"""
    archive = shutil.make_archive(site, "zip", site)
    assert output_of(python(code, PYTHONPATH=archive, **NO_HOME)).startswith(f"b a {archive}")


def test_a_forked_child_fits_the_same_model(model):
    code = """
import multiprocessing, numpy as np
from hedgerow import ForestClassifier, read_table
table = read_table("loans.csv")
def fit():
    forest = ForestClassifier(8, n_jobs=2, random_state=0).fit(table.drop("repaid"), table["repaid"])
    return forest.predict_proba(table)
before = fit()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(np.array_equal(before, pool.apply_async(fit).get(timeout=60)))
"""
    assert output_of(python(code)) == "True\n"


@contextmanager
def running_until(stage, *arguments, **environment):
    """A command on a terminal, from the moment that its progress bar shows `stage`."""
    screen, terminal = os.openpty()
    environment = {**os.environ, "TERM": "xterm", **environment}
    with subprocess.Popen(
        [*HEDGEROW, *arguments],
        stderr=terminal,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            shown = b""
            while stage.encode() not in shown:
                assert select.select([screen], [], [], 30)[0], shown
                shown += os.read(screen, 65536)
            yield process, screen
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


@pytest.mark.parametrize("compiling", [False, True])
def test_ctrl_c_stops_a_fit_and_leaves_the_earlier_model(model, compiling, tmp_path_factory):
    before = files()
    cache = {"NUMBA_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))} if compiling else {}
    stage = "Scoring" if compiling else "growing"
    with running_until(stage, *FIT, "--trees", "50000", **cache) as (process, screen):
        time.sleep(compiling)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=2) in (-signal.SIGINT, 130)
        last_shown = os.read(screen, 65536)
    assert b"Traceback" not in last_shown
    assert files() == before


def test_kill_leaves_neither_a_draft_nor_a_copy_of_the_rows(model, tmp_path):
    header, _, rows = Path("loans.csv").read_text().partition("\n")
    before = files()
    command, environment = (
        [*HEDGEROW, "predict", "loans.hedgerow", "-", "-o", "out.csv"],
        {"TMPDIR": str(tmp_path)},
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        process.stdin.write(f"{header}\n{rows * 300}")
        process.stdin.close()
        while not list(Path().glob(".hedgerow-*/out.csv")):
            assert process.poll() is None
            time.sleep(0.005)
        process.terminate()
    assert process.returncode in (-signal.SIGTERM, 143)
    assert files() == before


@pytest.mark.parametrize(
    "arguments", [[*FIT, "--trees", "10"], [*PREDICT, "-o", "out.csv"], [*PREDICT, "-o", "out.parquet"]]
)
def test_a_full_disk_leaves_the_earlier_file_whole(model, arguments):
    import resource

    for name in ("out.csv", "out.parquet"):
        Path(name).write_text("earlier")
    before = files()
    run = subprocess.run(
        [*HEDGEROW, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000)),
    )
    assert (run.returncode, run.stderr.count("\n")) == (1, 1), run.stderr
    assert run.stderr.startswith("Error: Cannot write")
    assert files() == before


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_closed_pipe_is_quiet_and_a_full_one_is_not(model, command):
    def run(stdout):
        buffered = os.environ | {"PYTHONUNBUFFERED": ""}
        done = subprocess.run(
            [*HEDGEROW, command, *PREDICT[1:]], stdout=stdout, stderr=subprocess.PIPE, env=buffered
        )
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as closed, open("/dev/full", "wb") as full:
        assert run(closed) == (141, b"")
        assert run(full) == (1, b"Error: No space left on device\n")


def test_a_file_behind_standard_input_is_not_overwritten(model):
    before = files()
    with open("loans.csv") as rows:
        command = [*HEDGEROW, "predict", "loans.hedgerow", "-", "-o", "loans.csv"]
        run = subprocess.run(command, stdin=rows, capture_output=True, text=True)
    assert "also an input" in run.stderr
    assert files() == before


@pytest.mark.parametrize("developing", ["", "1"])
def test_a_fault_of_our_own_shows_a_traceback_only_on_request(developing):
    code = "from hedgerow import cli; cli.app = lambda **_: 1 / 0; cli.main()"
    environment = os.environ | {"PYTHONDEVMODE": developing}
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert run.returncode != 0
    assert "ZeroDivisionError" in run.stderr
    assert ("Traceback" in run.stderr) == bool(developing)


def test_a_command_imports_no_library_that_it_has_no_use_for(model):
    code = (
        "import atexit, sys; from hedgerow.cli import main; "
        "atexit.register(lambda: print({'pandas', 'scipy.stats.distributions'} & set(sys.modules))); main()"
    )
    for command in (FIT, PREDICT):
        assert output_of(python(code, *command)).endswith("set()\n")


def test_a_deferred_library_still_works():
    code = (
        "from hedgerow.cli.imports import spare_unused_imports; spare_unused_imports(['fit', '--spark=x']); "
        "import pandas, scipy.stats as early; from scipy.stats import rankdata; "
        "print(rankdata([5, 2]), early.rankdata is rankdata)"
    )
    assert output_of(python(code)) == "[2. 1.] True\n"
