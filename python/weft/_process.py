"""What importing the package arranges in the process."""

import copyreg
import os
import sys

from . import _core


def announce_cuda_libraries() -> None:
    """Tells the CUDA back end where pip puts NVIDIA's libraries."""
    for root in filter(os.path.isabs, sys.path):
        for package in ("cu13", "cuda_nvrtc", "cublas", "nccl"):
            folder = os.path.join(root, "nvidia", package, "lib")
            if os.path.isdir(folder):
                _core.add_library_folder(os.fsencode(folder))


def pickle_functions_by_name() -> None:
    """Lets a module that holds one of the extension's functions, such as `tanh`, be copied."""
    copyreg.pickle(type(_core.devices), lambda function: function.__qualname__)
