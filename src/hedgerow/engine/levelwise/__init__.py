"""Growing trees level by level from class counts, wherever the rows live."""
