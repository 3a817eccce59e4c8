"""What cells of text mean: numbers, dates, levels and gaps, as people spell them."""
