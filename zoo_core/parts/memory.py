"""What a video network carries from one frame to the next."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class Memory:
    """One pass's view of a stream's state: a flat dict of tensors comes in, and one goes out.

    A new stream starts from an empty dict, or from zeros of any shape that broadcasts. Its past then repeats its
    first frame.
    """

    def __init__(self, frames: int = 1, state: dict[str, Tensor] | None = None) -> None:
        self.frames = frames  # per clip in this pass; a batch is clips x frames
        self.before = state or {}
        self.after: dict[str, Tensor] = {}

    def previous(self, maps: Tensor) -> Tensor:
        """[B * frames, C, H, W] delayed by one frame. Calls are told apart by their order, which must not vary."""
        key = f"state_{len(self.after) or 1}"
        clips = maps.unflatten(0, (-1, self.frames)) if self.frames > 1 else None
        first, last = (maps, maps) if clips is None else (clips[:, 0], clips[:, -1])
        if self.before:
            first = first + self.before["state_0"] * (self.before[key] - first)
        self.after["state_0"] = (self.before["state_0"] * 0 if self.before else maps.new_zeros(1, 1, 1, 1)) + 1
        self.after[key] = last
        if clips is None:
            return first
        delayed = torch.cat([first.unsqueeze(1), clips[:, :-1]], 1).flatten(0, 1)
        return delayed.contiguous(memory_format=torch.channels_last)


class CausalConv3d(nn.Module):
    """3x3x3 on maps with time folded into the batch.

    Each frame is convolved once with all three time slices. The two sums that later frames need are what is kept.
    """

    def __init__(self, flat: nn.Conv2d) -> None:
        super().__init__()
        silent = torch.zeros_like(flat.weight)
        self.weight = nn.Parameter(torch.stack([silent, silent, flat.weight.detach()], 2))  # oldest slice first

    def forward(self, x: Tensor, memory: Memory) -> Tensor:
        slices = self.weight.permute(2, 0, 1, 3, 4).flatten(0, 1)
        oldest, older, now = functional.conv2d(x, slices, padding=1).split(len(self.weight), 1)
        return now + memory.previous(older + memory.previous(oldest))
