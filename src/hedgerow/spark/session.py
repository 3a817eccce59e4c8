"""Starting Spark, and turning its failures into plain messages."""

import atexit
import os
import re
import shutil
import signal
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.sql import SparkSession

from hedgerow.errors import HedgerowError
from hedgerow.spark.memory import machine_bytes

_JAVA_ADVICE = "Install Java 17 or later, and put `java` on the PATH or set JAVA_HOME."
_OWN_SETTINGS = {"SPARK_DRIVER_MEMORY", "SPARK_CONF_DIR", "PYSPARK_SUBMIT_ARGS"}
_MASTER = re.compile(r"local(\[(\*|\d+)(, *\d+)?\])?|local-cluster\[.+\]|yarn|(spark|k8s)://.+")
_MASTER_ADVICE = "Name one such as local[*], yarn or spark://HOST:7077."
_WORKER_ADVICE = "For Python, raise spark.executor.pyspark.memory or lower spark.hedgerow.workerMemory."
_LONGEST_SOCKET_FOLDER = 60
_OURS = re.compile(r"^hedgerow\.[\w.]+(?:Error|Counts): (.+)$", re.MULTILINE)
_NOT_INSTALLED = re.compile(r"No module named '(hedgerow|numba|pyarrow|scipy|sklearn)")
_JAVA_FAULT = re.compile(r"Error|Exception|Invalid|Unrecognized")
_NO_MEMORY = re.compile(r"MemoryError|Java heap space")


def start_session(master: str = "local[*]", settings: dict[str, str] | None = None) -> SparkSession:
    """The running session, or a new one on `master`. A local one listens on loopback only.

    Under spark-submit, it is the session that the command describes.
    """
    if running := _running_session():
        return running
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return SparkSession.Builder().config(map=dict(settings or {})).getOrCreate()
    if not _MASTER.fullmatch(master):
        raise HedgerowError(f"{master!r} is not a Spark master. {_MASTER_ADVICE}")
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=home and str(Path(home, "bin"))):
        raise HedgerowError(
            f"Spark needs Java, and there is none {f'in {home}' if home else 'here'}. {_JAVA_ADVICE}"
        )
    defaults = {"spark.ui.showConsoleProgress": "false"}
    if master.startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        os.environ.setdefault("SPARK_SCALA_VERSION", "2.13")  # local-cluster cannot tell it from pip's files
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        defaults |= {"spark.driver.host": "127.0.0.1", "spark.ui.enabled": "false"} | _unix_sockets()
        if not _OWN_SETTINGS & os.environ.keys():  # Spark's default of 1 GB would be all that a fit has
            defaults["spark.driver.memory"] = f"{max(machine_bytes() >> 22, 1024)}m"
            # In Java's usual small regions, every tree and block that passes can start a whole collection.
            defaults["spark.driver.extraJavaOptions"] = "-XX:G1HeapRegionSize=32m"
    builder = SparkSession.Builder().master(master).appName("hedgerow")
    try:
        return builder.config(map={**defaults, **(settings or {})}).getOrCreate()
    except PySparkRuntimeError as error:
        raise HedgerowError(f"Java stopped before Spark could start. {_JAVA_ADVICE}") from error
    except (Py4JJavaError, PySparkException) as error:
        raise HedgerowError(
            f"Spark did not start on {master!r}: {_first_line(error)} {_MASTER_ADVICE}"
        ) from None


def _running_session() -> SparkSession | None:
    """`getActiveSession` would miss that of another thread, and any after Ctrl-C."""
    try:
        return SparkSession.active()
    except PySparkRuntimeError:
        return None


def _unix_sockets() -> dict[str, str]:
    """Over TCP, every Python task waits 40 ms for an acknowledgement.

    Spark asks for no secret on a Unix socket, so they lie in a folder that only this user can enter.
    """
    if os.name != "posix" or os.environ["PYSPARK_PYTHON"] != sys.executable:  # another may lack the daemon
        return {}
    folder = tempfile.mkdtemp(prefix="")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    if len(os.fsencode(folder)) > _LONGEST_SOCKET_FOLDER:
        return {}
    return {
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.unix.domain.socket.dir": folder,
        "spark.python.daemon.module": "hedgerow.spark.daemon",
    }


@contextmanager
def plain_errors() -> Iterator[None]:
    """Raise a task's error about the input, and the usual faults of a cluster, without Java's trace."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        text = str(error)
        if ours := _OURS.search(text):
            raise HedgerowError(ours[1]) from None
        if lacking := _NOT_INSTALLED.search(text):
            raise HedgerowError(
                f"The executors' Python lacks {lacking[1]}. Install Hedgerow on every worker, or send an "
                "environment with spark-submit --archives, and name its Python in PYSPARK_PYTHON."
            ) from None
        if _NO_MEMORY.search(text):
            raise HedgerowError(
                "Spark ran out of memory. Raise spark.executor.memory and spark.driver.memory. "
                f"{_WORKER_ADVICE}"
            ) from None
        if "Python worker exited unexpectedly" in text:
            raise HedgerowError(
                f"A Python worker died, which usually means that it ran out of memory. {_WORKER_ADVICE}"
            ) from None
        raise


@contextmanager
def own_session(master: str) -> Iterator[SparkSession]:
    """A silent session for one command, which also stops it. Every failure becomes one line."""
    was_running = _running_session() is not None
    logging = Path(__file__).with_name("log4j2.properties").as_uri()
    on_interrupt = signal.getsignal(signal.SIGINT)
    with warnings.catch_warnings():
        # The commands make no pandas frame.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        with _stderr_set_aside():
            spark = start_session(
                master, {"spark.driver.defaultJavaOptions": f"-Dlog4j2.configurationFile={logging}"}
            )
        if signal.getsignal(signal.SIGINT) is not on_interrupt:
            signal.signal(signal.SIGINT, on_interrupt)
        try:
            yield spark
        except (Py4JJavaError, PySparkException) as error:
            raise HedgerowError(f"Spark failed: {_first_line(error)}") from None
        finally:
            if not was_running:
                spark.stop()


@contextmanager
def _stderr_set_aside() -> Iterator[None]:
    """A JVM that starts within never writes to the terminal. If it fails, its reason joins the error."""
    with tempfile.TemporaryFile() as log, open(os.dup(2), "wb") as terminal:
        os.dup2(log.fileno(), 2)
        try:
            yield
        except HedgerowError as error:
            log.seek(0)
            said = log.read().decode(errors="replace").splitlines()
            causes = [line.strip() for line in said if _JAVA_FAULT.search(line)]
            raise HedgerowError(f"{error} Java said: {causes[0]}" if causes else str(error)) from None
        finally:
            os.dup2(terminal.fileno(), 2)


def _first_line(error: Exception) -> str:
    text = error.java_exception.getMessage() if isinstance(error, Py4JJavaError) else str(error)
    return (text or type(error).__name__).strip().partition("\n")[0].rstrip(".") + "."
