"""Chats with a language model in a folder for onnxruntime-genai: python examples/chat/chat.py FOLDER"""

import argparse
import json
import sys
from pathlib import Path

import ferrule

ferrule.replace_onnxruntime()

import onnxruntime_genai as genai  # noqa: E402


class Chat:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._model = genai.Model(str(folder))
        self._tokenizer = genai.Tokenizer(self._model)
        parameters = genai.GeneratorParams(self._model)
        parameters.set_search_options(max_length=capacity)
        self._generator = genai.Generator(self._model, parameters)
        self._messages: list[dict[str, str]] = []

    def answer(self, question: str) -> None:
        self._messages.append({"role": "user", "content": question})
        prompt = self._tokenizer.apply_chat_template(json.dumps(self._messages), add_generation_prompt=True)
        tokens, cached = self._tokenizer.encode(prompt), self._generator.get_sequence(0)
        # The cache already holds the conversation so far, so only what is new is read.
        kept = next((i for i, (new, old) in enumerate(zip(tokens, cached, strict=False)) if new != old), len(cached))
        if kept < len(cached):
            self._generator.rewind_to(kept)
        self._generator.append_tokens(tokens[kept:])
        stream, pieces = self._tokenizer.create_stream(), []
        while not self._generator.is_done():
            self._generator.generate_next_token()
            pieces.append(stream.decode(self._generator.get_next_tokens()[0]))
            # Control characters would reach the terminal as commands.
            print("".join(c for c in pieces[-1] if c.isprintable() or c in "\n\t"), end="", flush=True)
        print()
        self._messages.append({"role": "assistant", "content": "".join(pieces)})


def main() -> None:
    parser = argparse.ArgumentParser(description="Chat with a language model. An empty line ends the chat.")
    parser.add_argument("folder", type=Path, help="holds genai_config.json")
    parser.add_argument("--capacity", type=int, default=2048, help="tokens in the whole chat (default: 2048)")
    arguments = parser.parse_args()
    try:
        chat = Chat(arguments.folder, arguments.capacity)
        while question := input("> ").strip():
            chat.answer(question)
    except (EOFError, KeyboardInterrupt):
        print()
    except RuntimeError as error:
        sys.exit(f"chat: {error}")


if __name__ == "__main__":
    main()
