"""Runs jobs through onnxruntime-genai, on the runtime that it is given: generate.py JOBS.json RESULTS.pickle"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime_genai as genai


def generator_for(job, model):
    parameters = genai.GeneratorParams(model)
    parameters.set_search_options(**job.get("search", {}))
    return genai.Generator(model, parameters)


def transcribe(job, model):
    generator = generator_for(job, model)
    inputs = genai.NamedTensors()
    inputs["audio_features"] = np.load(job["features"])
    inputs["input_ids"] = np.array(job["prompt"], np.int32)
    generator.set_inputs(inputs)
    while not generator.is_done():
        generator.generate_next_token()
    return {"tokens": [generator.get_sequence(0).tolist()]}


def run(job):
    """With `forced`, those tokens are appended one by one. Otherwise the model chooses until it is done."""
    model = genai.Model(job["folder"])
    if "features" in job:
        return transcribe(job, model)
    generator, scores = generator_for(job, model), []
    if "adapter" in job:
        adapters = genai.Adapters(model)
        adapters.load(job["adapter"], "adapter")
        generator.set_active_adapter(adapters, "adapter")
    generator.append_tokens(np.array(job["prompt"], np.int32))
    for tokens in job.get("forced", []):
        scores.append(generator.get_logits().copy())
        generator.append_tokens(np.array(tokens, np.int32))
    while "forced" not in job and not generator.is_done():
        generator.generate_next_token()
    tokens = [generator.get_sequence(row).tolist() for row in range(job.get("search", {}).get("batch_size", 1))]
    return {"tokens": tokens, "scores": np.array(scores)}


def attempt(job):
    try:
        return run(job)
    except RuntimeError as error:
        return {"error": str(error)}


if __name__ == "__main__":
    results = [attempt(job) for job in json.loads(Path(sys.argv[1]).read_text())]
    files = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
    libraries = {Path(file) for file in files if Path(file).name.startswith("libonnxruntime.so")}
    Path(sys.argv[2]).write_bytes(pickle.dumps((results, libraries)))
