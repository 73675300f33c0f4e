"""Training and fine-tuning: one loop for every objective."""
