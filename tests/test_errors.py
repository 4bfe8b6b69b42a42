import pickle

import pytest

from plantkeras.errors import InputError, TrainingError


@pytest.mark.parametrize("error_type", [InputError, TrainingError])
def test_note_gives_the_keyword_of_each_flag_once(error_type):
    message = "Give --label-column A or --label-column B, --int8, or --set epochs=2."
    error = pickle.loads(pickle.dumps(error_type(message)))
    expected = "Keywords in Python: label_column for --label-column, int8 for --int8, the recipe key itself for --set."
    assert (str(error), error.__notes__) == (message, [expected])


def test_message_without_flags_has_no_note():
    assert not hasattr(InputError('the labels "--rust" and a--b.jpg are unknown -- check them.'), "__notes__")
