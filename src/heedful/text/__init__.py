"""From text to tokens and back: tokenizers, sentences, words, windows and batches."""
