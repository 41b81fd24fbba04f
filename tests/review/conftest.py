from tests.school.conftest import folder, log, out, sheet  # noqa: F401
