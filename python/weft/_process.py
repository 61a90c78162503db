"""What importing the package arranges in the process."""

import copyreg
import glob
import os
import sys

import numpy as np

from . import _core


def announce_cuda_libraries() -> None:
    """Tells the CUDA back end where pip puts NVIDIA's libraries."""
    for root in filter(os.path.isabs, sys.path):
        for folder in sorted(glob.glob(os.path.join(glob.escape(root), "nvidia", "*", "lib"))):
            _core.add_library_folder(os.fsencode(folder))


def offer_lapack() -> None:
    """Tells the CPU back end of the OpenBLAS that NumPy's wheels bring."""
    folder = glob.escape(os.path.dirname(np.__file__))
    for file in glob.glob(f"{folder}.libs/lib*openblas*") + glob.glob(f"{folder}/.dylibs/lib*openblas*"):
        _core.offer_lapack(os.fsencode(file))


def pickle_functions_by_name() -> None:
    """Lets a module that holds one of the extension's functions, such as `tanh`, be copied."""
    copyreg.pickle(type(_core.devices), lambda function: function.__qualname__)
