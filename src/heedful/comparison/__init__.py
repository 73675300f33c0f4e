"""Training several variants under one budget, and the report on them."""
