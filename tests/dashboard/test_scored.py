import pytest

from dashboard.pages.service.scores import scored_of


@pytest.mark.parametrize(
    ("answered", "coverage", "text"), [(0, None, "60"), (40, None, "60"), (57, 1, "about all 57"), (60, 1, "60 of 60")]
)
def test_scores_are_never_said_to_be_of_fewer_answers(answered, coverage, text):
    assert scored_of(60, answered, coverage) == text
