"""The model that each job takes when none is named. Importing this does not import PyTorch."""

MODELS = {
    "translate": "google-t5/t5-small",
    "generate": "openai-community/gpt2",
    "summarize": "facebook/bart-large-cnn",
    "score": "openai-community/gpt2",
    "classify": "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    "tag": "dslim/bert-base-NER",
    "fill": "google-bert/bert-base-uncased",
    "answer": "distilbert/distilbert-base-cased-distilled-squad",
    "embed": "sentence-transformers/all-MiniLM-L6-v2",
}
