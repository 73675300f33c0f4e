"""What is timed."""

from dataclasses import dataclass, replace

HEEDFUL, CT2, LLAMA, ONNX, TRANSFORMERS = ENGINES = (
    "heedful",
    "ctranslate2",
    "llama_cpp",
    "onnxruntime",
    "transformers",
)
BEAM = 4
SAMPLING = dict(temperature=0.8, top_k=50, top_p=0.95)


@dataclass(frozen=True)
class Job:
    title: str
    task: str
    model: str
    data: str  # a reader in `inputs`
    size: int  # texts in a round
    peers: tuple[str, ...]
    quality: str  # a method of `Judge`
    precision: str = "int8"
    together: int | None = None  # texts in one call; the whole round if not given
    length: int = 0  # tokens in each text, where texts are cut to a length
    tokens: int = 0  # to write for each text, no more and no fewer
    prefix: str = ""  # that the peers put before each text, and Heedful finds in the checkpoint
    sampling: bool = False
    rounds: int = 5
    threads: int = 0  # those of the command line if not given
    whole_process: bool = False  # the time runs from starting Python until it has ended
    empty_cache: bool = False  # of compiled kernels

    @property
    def brief(self) -> "Job":
        """The same job with little to write, for warming up."""
        return replace(self, tokens=min(self.tokens, 6))

    @property
    def measure(self) -> tuple[int, str]:
        """What each text counts for, and the unit of speed."""
        if self.whole_process:
            return 60, "runs/min"
        if self.length and self.task != "summarize":
            return self.length, "tokens read/s"
        return (self.tokens, "tokens/s") if self.tokens else (1, "sentences/s")


def in_float32(job: Job) -> Job:
    peers = tuple(dict.fromkeys((*job.peers, TRANSFORMERS)))
    return replace(job, precision="float32", peers=peers)


_GPT2 = Job(
    "GPT-2, one sequence",
    *("generate", "openai-community/gpt2", "prompts", 1, (LLAMA, CT2), "same_tokens"),
    tokens=128,
)
_T5 = Job(
    "t5-small, Multi30k, beam 4",
    *("translate", "google-t5/t5-small", "multi30k", 200, (CT2,), "bleu"),
    prefix="translate English to German: ",
)
_DISTILBERT = Job(
    "DistilBERT, SST-2 dev",
    *("classify", "distilbert/distilbert-base-uncased-finetuned-sst-2-english", "sst2", 436),
    *((CT2, ONNX), "accuracy"),
)
_START = replace(
    _T5,
    title="Whole process, translating one sentence",
    precision="float32",
    peers=(TRANSFORMERS,),
    quality="same_text",
    size=1,
    rounds=3,
    whole_process=True,
)

MAIN = {
    "gpt2": _GPT2,
    "gpt2-batch": replace(_GPT2, title="GPT-2, 8 different prompts", size=8, tokens=64),
    "gpt2-float32": in_float32(replace(_GPT2, tokens=64)),
    "t5": _T5,
    "t5-float32": in_float32(replace(_T5, rounds=3)),
    "t5-single": replace(_T5, title="t5-small, one sentence at a time", size=16, together=1),
    "distilbert": _DISTILBERT,
    "distilbert-float32": in_float32(replace(_DISTILBERT, rounds=3)),
    "start": _START,
}
WIDE = {
    "smollm2": replace(
        _GPT2, title="SmolLM2-135M, one sequence", model="HuggingFaceTB/SmolLM2-135M-Instruct"
    ),
    "long-prompt": replace(
        _GPT2, title="GPT-2, 900-token prompt", data="passages", length=900, tokens=8
    ),
    "long-output": replace(_GPT2, title="GPT-2, 768 new tokens", tokens=768, rounds=2),
    "sampling": replace(_GPT2, title="GPT-2, sampling", sampling=True, quality="surprise"),
    "long-input": replace(
        _DISTILBERT,
        title="DistilBERT, 512-token inputs",
        data="passages",
        length=510,  # and two control tokens
        size=8,
        quality="probability_error",
    ),
    "embed": Job(
        "embed: MiniLM-L6, STS-B dev",
        *("embed", "sentence-transformers/all-MiniLM-L6-v2", "stsb", 1000, (CT2, ONNX), "cosine"),
    ),
    "tag": Job(
        "tag: BERT-base, WNUT-17 dev",
        *("tag", "dslim/bert-base-NER", "wnut17", 128, (CT2, ONNX), "same_labels"),
    ),
    "score": Job(
        "score: GPT-2, WikiText-2",
        *("score", _GPT2.model, "passages", 2, (LLAMA, CT2), "perplexity"),
        length=512,
    ),
    "summarize": Job(
        "summarize: BART-large, beam 4",
        *("summarize", "facebook/bart-large-cnn", "passages", 2, (CT2,), "chrf"),
        length=400,
        tokens=60,
        rounds=3,
    ),
    "gpt2-medium": replace(
        _GPT2, title="GPT-2 medium, one sequence", model="openai-community/gpt2-medium", tokens=48
    ),
    "trained": replace(
        _T5, title="A translator trained with Heedful, beam 4", model="", size=1000, prefix=""
    ),
    "gpt2-one-thread": replace(
        _GPT2, title="GPT-2, one sequence, one thread", threads=1, tokens=64
    ),
    "t5-one-thread": replace(_T5, title="t5-small, beam 4, one thread", threads=1, size=64),
    "start-converted": replace(
        _START, title="Whole process, beside a converted model", peers=(CT2,), rounds=2
    ),
    "first-start": replace(
        _START, title="Whole process, empty kernel cache", empty_cache=True, rounds=1
    ),
}
JOBS = MAIN | WIDE
