"""Keeps the output of a run free of messages that a user cannot act on."""

import logging
import warnings


def suppress_library_warnings() -> None:
    """Suppress the libraries' informational logs and the warnings that a user cannot act on."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    logging.getLogger("torch.utils.cpp_extension").addFilter(_is_not_about_cuda)
    warnings.filterwarnings("ignore", message=".*LeafSpec.* is deprecated")
    warnings.filterwarnings("ignore", message="The `srun` command is available")
    warnings.filterwarnings("ignore", message="GPU available but not used")
    warnings.filterwarnings("ignore", message="builtin type .* has no __module__ attribute")
    warnings.filterwarnings("ignore", message="np.append converted", module=r"gymnasium\.")  # Acrobot


def _is_not_about_cuda(record: logging.LogRecord) -> bool:
    return "No CUDA runtime" not in str(record.msg)
