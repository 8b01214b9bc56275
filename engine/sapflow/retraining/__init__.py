"""Batch learning from labelled edges: example weights, the schedule, learners and risk bounds."""
