import os
import subprocess
import sys
from pathlib import Path

SCRIPT = """
import os, signal, sys
from pathlib import Path

import numpy as np
import hedgerow
from hedgerow.spark import start_session
from hedgerow.spark.cluster import Cluster
from hedgerow.spark.fitting import fit_rows
from hedgerow.spark.parts import Block
from hedgerow.spark.rows import Rows
from hedgerow.table.inputs import as_table

run, killed = Cluster.run, Path(sys.argv[1])


def run_and_kill(cluster, stage, costs, work, *others, **named):
    def die_once(number, pieces):
        try:
            killed.touch(exist_ok=False)
        except FileExistsError:
            return work(number, pieces)
        executor = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()[1]
        assert b"CoarseGrainedExecutorBackend" in Path(f"/proc/{executor}/cmdline").read_bytes()
        os.kill(int(executor), signal.SIGKILL)
        killed.write_text("an executor was killed")
        os._exit(1)

    return run(cluster, stage, costs, die_once if stage == "Finishing subtrees" else work, *others, **named)


Cluster.run = run_and_kill
quick = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
settings = {f"spark.{role}.extraJavaOptions": quick for role in ("driver", "executor")}
spark = start_session(
    "local-cluster[2,1,1024]",
    settings | {"spark.locality.wait": "0"},
)
try:
    X = np.random.default_rng(0).normal(size=(600, 3))
    y, forest = X[:, 0] * X[:, 1] > 0, hedgerow.ForestClassifier(8, random_state=0)
    # Blocks as a frame gives them: starting Spark SQL in four JVMs is slow.
    blocks = [Block.of(as_table(X[rows]), y[rows], "y", None) for rows in np.split(np.arange(600), 2)]
    with Cluster(spark, "counts") as cluster:
        model = fit_rows(forest, Rows.of(cluster, spark.sparkContext.parallelize(blocks, 2)))
finally:
    spark.stop()
assert np.array_equal(model.forest_.nodes, forest.fit(X, y).forest_.nodes)
assert np.array_equal(model.predict_proba(X), forest.predict_proba(X))
"""


def test_losing_an_executor_changes_nothing(tmp_path):
    """Executors are processes of their own. One is killed while it holds cached rows and shuffle files."""
    import pyspark

    (tmp_path / "job.py").write_text(SCRIPT)
    home = tmp_path / "spark"  # the workers write under Spark's home
    home.mkdir()
    for part in ("bin", "jars"):  # without its zips, which every worker would compile again
        (home / part).symlink_to(Path(pyspark.__file__).with_name(part))
    done = subprocess.run(
        [sys.executable, "job.py", tmp_path / "killed"],
        cwd=tmp_path,
        env={**os.environ, "SPARK_HOME": str(home), "SPARK_LOCAL_IP": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert (tmp_path / "killed").read_text() == "an executor was killed"
    assert "Lost executor" in done.stderr
