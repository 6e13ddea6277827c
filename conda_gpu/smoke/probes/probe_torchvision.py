"""torchvision: one of its own kernels."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness import Run

import torch
import torchvision


def check(run: "Run") -> None:
    torch.manual_seed(0)
    images, boxes = torch.randn(1, 2, 16, 16), torch.tensor([[0.0, 1.0, 2.0, 9.0, 12.0]])
    with run.step("roi_align"):
        result = torchvision.ops.roi_align(images.cuda(), boxes.cuda(), (4, 4))
        run.on_gpu(result.is_cuda, result.device)
        run.agree(result, torchvision.ops.roi_align(images, boxes, (4, 4)))
