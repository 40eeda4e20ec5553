import time

import pytest


def pytest_collection_modifyitems(items):
    """Ray leaves files and processes for the garbage collector, and warns of its own plans."""
    for item in items:
        if "ray_jobs" in item.nodeid:
            for kind in ("ResourceWarning", "FutureWarning", "DeprecationWarning"):
                item.add_marker(pytest.mark.filterwarnings(f"ignore::{kind}"))


@pytest.fixture(scope="session")
def wait_for():
    def wait(condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            assert time.monotonic() < deadline, "it never happened"
            time.sleep(0.05)
        return result

    return wait
