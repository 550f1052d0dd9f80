import pytest

from lockgen.build import machines

GIB = 1 << 30


@pytest.mark.parametrize(
    ("cores", "memory", "per_job", "expected"),
    [(16, 8 * GIB, 2, 4), (16, 8 * GIB, 4, 2), (2, 64 * GIB, 2, 2), (8, GIB, 4, 1), (8, None, 4, 8)],
)
def test_jobs_fit_cores_and_memory(cores, memory, per_job, expected):
    assert machines.jobs_for(cores, memory, per_job) == expected


def test_a_containers_limit_counts_though_the_machine_has_more(monkeypatch):
    monkeypatch.delenv(machines.JOBS_VARIABLE, raising=False)
    monkeypatch.setattr(machines, "usable_memory", lambda: GIB)
    assert machines.job_limit(1) == 1
