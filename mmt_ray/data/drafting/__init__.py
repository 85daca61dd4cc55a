"""A first experiment file, guessed from a table. No guess rests on the test rows."""
