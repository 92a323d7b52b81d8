"""The study plan, goal-directed research, and exams."""
