import pytest


@pytest.fixture
def events(simulator, tmp_path):
    simulator.write(tmp_path / "events.csv")
    return "events.csv"


@pytest.fixture
def quickly(quick):
    return [f"--set={key}={value}" for key, value in quick.items()]


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model")
    return "model"
