"""`lissom.ray` and `lissom batch --ray`, on a cluster that these tests start on this machine."""

import json
import os
import signal

import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bench.corpus import CASES
from lissom import workbench
from support import model, random

pytestmark = pytest.mark.ray

TABLE = random(50, 4)
EMBED = model("(int64[N,T] ids) => (float[N,T,4] vectors) { vectors = Gather(table, ids) }", table=TABLE)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_command_starts_its_own_cluster(command):
    onnx.save(EMBED, "m.onnx")
    np.save("ids.npy", np.arange(40_000).reshape(-1, 2) % 50 + (np.arange(20_000) == 17_000)[:, None] * 50)
    line = "lissom batch m.onnx ids.npy --json -o"
    report = json.loads(command(f"{line} ray.parquet --ray local --workers 1", status=3))
    assert [failure["id"] for failure in report["failures"]] == [17_000]
    command(f"{line} here.parquet", status=3)
    assert pq.read_table("ray.parquet") == pq.read_table("here.parquet")


class TestOnOneCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def ray():
        import ray

        from lissom.ray import local_cluster

        with local_cluster(cpus=2):
            assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
            yield ray
        with pytest.raises(Exception, match="not been started"):
            ray.put(1)

    def test_predictor(self, ray):
        from lissom.ray import Predictor

        class Telling(Predictor):
            def __call__(self, batch):
                result = super().__call__(batch)
                about = f"{id(self.session)} {self.session.get_session_options().intra_op_num_threads}"
                return result.append_column("session", pa.array([about] * len(result)))

        ids = [np.arange(1 + i % 3) + i for i in range(50)]
        rows = ray.data.from_items(
            [{"id": i, "ids": row} for i, row in enumerate(ids)], override_num_blocks=5
        )
        results = rows.map_batches(
            Telling,
            fn_constructor_args=[EMBED.SerializeToString()],
            fn_constructor_kwargs={"pool": "first"},
            compute=ray.data.ActorPoolStrategy(size=1),
            num_cpus=2,
            batch_size=10,
        ).take_all()
        assert sorted(row["id"] for row in results) == list(range(50))
        assert [row["id"] for row in results if row["error"]] == [49]
        assert all(row["error"] or list(row["vectors"]) == list(TABLE[row["id"]]) for row in results)
        (session,) = {row["session"] for row in results}
        assert session.endswith(" 2")

    def test_faults_of_the_job(self, ray):
        onnx.save(EMBED, "m.onnx")
        pq.write_table(pa.table({"ids": [[1]] * 40_000}), "in.parquet", row_group_size=20_000)
        with pytest.raises(workbench.InputError, match="need 3 CPUs, and the cluster has 2"):
            workbench.batch("m.onnx", "in.parquet", "out.parquet", ray=True, workers=3)
        last = pq.read_metadata("in.parquet").row_group(1).column(0).data_page_offset
        with open("in.parquet", "r+b") as file:
            file.seek(last)
            file.write(b"\xff" * 12)
        with pytest.raises(workbench.InputError, match=r"cannot read .*in\.parquet"):
            workbench.batch("m.onnx", "in.parquet", "out.parquet", ray=True, workers=1)
        assert sorted(os.listdir()) == ["in.parquet", "m.onnx"]

    def test_20000_embeddings_with_a_worker_killed_midway(self, ray):
        generator = np.random.default_rng(0)
        ids = [[101, *generator.integers(1000, 30000, generator.integers(1, 4)), 102] for _ in range(20_000)]
        ids[12_345][1] = 99_999
        data = {"id": [f"text-{i}" for i in range(len(ids))], "input_ids": ids}
        data["attention_mask"] = [[1] * len(row) for row in ids]
        data["token_type_ids"] = [[0] * len(row) for row in ids]
        pq.write_table(pa.table(data), "in.parquet")
        minilm, killed = CASES["minilm-16"].build().model, []

        def kill_a_worker(task, done=0, total=None):
            if done > 4000 and not killed:
                alive = [a for a in ray._private.state.actors().values() if a["State"] == "ALIVE"]
                killed.append(next(a for a in alive if "_Worker" in a["ActorClassName"]) | {"done": done})
                os.kill(killed[0]["Pid"], signal.SIGKILL)

        here = workbench.batch(minilm, "in.parquet", "here.parquet", pool="mean", threads=1)
        there = workbench.batch(
            minilm, "in.parquet", "ray.parquet", pool="mean", ray=True, progress=kill_a_worker
        )
        assert killed[0]["done"] < 15_000
        assert ray._private.state.actors(killed[0]["ActorID"])["NumRestarts"] == 1
        assert here.failures == there.failures and [failure.id for failure in here.failures] == ["text-12345"]
        result = pq.read_table("ray.parquet")
        assert result["id"].to_pylist() == data["id"]
        assert result == pq.read_table("here.parquet")
