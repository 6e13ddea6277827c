"""torchaudio: a filter, which newer releases run in their own kernel."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness import Run

import torch
import torchaudio


def check(run: "Run") -> None:
    torch.manual_seed(0)
    inputs = torch.rand(2, 256) - 0.5, torch.tensor([1.0, -0.5]), torch.tensor([0.3, 0.2])
    with run.step("filter"):
        result = torchaudio.functional.lfilter(*[each.cuda() for each in inputs])
        run.on_gpu(result.is_cuda, result.device)
        run.agree(result, torchaudio.functional.lfilter(*inputs))
