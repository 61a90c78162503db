"""Tunes a pretrained decoder of transformers on some text with peft's LoRA, and samples from it."""

import argparse
from pathlib import Path

import numpy as np
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

import weft as wf
from weft import optim

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path, help="text files")
parser.add_argument("--model", default="distilbert/distilgpt2", help="on the hub, or a folder")
parser.add_argument("--steps", type=int, default=200)
parser.add_argument("--context", type=int, default=128)
parser.add_argument("--batch-size", type=int, default=4)
parser.add_argument("--device", default="auto")
parser.add_argument("--out", help="a folder for the adapter")
args = parser.parse_args()

set_seed(0)
tokenizer = AutoTokenizer.from_pretrained(args.model)
text = "\n".join(path.read_text(encoding="utf-8") for path in args.files)
tokens = np.array(tokenizer(text, verbose=False)["input_ids"])
rows = np.random.permutation(tokens[: len(tokens) - len(tokens) % args.context].reshape(-1, args.context))
split = 4 * args.batch_size
held_out = wf.data.Loader([rows[:split]], batch_size=args.batch_size)
batches = wf.data.Loader([rows[split:]], batch_size=args.batch_size, shuffle=True, drop_last=True)

base = AutoModelForCausalLM.from_pretrained(args.model, dtype="float32")
decoder = get_peft_model(
    base, LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=16, target_modules="all-linear")
)
model = wf.from_torch(decoder.train(), rows[:2], labels=rows[:2], use_cache=False)

adamw = optim.AdamW(model.parameters(), lr=optim.cosine(2e-3, args.steps))  # the base is frozen, and left out
trainer = wf.Trainer(model, lambda ids: model(ids, labels=ids, use_cache=False)["loss"], adamw, args.device)
print(f"loss on text that was held out, before: {trainer.evaluate(held_out)['loss']:.3f}")
trainer.fit(batches, steps=args.steps)
print(f"and after: {trainer.evaluate(held_out)['loss']:.3f}")

decoder.load_state_dict(model.state_dict())
prompt = tokenizer(tokenizer.decode(rows[0, :8]), return_tensors="pt")
print(tokenizer.decode(decoder.eval().generate(**prompt, max_new_tokens=24, do_sample=True)[0]))
if args.out:
    decoder.save_pretrained(args.out)
