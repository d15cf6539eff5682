import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from skimage.data import stereo_motorcycle
from support import rngs
from torch.nn import functional as F

from position3d_ros.encoders.int8 import Int8Linear, serves_in_int8
from position3d_ros.encoders.pretrained import MINILM, SIGLIP
from position3d_ros.encoders.text_encoder import TextEncoder
from position3d_ros.nn.devices import encoder_dtype

CPU = torch.device("cpu")
CROPS = np.stack([stereo_motorcycle()[0][30:478:2, left : left + 448 : 2] for left in (0, 150)])
PHRASES = ["red mug", "tall green bottle with a picture of a cat on its label", "trowel", "box of Cheerios"]
WHOLE = np.ones((2, 14, 14), np.float32)


@pytest.mark.skipif(not serves_in_int8(CPU), reason="needs an x86 CPU")
@given(rngs)
def test_an_int8_layer_is_near_its_floats_whatever_the_other_rows_hold(rng):
    weight, bias, x = (torch.from_numpy(rng.normal(size=shape).astype("f4")) for shape in ((24, 64), 24, (2, 5, 64)))
    x[0, 0] *= 1000
    x[0, 1] = 0
    exact = F.linear(x, weight, bias)
    assert ((Int8Linear(weight, bias)(x) - exact).norm(dim=-1) < 0.1 * exact.norm(dim=-1)).all()


WITHOUT_VNNI = """
import torch
from position3d_ros.nn.devices import encoder_dtype
from position3d_ros.encoders.int8 import Int8Linear, serves_in_int8

assert serves_in_int8(torch.device("cpu")) and encoder_dtype(torch.device("cpu")) == torch.float32
torch.manual_seed(0)
for rows, width in ((1, 64), (20, 771), (300, 3072)):
    signs = torch.cat([torch.ones(1, width), -torch.ones(1, width), torch.randint(-1, 2, (46, width))])
    found = Int8Linear(signs, torch.zeros(48))(torch.ones(rows, width))
    assert (found - signs.sum(1)).abs().max() < 0.01 * width, found
    weight, x = torch.randn(48, width), torch.randn(rows, width)
    assert (Int8Linear(weight, torch.zeros(48))(x) - x @ weight.T).norm() < 0.02 * (x @ weight.T).norm()
"""


@pytest.mark.skipif(not serves_in_int8(CPU), reason="needs an x86 CPU")
def test_a_cpu_without_vnni_neither_saturates_nor_emulates_bfloat16():
    subprocess.run([sys.executable, "-c", WITHOUT_VNNI], env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}, check=True)


@pytest.mark.parametrize(
    ("aten", "onednn", "dtype"),
    [
        ("AVX512", "ALL", torch.bfloat16),
        ("AVX512", "AVX512_CORE_BF16", torch.bfloat16),
        ("AVX512", "avx512_core_vnni", torch.float32),
        ("AVX512", "AVX2_VNNI", torch.float32),
        ("AVX2", "ALL", torch.float32),
    ],
)
def test_bfloat16_is_used_only_where_its_instructions_may_be(aten, onednn, dtype, monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True}, raising=False)
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: aten)
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", onednn)
    assert encoder_dtype(CPU) == dtype


@torch.inference_mode()
def test_the_served_towers_agree_with_transformers(grounder):
    (model, tokenizer), served = SIGLIP.load(CPU, torch.float32), grounder.model.encoders.image
    ids = tokenizer(
        [f"a photo of a {phrase.lower()}." for phrase in PHRASES],
        padding="max_length",
        max_length=64,
        return_tensors="pt",
    )["input_ids"]
    pixels = torch.from_numpy(CROPS).permute(0, 3, 1, 2) / 127.5 - 1
    assert served.is_short(ids).tolist() == [True, False, True, True]
    assert F.cosine_similarity(served.phrases(PHRASES), model.text_model(input_ids=ids).pooler_output).min() > 0.99
    assert (
        F.cosine_similarity(served.images(CROPS, WHOLE), model.vision_model(pixel_values=pixels).pooler_output).min()
        > 0.98
    )


def test_the_everyday_nouns_come_with_their_own_embeddings(grounder):
    served = grounder.model.encoders.image
    nouns = list(served.given_phrases)[::60]
    with torch.inference_mode():
        computed = served.read(served.words(input_ids=served.tokens(nouns)).to(served.dtype))
    assert (
        len(nouns) > 5 and F.cosine_similarity(served.phrases([noun.title() for noun in nouns]), computed).min() > 0.99
    )
    assert not set(nouns) & set(served.known_phrases)


def test_the_text_encoder_agrees_with_transformers():
    encoder, texts = TextEncoder(CPU), ["the mug", "the mug left of the kettle"]
    model, tokenizer = MINILM.load(CPU, torch.float32)
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    meaning = F.normalize((model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1), dim=-1)
    assert torch.allclose(encoder(texts), meaning, atol=1e-5)
