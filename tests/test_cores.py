"""Test the thread settings that embedlab chooses for a shared machine or a container."""

import os

import pytest

from embedlab import cores

VERSION_1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("files", "given", "threads"),
    [
        ({"cpu.max": "250000 100000\n"}, {}, "3"),
        ({"cpu.max": "50000 100000\n"}, {}, "1"),
        ({"cpu.max": "max 100000\n"}, {}, None),
        ({"cpu.max": "1600000 100000\n"}, {}, None),
        ({"cpu.max": "100000 100000\n"}, {"OMP_NUM_THREADS": "5"}, "5"),
        (VERSION_1 | {"cpu/cpu.cfs_quota_us": "200000\n"}, {}, "2"),
        (VERSION_1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, {}, None),
    ],
)
def test_a_quota_limits_the_threads(tmp_path, monkeypatch, files, given, threads):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    monkeypatch.setattr(os, "environ", dict(given))
    cores.configure_threads()
    assert os.environ.get("OMP_NUM_THREADS") == threads


@pytest.mark.parametrize("given", [{"OMP_WAIT_POLICY": "active"}, {"GOMP_SPINCOUNT": "7"}])
def test_the_users_way_of_waiting_is_kept(monkeypatch, given):
    monkeypatch.setattr(os, "environ", dict(given))
    cores.configure_threads()
    assert os.environ.get("GOMP_SPINCOUNT") == given.get("GOMP_SPINCOUNT")
