"""One module per kind of job. Each takes one JSON argument and prints its result as a last line of JSON."""
