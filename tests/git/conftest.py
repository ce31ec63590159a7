import pytest
from repositories import ENVIRONMENT, Project


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in ENVIRONMENT.items():
            patch.setenv(name, value)
        built = Project(tmp_path_factory.mktemp("template"))
        built.build("git init -q -b main --template=; mkdir .git/hooks .git/info")
        # Few files are quick to copy, and git is to take a copy for the file that it wrote.
        built.sh("git repack -adnq; git config core.checkStat minimal; git config core.trustctime false")
        yield built.root


@pytest.fixture
def project(home_folder, template):
    project = Project(home_folder)
    project.template = template
    return project
