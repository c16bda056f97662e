from tests.analysis.conftest import cli

__all__ = ["cli"]
