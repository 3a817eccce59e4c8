import pytest


@pytest.fixture
def fit(hedgerow_command):
    def run(*arguments, target="repaid", **keywords):
        return hedgerow_command("fit", *arguments, "--target", target, "--trees", 10, **keywords)

    return run


@pytest.fixture
def model(fit, loans):
    assert fit(loans).status == 0
    return "loans.hedgerow"


@pytest.fixture
def refusal():
    """The message of a run that must have failed in one line, with nothing on standard output."""

    def message(run):
        assert (run.status, run.out, run.err.count("\n")) == (1, "", 1), run
        assert run.err.startswith("Error: ")
        return run.err

    return message
