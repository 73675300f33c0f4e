"""How well a model does on labelled files, in the measures that its field reports."""
