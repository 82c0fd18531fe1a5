"""Stable Diffusion's two networks, narrow and with seeded random weights."""

from pathlib import Path
from typing import Any

import diffusers
import torch

from bench.recipes.export import export, seeded


def unet(target: Path, dynamo: bool) -> None:
    model = seeded(
        lambda: diffusers.UNet2DConditionModel(
            block_out_channels=(64, 128),
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            layers_per_block=1,
            cross_attention_dim=48,
        )
    )
    inputs = {"latents": torch.randn(2, 4, 16, 24), "time": torch.tensor([500]), "text": torch.randn(2, 77, 48)}
    export(target, model, inputs, ["noise"], call=lambda *values: model(*values).sample, dynamo=dynamo)


def vae(target: Path, dynamo: bool) -> None:
    model = seeded(
        lambda: diffusers.AutoencoderKL(
            block_out_channels=(32, 64),
            down_block_types=("DownEncoderBlock2D",) * 2,
            up_block_types=("UpDecoderBlock2D",) * 2,
        )
    )

    def round_trip(image: torch.Tensor) -> Any:
        latents = model.encode(image).latent_dist.mode()
        return latents, model.decode(latents).sample

    export(target, model, {"image": torch.randn(1, 3, 32, 48)}, ["latents", "decoded"], call=round_trip, dynamo=dynamo)
