"""Looking inside a model: a trace of its activations, and the page that shows one."""
