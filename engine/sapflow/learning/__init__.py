"""What both tasks learn with: layouts of inputs, the Newton learner, examples, weights, boosting."""
