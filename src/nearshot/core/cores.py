"""How much work can run side by side."""

import torch


def usable_cores() -> int:
    """joblib knows a container's quota, and PyTorch knows the user's own limit on threads."""
    from joblib import cpu_count

    return min(cpu_count(), torch.get_num_threads())
