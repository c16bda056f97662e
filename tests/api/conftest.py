from tests.analysis.conftest import cli  # noqa: F401
