"""The owner's feedback on answers: recording it, and applying it to the same question and its paraphrases."""
