"""Networks, and the evaluator that puts them at the service of search."""
