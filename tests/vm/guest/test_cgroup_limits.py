"""Limits under the service's delegated cgroup. Each command is also run without its limit."""

import os

import pytest

from harness import wait_for

MIB = 1 << 20
# Three processes of 40 MiB, so that only a limit on their sum stops them.
ALLOCATE = "for i in 1 2 3; do dd if=/dev/zero bs=40M count=1 status=none | sleep 8 & done; wait"
FORK = "for i in $(seq 30); do sleep 100 & done; echo all started"
SPIN = "timeout 4 sh -c 'while :; do :; done' & timeout 4 sh -c 'while :; do :; done'; wait"


def limited(box, script, **limits):
    run = box.run(script, name=None, policy={"limits": limits, "require": {"resources": "required"}})
    assert run["audit"]["resources"]["state"] == "enforced"
    return run


@pytest.mark.parametrize(("script", "limit", "value"), [(ALLOCATE, "memory_bytes", 80 * MIB), (SPIN, "cpu_ms", 1000)])
def test_a_limit_on_the_whole_tree_ends_the_run_but_not_the_service(service, service_box, script, limit, value):
    box, pid = service_box(), service.pid
    run = limited(box, script, **{limit: value})
    assert (run["status"], run["limit"]) == ("limit_exceeded", limit)
    assert box.run(script)["status"] == "exited"
    assert service.pid == pid


def test_the_process_limit_stops_forks(service_box):
    box = service_box()
    assert "all started" not in limited(box, f"exec dash -c '{FORK}'", processes=10)["stdout"]
    assert limited(box, f"exec dash -c '{FORK}'", processes=100)["stdout"] == "all started\n"


def test_the_cgroups_of_ended_runs_are_removed(service, service_box):
    def cgroups():
        return sum(1 for _ in os.walk(service.cgroup))

    box = service_box()
    limited(box, "true", processes=50)
    before = cgroups()
    for _ in range(5):
        limited(box, "true", processes=50)
    wait_for(lambda: cgroups() <= before)
