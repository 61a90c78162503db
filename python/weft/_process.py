"""What importing the package arranges in the process."""

import copyreg
import glob
import os
import sys

from . import _core


def announce_cuda_libraries() -> None:
    """Tells the CUDA back end where pip puts NVIDIA's libraries."""
    for root in filter(os.path.isabs, sys.path):
        for folder in sorted(glob.glob(os.path.join(glob.escape(root), "nvidia", "*", "lib"))):
            _core.add_library_folder(os.fsencode(folder))


def pickle_functions_by_name() -> None:
    """Lets a module that holds one of the extension's functions, such as `tanh`, be copied."""
    copyreg.pickle(type(_core.devices), lambda function: function.__qualname__)
