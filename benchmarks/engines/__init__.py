"""Heedful beside CTranslate2, llama.cpp, ONNX Runtime and `transformers`, on the CPU.

`jobs` says what is timed and `race` how. Each engine has a module in `runners`, which only its own
worker process imports.
"""
