import pytest
import torch
from hypothesis import settings

import explore

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


@pytest.fixture
def load(tmp_path):
    """Loads a space from text, or from bytes as an editor saved them."""

    def load(content, overrides=None):
        path = tmp_path / "space.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return explore.load_space(path, overrides)

    return load
