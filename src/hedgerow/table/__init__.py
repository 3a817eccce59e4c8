"""Files, schemas and bins: from a user's table to the arrays that the engine reads."""
