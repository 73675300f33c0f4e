"""The jobs that users ask for, one to a file."""
