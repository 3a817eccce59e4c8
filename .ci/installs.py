"""Install the last commit into clean environments, as users would, and run the main job in each.

    python .ci/installs.py                  # every case
    python .ci/installs.py wheel oldest

It needs uv, git, Java and a Python 3.15 that uv can find.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FIT = "fit loans.csv --target repaid -o loans.hedgerow"
EXTRAS = {
    "onnx": "export loans.hedgerow -o loans.onnx",
    "fleet": "cloud demo",
    "spark": "fit loans.csv --target repaid -o spark.hedgerow --method forest --trees 4 --spark local[1]",
}
EXAMPLE_PAGES = "README.md", "docs/spark.md"
"""Their Python examples also run on the oldest versions."""
OBEYING_PERMISSIONS = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
"""What a command of root's needs before it."""


class Case(NamedTuple):
    source: str
    extras: tuple[str, ...] = ()
    is_oldest: bool = False
    is_read_only: bool = False
    python: str = sys.executable


CASES = {
    **{source: Case(source) for source in ("wheel", "git")},
    **{f"{source}-{extra}": Case(source, (extra,)) for source in ("wheel", "git") for extra in EXTRAS},
    "read-only": Case("wheel", is_read_only=True),
    "oldest": Case("wheel", tuple(EXTRAS), is_oldest=True),
    "newest-python": Case("wheel", tuple(EXTRAS), python="3.15"),
}


class Bench:
    """Every environment gets the same path in turn, so that compiled code is shared among them."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.clone, self.environment = folder, folder / "clone", folder / "environment"
        self.uv = shutil.which("uv") or sys.exit("Install uv first.")
        subprocess.run(["git", "clone", "-q", ROOT, self.clone], check=True)
        subprocess.run([self.uv, "build", "-q", "-o", folder, self.clone], check=True)
        (self.wheel,) = folder.glob("*.whl")

    def install(self, case: Case) -> None:
        subprocess.run([self.uv, "venv", "-q", "--clear", "-p", case.python, self.environment], check=True)
        install = self.uv, "pip", "install", "-q", "-p", self.environment
        if case.is_oldest:
            extras = [f"--extra={extra}" for extra in case.extras]
            oldest = "--resolution=lowest-direct", "-r", self.clone / "pyproject.toml", *extras
            subprocess.run([*install, *oldest], check=True)
            oldest_versions = [self.uv, "pip", "freeze", "-q", "-p", self.environment]
            print(*subprocess.check_output(oldest_versions, text=True).split())
        url = self.wheel.as_uri() if case.source == "wheel" else f"git+{self.clone.as_uri()}"
        subprocess.run([*install, f"hedgerow[{','.join(case.extras)}] @ {url}"], check=True)

    def check(self, case: Case) -> None:
        work = Path(tempfile.mkdtemp(dir=self.folder))
        shutil.copy(self.clone / "examples" / "loans.csv", work)
        variables = {name: os.environ[name] for name in ("PATH", "JAVA_HOME") if name in os.environ}
        variables |= {"HOME": str(work), "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode")}
        prefix = OBEYING_PERMISSIONS if os.geteuid() == 0 and case.is_read_only else []
        if case.is_read_only:  # with nowhere to keep compiled code, not even a home folder
            variables["HOME"] = str(self.environment)
        else:
            variables["NUMBA_CACHE_DIR"] = str(self.folder / "kernels")

        def output_of(program: str, arguments: list[str], status: int = 0) -> str:
            command = [*prefix, self.environment / "bin" / program, *arguments]
            run = subprocess.run(command, cwd=work, env=variables, capture_output=True, text=True)
            assert run.returncode == status, f"{program} {arguments} gave {run.returncode}:\n{run.stderr}"
            return run.stdout + run.stderr

        def hedgerow(arguments: str, status: int = 0) -> str:
            return output_of("hedgerow", arguments.split(), status)

        is_quick = case.is_read_only or len(case.extras) == 1
        hedgerow(f"{FIT} --method forest" if is_quick else f"{FIT} --report loans.html")
        hedgerow("predict loans.hedgerow loans.csv -o answers.csv")
        n_given, n_answered = ((work / name).read_text().count("\n") for name in ("loans.csv", "answers.csv"))
        assert n_answered == n_given, f"{n_answered} lines of answers to {n_given}"
        assert not any(self.environment.rglob("*.nbi")), "compiled code was written into the environment"
        for extra, arguments in EXTRAS.items():
            if extra in case.extras:
                hedgerow(arguments)
            elif case == CASES["wheel"]:
                message = hedgerow(arguments, status=1)
                assert f".[{extra}]" in message, f"no word of the {extra} extra in: {message}"
        if case.is_oldest:
            (work / "examples").symlink_to(self.clone / "examples")
            for page in EXAMPLE_PAGES:
                blocks = re.findall(r"```python\n(.*?)```", (self.clone / page).read_text("utf-8"), re.DOTALL)
                output_of("python", ["-c", "\n".join(blocks)])

    def set_folders(self, mode: int) -> None:
        """Not the files, which uv shares with its cache."""
        for folder, _, _ in os.walk(self.environment):
            os.chmod(folder, mode)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", help=f"any of {', '.join(CASES)} (default: all)")
    names, n_failed = parser.parse_args().cases or list(CASES), 0
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    with tempfile.TemporaryDirectory(prefix="hedgerow-installs-") as folder:
        bench = Bench(Path(folder))
        for name in names:
            case, start = CASES[name], time.perf_counter()
            try:
                bench.install(case)
                bench.set_folders(0o555 if case.is_read_only else 0o755)
                bench.check(case)
                print(f"{name}: works ({time.perf_counter() - start:.0f} s)", flush=True)
            except (AssertionError, subprocess.CalledProcessError) as error:
                print(f"{name}: FAILED. {error}", flush=True)
                n_failed += 1
            finally:
                bench.set_folders(0o755)
    print(f"{len(names) - n_failed} passed, {n_failed} failed")
    sys.exit(bool(n_failed))


if __name__ == "__main__":
    main()
