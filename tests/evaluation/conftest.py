import pytest

import agentlab as al


@pytest.fixture
def cases(lab):
    return lab.dataset("letters", [(letter, letter.upper()) for letter in "abcd"])


@pytest.fixture
def exact():
    return al.scorers.exact()
