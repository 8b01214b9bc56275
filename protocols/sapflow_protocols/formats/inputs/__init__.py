"""What tables mean: links, labels, signs and features."""
