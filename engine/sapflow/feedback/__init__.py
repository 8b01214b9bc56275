"""What is kept of each answer, and what its label then scores and teaches."""
