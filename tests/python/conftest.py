import os

import hypothesis
import pytest

from support import SHARED, make_fragments

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, database=None
)
hypothesis.settings.load_profile("seeded")

# The only reasons for which a test may be skipped in CI.
ALLOWED_SKIPS = {
    "Skipped: the public test data in ../shared is absent",
    "Skipped: deepTools is not installed",
    "Skipped: rtracklayer is not installed",
    "Skipped: this user may not mount a tmpfs",
}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if os.environ.get("TAGCLEAR_CI") and report.skipped and report.longrepr[2] not in ALLOWED_SKIPS:
        report.outcome = "failed"
        report.longrepr = f"CI must run this test. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def _local_models(monkeypatch):
    monkeypatch.setenv("TAGCLEAR_MODELS", str(SHARED / "published-models"))


@pytest.fixture(scope="session")
def cuttag():
    return make_fragments(400, seed=1)


@pytest.fixture(scope="session")
def atac():
    return make_fragments(900, seed=2)


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file
