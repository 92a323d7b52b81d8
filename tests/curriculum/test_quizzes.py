MANUAL = """# Kiln manual

## 2.1. ramp_rate

The default is 150 degrees. Further settings appear in Section 4.12 of the printed handbook from 1998.

## Loading

A shelf carries at most 12 kg. A pattern has zero or more steps.

## Pyrometric cone

A pyrometric cone is a ceramic gauge that bends at a known heat.

## Resetting

To clear a fault, run kilnctl --reset twice.
"""


def test_quiz_asks_for_defaults_limits_definitions_and_steps_and_never_for_a_section_number(expert, write_files):
    expert.study(write_files({"kiln.md": MANUAL}))
    questions = expert.exam.write(10)
    assert [question.answers[0] for question in questions] == ["150 degrees", "12 kg", "pyrometric cone", "--reset"]
    assert questions[0].question == "Kiln manual > ramp_rate: The default is ____."
    assert "cone" not in questions[2].question
