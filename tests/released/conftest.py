import pytest

from released.record import copy_files


@pytest.fixture
def folder(tmp_path):
    return copy_files(tmp_path)
