import pytest

from tests.view import samples
from tests.view.pages import data_of


@pytest.fixture
def write_page(tmp_path):
    """Runs `ocp view` with these arguments, and gives the page's path."""

    def write(*arguments):
        path = tmp_path / "page.html"
        result = samples.view(*arguments, "-o", path)
        assert result.exit_code == 0, result.output
        return path

    return write


@pytest.fixture
def page_data(write_page):
    return lambda *arguments: data_of(write_page(*arguments).read_text(encoding="utf-8"))
