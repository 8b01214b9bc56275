"""What is known: names, links, labels, signs and features."""
