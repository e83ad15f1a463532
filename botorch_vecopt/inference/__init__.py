"""What a belief says of an answer: joint draws, the best answer, the stop and the assessment."""
