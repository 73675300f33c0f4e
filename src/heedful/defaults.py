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
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # for `generate` with `chat`
PICTURE_MODEL = "google/vit-base-patch16-224"  # for `classify` on files with these suffixes
PICTURE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".gif", ".bmp"),
    *(".ppm", ".pgm", ".jp2", ".heic", ".heif"),  # the last two only so that they are refused
)
