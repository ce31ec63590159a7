import pytest
from repositories import ENVIRONMENT, Project


@pytest.fixture
def project(home_folder, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    return Project(home_folder)
