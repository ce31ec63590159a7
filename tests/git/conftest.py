import pytest
from repositories import ENVIRONMENT, Project


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        built = Project(tmp_path_factory.mktemp("template"))
        built.build("git init -q -b main --template=; mkdir .git/hooks .git/info")
        yield built.root


@pytest.fixture
def project(home_folder, template):
    project = Project(home_folder)
    project.template = template
    return project
