import pytest
import torch
from hypothesis import HealthCheck, settings

from tests.graph_cache import cached_to_onnx
from zero.model import runtime

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
torch.set_num_threads(1)
runtime.to_onnx = cached_to_onnx


@pytest.fixture(params=["unizero", "unizero_ppo"])
def algo(request):
    return request.param


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
