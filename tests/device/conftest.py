import warnings

import pytest


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """Small tensors gain nothing from PyTorch's threads, which would fight other test workers."""
    torch = pytest.importorskip("torch")
    count = torch.get_num_threads()
    torch.set_num_threads(1)
    with warnings.catch_warnings(action="ignore"):  # it says once that CSR is in beta
        torch.eye(1).to_sparse_csr()
    yield
    torch.set_num_threads(count)
