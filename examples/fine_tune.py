"""Fine-tunes a pretrained encoder of transformers to tell which file a line of text is from."""

import argparse
from pathlib import Path

import numpy as np
from transformers import AutoModelForSequenceClassification, AutoTokenizer, set_seed

import weft as wf
from weft import Tensor, optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path, help="a text file for each class")
parser.add_argument(
    "--model", default="sentence-transformers/all-MiniLM-L6-v2", help="on the hub, or a folder"
)
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--device", default="auto")
parser.add_argument("--out", help="a folder for the tuned model")
args = parser.parse_args()

set_seed(0)
texts = [path.read_text(encoding="utf-8").splitlines() for path in args.files]
pairs = [(line, label) for label, lines in enumerate(texts) for line in lines if len(line.split()) > 5]
lines, labels = zip(*(pairs[at] for at in np.random.permutation(len(pairs))), strict=True)
tokenizer = AutoTokenizer.from_pretrained(args.model)
tokens = tokenizer(list(lines), padding=True, truncation=True, max_length=32, return_tensors="np")
rows, split = (tokens["input_ids"], tokens["attention_mask"], np.array(labels)), len(lines) // 5
held_out = wf.data.Loader([array[:split] for array in rows], batch_size=64)
batches = wf.data.Loader([array[split:] for array in rows], batch_size=16, shuffle=True, drop_last=True)

encoder = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(texts)).train()
ids, mask, targets = (array[:2] for array in rows)
model = wf.from_torch(encoder, ids, attention_mask=mask, labels=targets)


def loss(ids: Tensor, mask: Tensor, targets: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    output = model(ids, attention_mask=mask, labels=targets)
    return output["loss"], {"accuracy": wf.mean(wf.argmax(output["logits"], axis=-1) == targets)}


adamw = optim.AdamW(model.parameters(), lr=optim.cosine(2e-4, args.steps, warmup=args.steps // 10))
trainer = wf.Trainer(model, loss, adamw, args.device, clip_grad_norm=1.0)
print(f"accuracy of the commonest class: {np.bincount(labels[:split]).max() / split:.3f}")
trainer.fit(batches, steps=args.steps)
print(f"accuracy on lines that were held out: {trainer.evaluate(held_out)['accuracy']:.3f}")

if args.out:
    encoder.load_state_dict(model.state_dict())
    encoder.save_pretrained(args.out)
    tokenizer.save_pretrained(args.out)
